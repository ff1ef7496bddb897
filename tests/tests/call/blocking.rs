//! Calls on a plain thread. They sleep by the real clock, so times are lower bounds.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Instant;

use nresilience::{
    Attempt, BreakerState, Criticality, Deadline, ErrorKind, Failure, Hedge, Limiter, Policy,
    Safeguard, StopReason, Verdict, inherit_blocking, resilient,
};
use nresilience_tests::{EXACT, Said, Timeline, exact, ms, opens_after, secs};

use crate::combined::{Called, flaky, number};

static QUICK: Policy = exact().no_backoff().no_budget().build();

fn count(runs: &AtomicU32) -> usize {
    runs.fetch_add(1, Ordering::Relaxed) as usize + 1
}

#[resilient(policy = QUICK, repeatable = false)]
fn write(runs: &AtomicU32) -> Called {
    Ok(count(runs))
}

#[test]
fn it_sleeps_between_attempts_and_tells_of_the_same_events() {
    let (policy, timeline) = Timeline::of(exact().backoff(EXACT.transient_base(ms(20))));
    let (began, mut delays) = (Instant::now(), Vec::new());
    let call = policy.blocking(|| if number() < 3 { flaky() } else { Ok(7) });
    let report = call
        .on_retry(|_, delay| delays.push(delay))
        .report()
        .call()
        .unwrap();
    assert!(began.elapsed() >= ms(60));
    assert_eq!(
        (*report.value(), report.attempt_count(), delays),
        (7, 3, vec![ms(20), ms(40)])
    );
    assert_eq!(
        timeline.take_only(""),
        [
            "attempt 1 transient",
            "retrying in 20ms",
            "attempt 2 transient",
            "retrying in 40ms",
            "attempt 3 ok",
            "finished succeeded after 3"
        ]
    );
}

#[test]
fn a_late_answer_is_returned_and_a_late_failure_is_not_retried() {
    let policy = exact().deadline(ms(200)).no_backoff().build();
    let late = |result: Called| {
        policy.run_blocking(|| {
            thread::sleep(Attempt::current().unwrap().time_left() + ms(1));
            result.clone()
        })
    };
    assert_eq!(late(Ok(7)).unwrap(), 7);
    let failure = late(flaky()).unwrap_err();
    assert_eq!(
        (
            failure.reason(),
            failure.attempt_count(),
            failure.error().is_some()
        ),
        (StopReason::DeadlineExceeded, 1, true)
    );
}

#[test]
fn a_body_does_not_start_after_a_hook_has_used_up_its_time() {
    let (policy, runs) = (exact().deadline(ms(20)).build(), AtomicU32::new(0));
    let call = policy.blocking(|| Called::Ok(count(&runs)));
    let failure = call
        .before_attempt(|| thread::sleep(ms(25)))
        .call()
        .unwrap_err();
    assert_eq!(
        failure.library_error().unwrap().kind(),
        ErrorKind::DeadlineExceeded
    );
    assert_eq!((runs.into_inner(), failure.may_have_run()), (0, false));
}

#[test]
fn threads_queue_for_a_limiter() {
    static SLOT: Limiter = Limiter::concurrency(1).queue(9);
    static RATE: Limiter = Limiter::per_second(100).burst(1).queue(9);
    #[resilient(attempts = 1, limit = [SLOT, RATE])]
    fn job() -> Called {
        thread::sleep(ms(1));
        Ok(SLOT.in_use() as usize)
    }
    let began = Instant::now();
    let threads = [(); 6].map(|()| thread::spawn(job));
    assert_eq!(
        threads.map(|thread| thread.join().unwrap().unwrap()),
        [1; 6]
    );
    assert!(began.elapsed() >= ms(50));
}

#[test]
fn nested_writes_and_retries_are_protected_across_threads() {
    let runs = AtomicU32::new(0);
    let body = || {
        thread::scope(|scope| {
            scope
                .spawn(inherit_blocking(|| write(&runs)))
                .join()
                .unwrap()
        })?;
        flaky()
    };
    assert_eq!(
        QUICK.run_blocking(body).unwrap_err().safeguard(),
        Some(Safeguard::NestedWork)
    );
    let down = || QUICK.run_blocking(|| Called::Ok(count(&runs)).and(flaky()));
    assert_eq!(
        QUICK.run_blocking(down).unwrap_err().safeguard(),
        Some(Safeguard::NestedRetries)
    );
    assert_eq!(runs.into_inner(), 1 + 3);
}

#[test]
fn scopes_reach_it() {
    let policy = exact().ambient_deadline(true).build();
    let seen = || {
        Ok::<_, Said>((
            Criticality::current(),
            Attempt::current().unwrap().time_left(),
        ))
    };
    let call = || Criticality::Sheddable.scope_blocking(|| policy.run_blocking(seen));
    let (level, left) = Deadline::after(secs(5)).scope_blocking(call).unwrap();
    assert!(
        level == Criticality::Sheddable && left <= secs(5),
        "{level} {left:?}"
    );
    let too_late = Deadline::after(ms(0)).scope_blocking(call).unwrap_err();
    assert_eq!((too_late.attempt_count(), Deadline::current()), (0, None));
}

#[test]
fn a_hedging_policy_runs_it_unhedged() {
    let policy = exact().hedge(Hedge::new().min_delay(ms(1))).build();
    for takes in [0; 20].into_iter().chain([30]) {
        let call = policy.blocking(|| {
            thread::sleep(ms(takes));
            Called::Ok(0)
        });
        assert_eq!(call.report().call().unwrap().attempt_count(), 1);
    }
}

#[test]
fn a_panic_passes_through_and_ends_the_call() {
    let (policy, timeline) = Timeline::of(exact());
    let call = || policy.run_blocking(|| -> Called { panic!("in the body") });
    assert!(std::panic::catch_unwind(call).is_err());
    assert_eq!(
        (timeline.take_only(""), Attempt::current().is_some()),
        (vec!["dropped after 1".into()], false)
    );
}

#[tokio::test(start_paused = true)]
async fn it_shares_state_and_nesting_with_async_calls_even_on_a_paused_clock() {
    let policy = exact()
        .backoff(EXACT.transient_base(ms(1)).factor(1.0))
        .breaker(opens_after(3))
        .build();
    assert_eq!(policy.run_blocking(flaky).unwrap_err().attempt_count(), 3);
    assert_eq!(policy.status().breaker(), Some(BreakerState::Open));

    let runs = std::sync::Arc::new(AtomicU32::new(0));
    let body = || async {
        let runs = runs.clone();
        tokio::task::spawn_blocking(inherit_blocking(move || write(&runs)))
            .await
            .unwrap()?;
        flaky()
    };
    assert_eq!(QUICK.run(body).await.unwrap_err().attempt_count(), 1);
}

#[test]
fn its_body_may_run_a_runtime_of_its_own() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let (inner, down) = (
        exact().build(),
        nresilience_tests::Dependency::always(Verdict::throttled().after(secs(9))),
    );
    let failure: Failure<_> = QUICK
        .run_blocking(|| runtime.block_on(down.call(&inner)))
        .unwrap_err();
    assert_eq!(
        (down.requests(), failure.safeguard()),
        (3, Some(Safeguard::NestedRetries))
    );
}
