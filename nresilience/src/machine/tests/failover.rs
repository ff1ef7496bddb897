//! Which target each attempt goes to.

use super::*;
use crate::policy::KeyState;

fn begin(bench: &Bench, targets: &[u64]) -> Call {
    let state = |target| KeyState::of_target(&bench.policy, target);
    let states = targets.iter().map(state).collect();
    (bench.at(0)).tell(|input| Call::begin_failover(states, input))
}

/// Where the caller listed the target of the attempt in `slot`.
fn target(call: &mut Call, slot: usize) -> Option<u32> {
    let attempt = (*call.slot(slot))?;
    Some(call.target_of(&attempt)?.0)
}

/// The target of each attempt, and what follows when it ends at once with the next of `verdicts`.
fn play(bench: &Bench, targets: &[u64], verdicts: &[Verdict]) -> Vec<String> {
    let mut call = begin(bench, targets);
    let step = |verdict: &Verdict| {
        let target = target(&mut call, 0).unwrap();
        format!("{target}: {}", bench.after(&mut call, *verdict))
    };
    verdicts.iter().map(step).collect()
}

#[test]
fn the_first_pass_does_not_back_off_and_every_retry_is_paid_for() {
    let bench = Bench::new(exact().attempts(4));
    assert_eq!(
        play(&bench, &[7, 8, 9], &[DOWN; 4]),
        [
            "0: start 0",
            "1: start 0",
            "2: back off to 400, start 0",
            "0: attempts_exhausted"
        ]
    );
    assert_eq!(bench.tokens(), Some(7.0));
}

#[test]
fn a_target_that_is_down_is_left_and_then_skipped_for_nothing() {
    let bench = Bench::new(exact().attempts(2).breaker(BRITTLE));
    assert_eq!(
        play(&bench, &[7, 8], &[DOWN, Verdict::OK]),
        ["0: start 0", "1: succeeded"]
    );
    assert_eq!(
        play(&bench, &[7, 8], &[DOWN]),
        ["1: pause to 100, dependency_unavailable"]
    );
    assert_eq!(bench.tokens(), Some(10.0));
    assert_eq!(
        bench.obey(&mut begin(&bench, &[8, 7])),
        "pause to 100, dependency_unavailable BreakerOpen"
    );
}

#[test]
fn a_pushback_holds_only_its_own_target() {
    let bench = Bench::new(exact().attempts(4));
    let [long, short] = [900, 300].map(|millis| Verdict::throttled().after(ms(millis)));
    assert_eq!(
        play(&bench, &[7, 8], &[long, short, Verdict::OK]),
        ["0: start 0", "1: back off to 300, start 0", "1: succeeded"]
    );
    // A later call tries a target that is held last.
    assert_eq!(play(&bench, &[7, 9], &[Verdict::OK]), ["1: succeeded"]);
}

#[test]
fn unrepeatable_work_goes_nowhere_else_without_proof() {
    let bench = Bench::new(exact().repeatable_if_unsent());
    assert_eq!(
        play(&bench, &[7, 8, 9], &[DOWN.not_carried_out(), DOWN]),
        ["0: start 0", "1: attempts_exhausted not_repeatable"]
    );

    let bench = Bench::new(exact());
    let mut call = begin(&bench, &[7, 8]);
    nested(&mut call, 0, WRITE);
    assert_eq!(
        bench.after(&mut call, DOWN),
        "attempts_exhausted nested_work"
    );
}

#[test]
fn spent_nested_retries_allow_only_the_targets_not_yet_tried() {
    let bench = Bench::new(exact());
    let mut call = begin(&bench, &[7, 8]);
    nested(&mut call, 0, SPENT);
    assert_eq!(
        [(); 2].map(|()| bench.after(&mut call, DOWN)),
        ["start 0", "attempts_exhausted nested_retries"]
    );
}

#[test]
fn a_refusal_before_the_body_stays_with_its_target() {
    let bench = Bench::new(exact());
    let mut call = begin(&bench, &[7, 8]);
    call.first.as_mut().unwrap().time.step = Step::Queue;
    assert_eq!(
        bench.after(&mut call, Verdict::refused()),
        "back off to 1000, start 0"
    );
    assert_eq!(target(&mut call, 0), Some(0));
}

#[test]
fn a_hedge_goes_to_the_next_target() {
    let (bench, _) = racing();
    let mut call = begin(&bench, &[7, 8]);
    assert_eq!(bench.obey(&mut call), "run to 50, start 1");
    assert_eq!(
        [0, 1].map(|slot| target(&mut call, slot)),
        [Some(0), Some(1)]
    );
}

#[test]
fn no_targets_is_an_error() {
    let bench = Bench::new(exact());
    assert_eq!(bench.obey(&mut begin(&bench, &[])), "permanent NoTargets");
}
