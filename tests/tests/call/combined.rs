//! Unrepeatable work and retries, in calls that are nested, joined, raced and dropped.

use nresilience::{
    Attempt, Classify, Error, Failure, Hedge, Limiter, Policy, PolicyBuilder, Safeguard,
    StopReason, Verdict, resilient,
};
use nresilience_tests::{Dependency, Said, after, exact, hang, ms, secs, timed};
use tokio::time::sleep;

pub(crate) type Called = Result<usize, Failure<Said>>;

pub(crate) fn flaky() -> Called {
    Err(Said(0, Verdict::TRANSIENT).into())
}

pub(crate) fn number() -> u32 {
    Attempt::current().unwrap().number()
}

/// A policy that hedges after 50 ms.
pub(crate) async fn hedging(builder: PolicyBuilder) -> Policy {
    let policy = builder.hedge(Hedge::new().min_delay(ms(50))).build();
    Dependency::always(Verdict::OK).calls(&policy, 20).await;
    policy
}

#[tokio::test(start_paused = true)]
async fn unrepeatable_work_stops_every_enclosing_retry_however_it_ends() {
    for step in [
        after(5, Verdict::OK),
        after(5, Verdict::PERMANENT),
        after(5, Verdict::refused()),
        hang(),
    ] {
        for retry_nested in [false, true] {
            let (outer, middle) = (
                exact().retry_nested(retry_nested).build(),
                exact().attempts(1).build(),
            );
            let (once, write) = (exact().repeatable(false).build(), Dependency::always(step));
            let body = || async {
                let ignored = middle.run(|| write.call(&once));
                let _ = tokio::time::timeout(ms(10), ignored).await;
                flaky()
            };
            let failure = outer.run(body).await.unwrap_err();
            let expected = if retry_nested {
                (3, None)
            } else {
                (1, Some(Safeguard::NestedWork))
            };
            assert_eq!(
                (write.requests(), failure.safeguard()),
                expected,
                "{step:?}"
            );
            assert_eq!(failure.reason(), StopReason::AttemptsExhausted);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_its_own_proof_takes_the_protection_back() {
    let (outer, request) = (
        exact().build(),
        exact().repeatable_if_unsent().attempts(1).build(),
    );
    let unsent = Verdict::TRANSIENT.not_carried_out();
    for (beside, attempts) in [(unsent, 3), (Verdict::OK, 1)] {
        for first in [1, 9] {
            let (turned_away, other) = (
                Dependency::always(after(5, unsent)),
                Dependency::always(after(first, beside)),
            );
            let body =
                || async { tokio::join!(turned_away.call(&request), other.call(&request)).0 };
            assert_eq!(outer.run(body).await.unwrap_err().attempt_count(), attempts);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_never_left_its_queue_protects_nothing() {
    let (outer, once) = (
        exact().attempt_timeout(secs(1)).build(),
        exact().repeatable(false).build(),
    );
    let (limiter, write) = (
        Limiter::concurrency(1).queue(1),
        Dependency::always(Verdict::OK),
    );
    let held = limiter.acquire().await.unwrap();
    let call = outer.run(|| once.run(|| write.request()).limit(&limiter));
    let (result, ()) = tokio::join!(call, async {
        sleep(ms(1500)).await;
        drop(held);
    });
    assert_eq!((result.unwrap(), write.arrivals()), (1, vec![1500]));
}

#[tokio::test(start_paused = true)]
async fn a_hook_may_do_unrepeatable_work_before_each_attempt() {
    let (outer, once) = (exact().build(), exact().repeatable(false).build());
    let (tokens, api) = (
        Dependency::always(after(1, Verdict::OK)),
        Dependency::always(Verdict::TRANSIENT),
    );
    let refresh = || async { drop(tokens.call(&once).await) };
    let failure = outer.run(|| api.request()).before_attempt(refresh).await;
    assert_eq!(
        (
            failure.unwrap_err().safeguard(),
            tokens.requests(),
            api.requests()
        ),
        (None, 3, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_copy_to_reach_a_write_runs_on_alone() {
    for (first_takes, writer) in [(55, 1), (500, 2)] {
        let (outer, once) = (
            hedging(exact().retry_nested(true)).await,
            exact().repeatable(false).build(),
        );
        let write = Dependency::always(after(1000, Verdict::OK));
        let body = || async {
            sleep(ms(if number() == 1 { first_takes } else { 10 })).await;
            // A copy that shrugged off a denied write would win the race, and drop the write.
            let _ = write.call(&once).await;
            Ok::<_, Said>(number())
        };
        let (report, took) = timed(outer.run(body).report()).await;
        let start = first_takes.min(60);
        assert_eq!((write.arrivals(), took), (vec![start], ms(start + 1000)));
        assert_eq!(*report.unwrap().value(), writer);
    }
}

#[tokio::test(start_paused = true)]
async fn of_racing_copies_only_one_retries_a_nested_call() {
    let (outer, inner) = (hedging(exact()).await, exact().attempts(4).build());
    let down = Dependency::always(after(60, Verdict::TRANSIENT));
    let failure = outer.run(|| down.call(&inner)).await.unwrap_err();
    assert_eq!(down.arrivals(), [0, 50, 160, 420, 880]);
    assert_eq!(failure.safeguard(), Some(Safeguard::NestedRetries));
}

#[tokio::test(start_paused = true)]
async fn spent_retries_count_whichever_joined_call_ends_last() {
    for other_takes in [1, 5000] {
        let (outer, inner) = (exact().build(), exact().build());
        let (down, up) = (
            Dependency::always(Verdict::TRANSIENT),
            Dependency::always(after(other_takes, Verdict::OK)),
        );
        let body = || async { tokio::join!(down.call(&inner), up.call(&inner)).0 };
        let failure = outer.run(body).await.unwrap_err();
        assert_eq!(
            (down.requests(), failure.safeguard()),
            (3, Some(Safeguard::NestedRetries))
        );
        assert!(failure.to_string().ends_with(
            "(attempts_exhausted after 1 attempt; not retried, because a call inside it had already retried)"
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_that_recovered_costs_no_retry() {
    let (outer, inner) = (exact().build(), exact().build());
    for last in [Verdict::OK, Verdict::PERMANENT] {
        let blip = Dependency::new([Verdict::TRANSIENT, last]);
        let body = || async {
            blip.call(&inner)
                .await
                .map_or_else(|_| flaky(), |_| flaky())
        };
        assert_eq!(outer.run(body).await.unwrap_err().attempt_count(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_fallback_that_succeeds_makes_spent_retries_good() {
    static INNER: Policy = exact().no_budget().build();
    #[resilient(policy = INNER, fallback = async |_| { sleep(ms(takes)).await; answer.clone() })]
    async fn cached(down: &Dependency, takes: u64, answer: &Called) -> Called {
        down.call(&INNER).await
    }
    let outer = exact().attempts(2).attempt_timeout(secs(1)).build();
    for (takes, answer, attempts) in [(1, Ok(0), 2), (1, flaky(), 1), (5000, Ok(0), 1)] {
        let down = Dependency::always(Verdict::TRANSIENT);
        let body = || async { cached(&down, takes, &answer).await.and(flaky()) };
        assert_eq!(outer.run(body).await.unwrap_err().attempt_count(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_refusal_is_returned_with_its_wait_and_not_retried() {
    let inner = exact().build();
    for (retry_nested, requests, safeguard) in
        [(false, 3, Some(Safeguard::NestedRefusal)), (true, 9, None)]
    {
        let busy = Dependency::always(Verdict::refused().after(ms(70)));
        let outer = exact().retry_nested(retry_nested).build();
        let failure = outer.run(|| busy.call(&inner)).await.unwrap_err();
        assert_eq!(
            (busy.requests(), failure.safeguard()),
            (requests, safeguard)
        );
        assert_eq!(
            (failure.retry_after(), failure.verdict().is_self_imposed()),
            (Some(ms(70)), true)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_ignored_rejection_leaves_the_bodys_own_refusal_its_retries() {
    let (outer, cache) = (exact().build(), Policy::http().build());
    cache.isolate().unwrap();
    let body = || async {
        Dependency::always(Verdict::OK).calls(&cache, 1).await;
        Err::<(), _>(Error::refused("a lease", None))
    };
    assert_eq!(outer.run(body).await.unwrap_err().attempt_count(), 3);
}

#[tokio::test(start_paused = true)]
async fn after_a_race_the_longest_pushback_is_waited_out() {
    let policy = hedging(exact()).await;
    let dependency = Dependency::new([
        after(100, Verdict::TRANSIENT),
        after(5, Verdict::throttled().after(secs(7))),
        after(0, Verdict::OK),
    ]);
    dependency.call(&policy).await.unwrap();
    assert_eq!(dependency.arrivals(), [0, 50, 7100]);
}
