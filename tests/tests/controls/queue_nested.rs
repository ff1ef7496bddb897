//! A wait for a permit, as the calls around it see it.

use nresilience::{BreakerState, ErrorKind, Limiter, Policy, Verdict, inherit};
use nresilience_tests::{Dependency, Said, after, exact, hang, ms, opens_after, secs, timed};
use tokio::time::sleep;

static INNER: Policy = exact().build();

/// Holds the only permit for `millis`.
async fn hold(limiter: &Limiter, millis: u64) {
    let _permit = limiter.acquire().await.unwrap();
    sleep(ms(millis)).await;
}

#[tokio::test(start_paused = true)]
async fn a_presets_timeout_does_not_cut_work_that_has_queued_for_its_time() {
    // At the timeout it is still in the queue, or has just left it.
    for wait in [15_000, 9_500] {
        let (outer, limiter) = (exact().build(), Limiter::concurrency(1).queue(1));
        let dependency = Dependency::new([after(1000, Verdict::OK)]);
        let call = outer.run(|| INNER.run(|| dependency.request()).limit(&limiter));
        let ((), (report, took)) = tokio::join!(biased; hold(&limiter, wait), timed(call.report()));
        assert_eq!(
            (report.unwrap().attempt_count(), took),
            (1, ms(wait + 1000))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_presets_timeout_cuts_work_that_hangs_after_a_short_wait() {
    let (outer, limiter) = (exact().build(), Limiter::concurrency(1).queue(1));
    let dependency = Dependency::new([hang(), after(0, Verdict::OK)]);
    let call = outer.run(|| INNER.run(|| dependency.request()).limit(&limiter));
    let ((), (report, took)) = tokio::join!(biased; hold(&limiter, 4000), timed(call.report()));
    assert_eq!((report.unwrap().attempt_count(), took), (2, ms(14_100)));
}

#[tokio::test(start_paused = true)]
async fn a_wait_in_a_spawned_task_is_no_failure_of_the_enclosing_dependency() {
    static QUEUES: Limiter = Limiter::concurrency(1).queue(1);
    static REFUSES: Limiter = Limiter::concurrency(1);
    // How long the permit is held, and what the outer breaker makes of the timeout.
    for (limiter, held, state) in [
        (&QUEUES, 2000, BreakerState::Closed),
        (&REFUSES, 2000, BreakerState::Closed),
        (&QUEUES, 100, BreakerState::Open),
    ] {
        let outer = exact().attempts(1).attempt_timeout(ms(900));
        let outer = outer.breaker(opens_after(1)).build();
        let slow = || async {
            sleep(secs(1)).await;
            Ok::<_, Said>(())
        };
        let call = async {
            let task = || tokio::spawn(inherit(INNER.run(slow).limit(limiter)));
            let failure = outer
                .run(|| async { task().await.unwrap() })
                .await
                .unwrap_err();
            assert_eq!(
                failure.library_error().unwrap().kind(),
                ErrorKind::AttemptTimeout
            );
            assert_eq!(outer.status().breaker(), Some(state));
        };
        tokio::join!(biased; hold(limiter, held), call);
        sleep(secs(10)).await;
    }
}
