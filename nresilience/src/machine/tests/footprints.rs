//! What work leaves behind, and what that forbids.

use super::*;

#[test]
fn retry_nested_lifts_every_safeguard_but_a_commit() {
    let committed = Footprint::of(Effect::Committed, Retries::Left);
    let local = Verdict::refused().local();
    for (footprint, verdict, safeguard, lifted) in [
        (WRITE, Verdict::TRANSIENT, Some(Safeguard::NestedWork), true),
        (
            committed,
            Verdict::TRANSIENT,
            Some(Safeguard::NestedWork),
            false,
        ),
        (
            SPENT,
            Verdict::TRANSIENT,
            Some(Safeguard::NestedRetries),
            true,
        ),
        (Footprint::NONE, local, Some(Safeguard::NestedRefusal), true),
        (Footprint::NONE, Verdict::refused(), None, true),
    ] {
        assert_eq!(footprint.safeguard(verdict, false), safeguard);
        assert_eq!(footprint.safeguard(verdict, true).is_none(), lifted);
    }
}

#[test]
fn waits_that_overlap_count_once() {
    for start in [0, i32::MAX as u64 - 20, u64::from(u32::MAX) - 20] {
        let spans = [(0, 30), (10, 40), (15, 20), (100, 105)];
        let mut footprint = waits(&spans.map(|(from, to)| (start + from, start + to)));
        let at = |millis| Timestamp(0).plus(ms(start + millis));
        assert_eq!(footprint.waited(at(200)), ms(45));
        footprint.note(Wait::Begins(at(200)));
        assert_eq!(footprint.waited(at(207)), ms(52));
    }
}

#[test]
fn merging_footprints_does_not_depend_on_order() {
    let mut writing = waits(&[(0, 7)]);
    writing.begin(Activity::Writing);
    let all = [
        Footprint::NONE,
        WRITE,
        SPENT,
        writing,
        waits(&[(0, i32::MAX as u64)]),
    ];
    for (a, b) in all.into_iter().flat_map(|a| all.map(|b| (a, b))) {
        assert_eq!(a.merge(b), b.merge(a));
        assert!(
            all.into_iter()
                .all(|c| a.merge(b).merge(c) == a.merge(b.merge(c)))
        );
    }
}

#[test]
fn a_count_that_overflows_keeps_protecting() {
    let mut footprint = Footprint::NONE;
    (0..70_000).for_each(|_| footprint.begin(Activity::Writing));
    (0..69_999).for_each(|_| footprint.end(Activity::Writing));
    assert_eq!(footprint.at_worst(), WRITE);
}
