//! What the record of a call must show.

use std::collections::BTreeMap;
use std::time::Duration;

use nresilience::{EventKind, StopReason, VerdictKind};
use nresilience_tests::{Said, ms};
use tokio::time::Instant;

use crate::settings::{KEYS, Repeatable};
use crate::world::{Call, End, Site, World};

impl Call {
    fn kinds(&self) -> impl DoubleEndedIterator<Item = EventKind> {
        self.events.iter().map(|&(_, kind)| kind)
    }

    /// How many attempts its last event reports.
    fn attempts(&self) -> u32 {
        match self.kinds().next_back() {
            Some(
                EventKind::Finished {
                    attempt_count: attempts,
                    ..
                }
                | EventKind::Dropped {
                    attempt_count: attempts,
                    ..
                },
            ) => attempts,
            _ => panic!("no terminal event comes last: {self:#?}"),
        }
    }

    /// Whether another copy succeeded first, or reached work that must not happen twice.
    fn has_lost(&self, number: u32) -> bool {
        (self.kinds()).any(
            |kind| matches!(kind, EventKind::HedgeDiscarded { attempt, .. } if attempt == number),
        )
    }

    fn is_hedge(&self, number: u32) -> bool {
        (self.kinds()).any(
            |kind| matches!(kind, EventKind::HedgeStarted { attempt, .. } if attempt == number),
        )
    }
}

pub(crate) fn ends_with_one_terminal_event(call: &Call) {
    let terminal: Vec<_> = (call.kinds())
        .filter_map(|kind| match kind {
            EventKind::Finished { reason, .. } => Some(Some(reason)),
            EventKind::Dropped { .. } => Some(None),
            _ => None,
        })
        .collect();
    let expected = match &call.end {
        End::Cancelled | End::Panicked => None,
        End::Returned(Ok(_)) => Some(StopReason::Succeeded),
        End::Returned(Err(failure)) => {
            assert_eq!(failure.attempt_count(), call.attempts(), "{call:#?}");
            assert_eq!(
                failure.attempts().len(),
                call.attempts() as usize,
                "{call:#?}"
            );
            Some(failure.reason())
        }
    };
    assert_eq!(terminal, [expected], "{call:#?}");
    match call.end {
        End::Returned(_) => assert!(!call.panicked && !call.dropped_badly, "{call:#?}"),
        End::Cancelled => assert!(!call.panicked, "{call:#?}"),
        End::Panicked => assert!(call.panicked || call.dropped_badly, "{call:#?}"),
    }
    assert_eq!(call.running, 0, "an attempt outlives {call:#?}");
}

pub(crate) fn makes_no_more_attempts_than_allowed(call: &Call, site: &Site) {
    let settings = site.settings;
    let allowed = if call.grace.is_some() {
        1
    } else {
        settings.attempts
    };
    assert!(call.attempts() <= allowed, "{settings:?} {call:#?}");
    assert!(
        call.most_running <= settings.copies,
        "{settings:?} {call:#?}"
    );
    let mut numbers = call.bodies.clone();
    numbers.sort();
    assert!(numbers.is_sorted_by(|a, b| a < b), "{call:#?}");
    assert!(numbers.last() <= Some(&call.attempts()), "{call:#?}");
    if settings.repeatable == Repeatable::Never && !numbers.is_empty() {
        assert_eq!(numbers, [call.attempts()], "{call:#?}");
    }
    if settings.repeatable == Repeatable::IfUnsent {
        for number in numbers.iter().filter(|&&number| number < call.attempts()) {
            assert!(call.unsent.contains(number), "{call:#?}");
        }
    }
    for (number, result) in (call.results.iter()).filter(|(number, _)| !call.has_lost(*number)) {
        let verdict = result.map_err(|said| said.1.kind());
        let ends_the_call = matches!(verdict, Ok(_) | Err(VerdictKind::Permanent));
        let only_hedges_follow = (number + 1..=call.attempts()).all(|later| call.is_hedge(later));
        assert!(
            !ends_the_call || only_hedges_follow,
            "{settings:?} {call:#?}"
        );
    }
}

pub(crate) fn is_not_retried_after_a_drain(call: &Call, drained: Instant) {
    for &(at, kind) in &call.events {
        match kind {
            EventKind::Retrying { attempt, delay, .. } if at + delay > drained => {
                assert!(at <= drained && attempt == call.attempts(), "{call:#?}");
            }
            EventKind::HedgeStarted { .. } => assert!(at <= drained, "{call:#?}"),
            _ => {}
        }
    }
}

pub(crate) fn ends_by_its_deadline(call: &Call, site: &Site) {
    let mut deadline = (site.settings.deadline).min(call.grace.unwrap_or(Duration::MAX));
    if site.settings.ambient_deadline {
        deadline = deadline.min(call.inherited);
    }
    // tokio's timers round up to a millisecond.
    assert!(
        call.took < deadline.saturating_add(ms(1)),
        "{site:?} {call:#?}"
    );
    // The worst case leaves out both of these waits.
    if !call.prepared && !call.queued {
        assert!(call.took <= site.worst_case, "{site:?} {call:#?}");
    }
}

pub(crate) fn gives_back_its_own_result(call: &Call) {
    let End::Returned(returned) = &call.end else {
        return;
    };
    let first = (1..=call.attempts()).rfind(|&number| !call.is_hedge(number));
    let last_round: Vec<_> = (call.results.iter())
        .filter(|(number, _)| !call.has_lost(*number))
        .filter_map(|&(number, result)| (Some(number) >= first).then_some(result))
        .collect();
    let own = match returned {
        Ok(value) => Some(Ok(*value)),
        Err(failure) => failure.error().copied().map(Err),
    };
    let says = |result: &Result<usize, Said>| match result {
        Ok(_) => 3,
        Err(said) if said.1.kind() == VerdictKind::Permanent => 2,
        Err(said) => u8::from(!said.1.is_self_imposed()),
    };
    let most = last_round.iter().map(says).max();
    if let Some(own) = own {
        assert!(
            last_round.contains(&own) && Some(says(&own)) == most,
            "{call:#?}"
        );
    } else if let (Some(most), Err(failure)) = (most, returned) {
        // Only another copy in a race can say more: a timeout beats a refusal, and a
        // permanent verdict from `admit` beats an error that might pass.
        let permanent = failure.reason() == StopReason::Permanent;
        assert!(first < Some(call.attempts()), "{call:#?}");
        assert!(most == 0 || (most == 1 && permanent), "{call:#?}");
    }
}

/// From the start up to each moment, for each key.
pub(crate) fn retries_stay_within_the_budget(world: &World) {
    let mut ledgers = BTreeMap::<_, Vec<_>>::new();
    for call in world.calls().iter() {
        let settings = world.sites[call.site].settings;
        // A key that is evicted comes back with a full budget.
        let Some(budget) = settings.budget.filter(|_| settings.max_keys >= KEYS.into()) else {
            continue;
        };
        let reached_the_body = |number| call.bodies.contains(&number);
        let refused = |number| {
            (call.results.iter()).any(|(n, result)| {
                *n == number && result.is_err_and(|said| said.1.is_self_imposed())
            })
        };
        for &(at, kind) in &call.events {
            let spent = match kind {
                EventKind::Attempt { verdict, .. } if verdict.kind() == VerdictKind::Ok => {
                    -budget.fraction
                }
                EventKind::Retrying {
                    attempt, verdict, ..
                } if !verdict.is_self_imposed() && attempt < call.attempts() => 1.0,
                EventKind::HedgeStarted { attempt, .. }
                    if reached_the_body(attempt) && !refused(attempt) =>
                {
                    1.0
                }
                _ => continue,
            };
            ledgers
                .entry((call.site, call.key))
                .or_default()
                .push((at - world.began, spent));
        }
    }
    for ((site, key), mut ledger) in ledgers {
        let budget = world.sites[site].settings.budget.unwrap();
        ledger.sort_by(|a, b| a.partial_cmp(b).unwrap());
        let mut net = 0.0;
        for (elapsed, spent) in ledger {
            net += spent;
            let bound = f64::from(budget.burst) + budget.per_second * elapsed.as_secs_f64();
            assert!(
                net <= bound + 1e-6,
                "{net} spent by {elapsed:?} of {budget:?} for {key:?}"
            );
        }
    }
}
