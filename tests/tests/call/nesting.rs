//! A call inside an attempt of another.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use nresilience::{
    BreakerState, Classify, Failure, Limiter, Policy, Safeguard, StopReason, Verdict,
};
use nresilience_tests::{Dependency, Said, Timeline, exact, hang, ms, opens_after, secs};

async fn nested(outer: &Policy, inner: &Policy, dependency: &Dependency) -> Failure<Failure<Said>> {
    outer.run(|| dependency.call(inner)).await.unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn attempts_do_not_multiply() {
    let (outer, timeline) = Timeline::of(exact().attempts(4));
    let dependency = Dependency::always(Verdict::TRANSIENT);
    let failure = nested(&outer, &exact().attempts(4).build(), &dependency).await;
    assert_eq!(
        (dependency.requests(), failure.reason()),
        (4, StopReason::AttemptsExhausted)
    );
    assert_eq!(
        timeline.take(),
        [
            "0 attempt 1 transient",
            "0 nested 1",
            "0 finished attempts_exhausted after 1"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn the_outer_call_retries_when_allowed_or_when_the_inner_did_not() {
    for (outer, inner, requests) in [
        (
            exact().attempts(4).retry_nested(true),
            exact().attempts(4),
            16,
        ),
        (exact().attempts(4), exact().attempts(1), 4),
    ] {
        let dependency = Dependency::always(Verdict::TRANSIENT);
        nested(&outer.build(), &inner.build(), &dependency).await;
        assert_eq!(dependency.requests(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn the_rule_holds_at_any_depth() {
    let (outer, inner) = (exact().build(), exact().build());
    for middle in [exact().build(), exact().attempts(1).build()] {
        let dependency = Dependency::always(Verdict::TRANSIENT);
        outer
            .run(|| middle.run(|| dependency.call(&inner)))
            .await
            .unwrap_err();
        assert_eq!(dependency.requests(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_rejection_is_not_retried_and_is_no_evidence() {
    let (outer, inner) = (
        exact().breaker(opens_after(1)).build(),
        Policy::http().build(),
    );
    inner.isolate().unwrap();
    let failure = nested(&outer, &inner, &Dependency::always(Verdict::OK)).await;
    assert_eq!(
        (failure.attempt_count(), failure.may_have_run()),
        (1, false)
    );
    assert!(failure.verdict().is_self_imposed());
    assert_eq!(outer.status().breaker(), Some(BreakerState::Closed));
}

#[tokio::test(start_paused = true)]
async fn unrepeatable_work_is_done_once_whichever_timeout_comes_first() {
    for (step, inner_timeout) in [(Verdict::TRANSIENT.into(), 1), (hang(), 1), (hang(), 9)] {
        let outer = exact().attempt_timeout(secs(5)).build();
        let inner = exact()
            .repeatable(false)
            .attempt_timeout(secs(inner_timeout))
            .build();
        let dependency = Dependency::always(step);
        assert!(nested(&outer, &inner, &dependency).await.may_have_run());
        assert_eq!(dependency.requests(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_call_that_is_cut_while_retrying_is_not_started_again() {
    let outer = exact().attempt_timeout(ms(1500)).build();
    let dependency = Dependency::always(hang());
    nested(
        &outer,
        &exact().attempt_timeout(secs(1)).build(),
        &dependency,
    )
    .await;
    assert_eq!(dependency.arrivals(), [0, 1100]);
}

#[tokio::test(start_paused = true)]
async fn a_later_success_does_not_erase_that_retries_were_spent() {
    let (outer, inner) = (exact().attempts(2).build(), exact().build());
    let (optional, required) = (
        Dependency::always(Verdict::TRANSIENT),
        Dependency::always(Verdict::OK),
    );
    let body = || async {
        optional.calls(&inner, 1).await;
        required.calls(&inner, 1).await;
        Err::<(), _>(Said(0, Verdict::TRANSIENT))
    };
    assert_eq!(outer.run(body).await.unwrap_err().attempt_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_enclosing_timeout_opens_the_nested_breaker() {
    for ambient_deadline in [false, true] {
        let outer = exact().attempts(2).attempt_timeout(secs(1)).build();
        let inner = exact()
            .ambient_deadline(ambient_deadline)
            .breaker(opens_after(2))
            .build();
        let dependency = Dependency::always(hang());
        nested(&outer, &inner, &dependency).await;
        assert_eq!(
            (dependency.arrivals(), inner.status().breaker()),
            (vec![0, 1100], Some(BreakerState::Open))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn equal_timeouts_still_retry_a_hang() {
    let (outer, inner) = (exact().build(), exact().build());
    let dependency = Dependency::new([hang(), Verdict::OK.into()]);
    assert_eq!(outer.run(|| dependency.call(&inner)).await.unwrap(), 2);
    assert_eq!(
        (dependency.arrivals(), inner.status().budget_tokens()),
        (vec![0, 10_100], Some(30.0))
    );
}

#[tokio::test(start_paused = true)]
async fn an_enclosing_retry_does_not_cut_a_pushback_short() {
    let dependency = Dependency::always(Verdict::throttled().after(secs(20)));
    let outer = exact().attempt_timeout(secs(10)).build();
    nested(&outer, &exact().build(), &dependency).await;
    assert_eq!(dependency.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_later_call_does_not_erase_that_one_declined() {
    for (retry_nested, writes) in [(false, 1), (true, 3)] {
        let outer = exact().retry_nested(retry_nested).build();
        let (once, audit) = (exact().repeatable(false).build(), exact().build());
        let (write, log) = (
            Dependency::always(Verdict::TRANSIENT),
            Dependency::always(Verdict::OK),
        );
        let body = || async {
            let written = write.call(&once).await;
            log.calls(&audit, 1).await;
            written
        };
        outer.run(body).await.unwrap_err();
        assert_eq!(write.requests(), writes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_a_nested_write_does_not_repeat_the_write() {
    let (outer, inner) = (exact().repeatable_if_unsent().build(), exact().build());
    let write = Dependency::always(Verdict::OK);
    let body = || async {
        write.calls(&inner, 1).await;
        Err::<(), _>(Said(0, Verdict::refused()))
    };
    assert!(outer.run(body).await.unwrap_err().may_have_run());
    assert_eq!(write.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_in_a_hook_is_repeated_by_its_own_call_and_by_no_other() {
    let (outer, writer) = (exact().build(), exact().repeatable(false).build());
    for attempts in [1, 3] {
        let middle = exact().attempts(attempts).build();
        let (token, down) = (
            Dependency::always(Verdict::OK),
            Dependency::always(Verdict::TRANSIENT),
        );
        let refresh = || async { token.call(&writer).await.map(drop).unwrap() };
        let body = || middle.run(|| down.request()).before_attempt(refresh);
        outer.run(body).await.unwrap_err();
        assert_eq!(token.requests(), attempts as usize);
    }
}

#[tokio::test(start_paused = true)]
async fn retries_in_a_hook_do_not_multiply() {
    let (outer, inner) = (exact().build(), exact().build());
    let down = Dependency::always(Verdict::TRANSIENT);
    let refresh = || async { drop(down.call(&inner).await) };
    let call = outer.run(|| down.request()).before_attempt(refresh);
    assert_eq!(
        call.await.unwrap_err().safeguard(),
        Some(Safeguard::NestedRetries)
    );
    assert_eq!(down.requests(), 4);
}

#[tokio::test(start_paused = true)]
async fn an_ignored_nested_refusal_does_not_end_a_wait_for_the_calls_own_limiter() {
    let (outer, inner) = (exact().build(), exact().no_backoff().build());
    let limiter = Limiter::per_second(1);
    let cache = Dependency::always(Verdict::refused());
    let dependency = Dependency::new([Verdict::TRANSIENT, Verdict::OK]);
    let body = || async {
        cache.call(&inner).await.unwrap_err();
        dependency.request().await
    };
    outer.run(body).limit(&limiter).await.unwrap();
    assert_eq!(dependency.requests(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_panics_after_a_wait_is_not_repeated() {
    let outer = exact().build();
    // The second is past its first attempt, and so in the hands of the driver.
    for refusals in [0, 1] {
        let writer = exact().repeatable(false).build();
        let (guard, store) = (
            Dependency::new(
                [Verdict::refused(), Verdict::OK]
                    .into_iter()
                    .skip(1 - refusals),
            ),
            Dependency::always(Verdict::OK),
        );
        let admit = || async {
            tokio::time::sleep(ms(1)).await;
            guard.request().await.map(|_| Verdict::OK)
        };
        let write = || async {
            store
                .request()
                .await
                .inspect(|_| panic!("a bug after the write"))
        };
        let body = || async {
            let call = AssertUnwindSafe(writer.run(write).admit(admit));
            call.catch_unwind().await.unwrap_err();
            Err::<(), _>(Said(0, Verdict::TRANSIENT))
        };
        let failure = outer.run(body).await.unwrap_err();
        assert_eq!(
            (store.requests(), failure.safeguard()),
            (1, Some(Safeguard::NestedWork))
        );
    }
}
