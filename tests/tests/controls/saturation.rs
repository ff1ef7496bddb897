//! `max_runtime_lag`. On the paused clock, to advance it is to block the runtime for that long.

use std::future::pending;
use std::io;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use nresilience::{
    Breaker, BreakerState, Ceiling, Classify, Limiter, Policy, PolicyBuilder, Verdict, resilient,
};
use nresilience_tests::{
    Dependency, EXACT, Said, Timeline, after, exact, hang, ms, opens_after, secs,
};
use tokio::time::{advance, sleep, timeout};

use crate::hedge::{hedged, warm};

/// The same policy without the setting, and with it.
fn both(builder: PolicyBuilder) -> [PolicyBuilder; 2] {
    [builder, builder.max_runtime_lag(ms(50))]
}

/// Runs `work` beside a task that blocks the runtime for `block` after each millisecond.
async fn blocked<T>(block: Duration, work: impl Future<Output = T>) -> T {
    let hog = async {
        loop {
            sleep(ms(1)).await;
            advance(block).await;
        }
    };
    tokio::select! {
        biased;
        output = work => output,
        never = hog => never,
    }
}

/// A healthy request, which needs the runtime for each of its five steps of 2 ms.
async fn exchange() -> Result<(), Said> {
    for _ in 0..5 {
        sleep(ms(2)).await;
    }
    Ok(())
}

/// The openings of the breaker while a blocked runtime makes three rounds of 20 calls.
async fn openings<F: Future>(builder: PolicyBuilder, call: impl Fn(&'static Policy) -> F) -> usize {
    let (policy, timeline) = Timeline::of(builder);
    let policy = Box::leak(Box::new(policy));
    for _ in 0..3 {
        blocked(ms(400), join_all((0..20).map(|_| call(policy)))).await;
    }
    timeline.take_only("breaker opened").len().min(1)
}

fn guarded() -> PolicyBuilder {
    exact().attempts(1).breaker(Breaker::new())
}

#[tokio::test(start_paused = true)]
async fn a_blocked_runtime_opens_no_breaker() {
    let [unaware, aware] = both(guarded().attempt_timeout(secs(1)));
    let call = |policy: &'static Policy| async { policy.run(exchange).await.unwrap_err() };
    assert_eq!(openings(unaware, call).await, 1);
    assert_eq!(openings(aware, call).await, 0);
}

#[tokio::test(start_paused = true)]
async fn nor_does_it_through_a_timeout_of_the_bodys_own() {
    let body = || async {
        let exchanged = timeout(secs(1), exchange()).await;
        exchanged.unwrap_or(Err(Said(0, Verdict::TRANSIENT)))
    };
    let call = |policy: &'static Policy| policy.run(body).into_future();
    let [unaware, aware] = both(guarded());
    assert_eq!(openings(unaware, call).await, 1);
    assert_eq!(openings(aware, call).await, 0);
}

#[tokio::test(start_paused = true)]
async fn nor_through_the_rules_for_slow_calls() {
    let call = |policy: &'static Policy| async { policy.run(exchange).await.is_ok() };
    let [unaware, aware] = both(guarded().breaker(Breaker::new().slow_call(secs(1))));
    assert_eq!(openings(unaware, call).await, 1);
    assert_eq!(openings(aware, call).await, 0);
}

#[tokio::test(start_paused = true)]
async fn nor_through_the_timeout_of_an_enclosing_call_if_either_call_is_aware() {
    let bounded = exact().attempts(1).attempt_timeout(secs(1));
    for (aware_outer, outer) in both(bounded).into_iter().enumerate() {
        for (aware_inner, inner) in both(guarded()).into_iter().enumerate() {
            let outer = &outer.build();
            let call = |inner: &'static Policy| async move {
                let nested = || async move { inner.run(exchange).await };
                outer.run(nested).await.is_ok()
            };
            let expected = usize::from(aware_outer + aware_inner == 0);
            assert_eq!(
                openings(inner, call).await,
                expected,
                "{aware_outer} {aware_inner}"
            );
        }
    }
}

/// The same with a thread that really sleeps. Only lower bounds on time matter here.
#[tokio::test]
async fn a_really_blocked_thread_opens_no_breaker() {
    let builder = exact().attempts(1).attempt_timeout(ms(100));
    let expected = [BreakerState::Open, BreakerState::Closed];
    let breaker = opens_after(3).break_for(secs(600));
    for (builder, expected) in both(builder.breaker(breaker)).into_iter().zip(expected) {
        let policy = builder.build();
        let calls = join_all((0..3).map(|_| policy.run(exchange).into_future()));
        let (results, ()) = tokio::join!(calls, async { std::thread::sleep(ms(250)) });
        assert!(results.iter().all(Result::is_err));
        assert_eq!(policy.status().breaker(), Some(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_hangs_opens_it_once_the_runtime_keeps_up() {
    let [_, aware] = both(guarded().attempt_timeout(secs(2)).breaker(opens_after(1)));
    let (policy, hung) = (aware.build(), Dependency::always(hang()));
    assert_eq!(policy.status().saturated(), Some(false));
    blocked(ms(400), hung.calls(&policy, 3)).await;
    let status = policy.status();
    assert_eq!(
        (status.breaker(), status.saturated()),
        (Some(BreakerState::Closed), Some(true))
    );
    hung.calls(&policy, 1).await;
    let status = policy.status();
    assert_eq!(
        (status.breaker(), status.saturated()),
        (Some(BreakerState::Open), Some(false))
    );
}

#[tokio::test(start_paused = true)]
async fn a_prompt_failure_still_counts_and_a_late_answer_still_closes_the_breaker() {
    let [_, aware] = both(guarded().breaker(opens_after(1)));
    let policy = aware.build();
    blocked(ms(400), policy.run(exchange).into_future())
        .await
        .unwrap();
    Dependency::always(after(10, Verdict::TRANSIENT))
        .calls(&policy, 1)
        .await;
    assert_eq!(policy.status().breaker(), Some(BreakerState::Open));
    sleep(secs(1)).await;
    blocked(ms(400), policy.run(exchange).into_future())
        .await
        .unwrap();
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
}

/// Whether a failure that a blocked runtime has made slow opens the breaker.
async fn counts<E: Classify>(error: impl Fn() -> E) -> bool {
    let [_, aware] = both(guarded().breaker(opens_after(1)));
    let policy = aware.build();
    let body = || async {
        _ = exchange().await;
        Err::<(), _>(error())
    };
    _ = blocked(ms(400), policy.run(body).into_future()).await;
    assert_eq!(policy.status().saturated(), Some(true));
    policy.status().breaker() == Some(BreakerState::Open)
}

#[tokio::test(start_paused = true)]
async fn a_slow_failure_counts_if_it_is_known_to_be_no_timeout() {
    assert!(counts(|| io::Error::from(io::ErrorKind::ConnectionRefused)).await);
    assert!(!counts(|| io::Error::from(io::ErrorKind::TimedOut)).await);
    assert!(!counts(|| io::Error::from(io::ErrorKind::ConnectionReset)).await);
    #[cfg(feature = "server")]
    {
        for (status, expected) in [(500, true), (503, true), (504, false), (408, false)] {
            for advice in ["", "false"] {
                let response = http::Response::builder().header("x-should-retry", advice);
                let verdict = response.status(status).body(()).unwrap().verdict();
                assert_eq!(counts(|| Said(0, verdict)).await, expected, "{status}");
            }
        }
        assert!(counts(|| tonic::Status::unavailable("")).await);
        assert!(!counts(|| tonic::Status::deadline_exceeded("")).await);
    }
}

#[tokio::test(start_paused = true)]
async fn lateness_in_a_queue_does_not_excuse_the_body() {
    let [_, aware] = both(guarded().attempt_timeout(secs(4)).breaker(opens_after(1)));
    let (policy, limiter) = (aware.build(), Limiter::per_window(1, secs(3)).queue(1));
    let call = || {
        let run = policy.run(pending::<Result<(), Said>>);
        run.limit(&limiter).into_future()
    };
    _ = timeout(ms(1), call()).await;
    let (result, ()) = tokio::join!(call(), advance(secs(2)));
    assert_eq!(result.unwrap_err().attempts()[0].duration(), secs(4));
    assert_eq!(policy.status().breaker(), Some(BreakerState::Open));
}

#[cfg(all(feature = "http", feature = "testing"))]
#[tokio::test(start_paused = true)]
async fn a_stuck_request_still_gets_its_copy() {
    let policy = Policy::http().max_runtime_lag(ms(50)).build();
    let server = nresilience::testing::HttpScript::new().hang().respond(200);
    let client = server.client_with(nresilience::http::Resilience::new().policy(policy));
    let hiccup = async {
        sleep(ms(9990)).await;
        advance(ms(80)).await;
    };
    let (response, ()) = tokio::join!(client.get("https://shop.test/").send(), hiccup);
    assert_eq!(response.unwrap().status(), 200);
    assert_eq!(server.starts(), [ms(0), ms(10_070)]);
}

#[tokio::test(start_paused = true)]
async fn no_hedge_starts_until_a_second_after_the_last_late_wake_up() {
    let [unaware, aware] = both(hedged());
    let (policy, timeline) = warm(unaware).await;
    blocked(ms(400), policy.run(exchange).into_future())
        .await
        .unwrap();
    assert_eq!(timeline.take_only("hedge")[0], "hedge started 2");

    let (policy, timeline) = warm(aware).await;
    blocked(ms(400), policy.run(exchange).into_future())
        .await
        .unwrap();
    assert_eq!(timeline.take_only("hedge"), ["hedge suppressed Saturated"]);
    // Their hedges are due 50, 550 and 1,050 ms after that.
    let slow = Dependency::always(after(500, Verdict::OK));
    slow.calls(&policy, 3).await;
    assert_eq!(slow.arrivals(), [0, 500, 1000, 1050]);
}

#[tokio::test(start_paused = true)]
async fn the_ceiling_cuts_nothing() {
    for (builder, expected) in both(exact().ceiling(Ceiling::new()))
        .into_iter()
        .zip([3, 1])
    {
        let (policy, _) = warm(builder).await;
        let call = policy.run(exchange).report().into_future();
        assert_eq!(
            blocked(ms(400), call).await.unwrap().attempts().len(),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_estimates_stop_learning() {
    let measuring = exact().backoff(EXACT.latency_multiple(2.0));
    let learnt = [ms(1000), Duration::from_micros(20_480)];
    for (builder, expected) in both(measuring).into_iter().zip(learnt) {
        let policy = builder.build();
        let calls = |count| join_all((0..count).map(|_| policy.run(exchange).into_future()));
        calls(20).await;
        blocked(ms(400), calls(100)).await;
        assert_eq!(policy.status().transient_base(), Some(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_read_slowly_is_not_saturation() {
    static AWARE: Policy = exact().max_runtime_lag(ms(50)).build();

    #[resilient(policy = AWARE, stream)]
    async fn numbers() -> io::Result<impl futures_util::Stream<Item = io::Result<u32>>> {
        sleep(ms(10)).await;
        Ok(stream::iter(0..3).then(|number| async move {
            sleep(ms(10)).await;
            Ok(number)
        }))
    }

    let mut numbers = std::pin::pin!(numbers().await.unwrap());
    for expected in 0..3 {
        sleep(ms(500)).await;
        assert_eq!(numbers.next().await.unwrap().unwrap(), expected);
        assert_eq!(AWARE.status().saturated(), Some(false));
    }
}
