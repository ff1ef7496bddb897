//! What an attempt shows of its dependency.

use std::future::pending;

use nresilience::{Attempt, BreakerState, Deadline, Limiter, Policy, PolicyBuilder, Verdict};
use nresilience_tests::{Dependency, Said, after, exact, hang, ms, opens_after, secs};
use tokio::time::sleep;

/// One attempt, and a breaker that one failure opens for an hour.
fn touchy() -> PolicyBuilder {
    exact()
        .attempts(1)
        .breaker(opens_after(1).break_for(secs(3600)))
}

fn is_blamed(policy: &Policy) -> bool {
    policy.status().breaker() == Some(BreakerState::Open)
}

#[tokio::test(start_paused = true)]
async fn a_cut_counts_if_the_body_had_over_half_the_timeout() {
    for builder in [
        touchy().attempt_timeout(secs(1)),
        touchy().deadline(secs(1)),
    ] {
        for (admit_takes, blamed) in [(499, true), (500, false), (5000, false)] {
            let policy = builder.build();
            let admit = || async move { (sleep(ms(admit_takes)).await, Verdict::OK).1 };
            policy
                .run(pending::<Result<(), Said>>)
                .admit(admit)
                .await
                .unwrap_err();
            assert_eq!(is_blamed(&policy), blamed, "{admit_takes}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_enclosing_cut_counts_by_the_enclosing_timeout() {
    for ambient_deadline in [false, true] {
        for (earlier_step, blamed) in [(499, true), (500, false)] {
            let (outer, middle) = (touchy().attempt_timeout(secs(1)).build(), exact().build());
            let (inner, hung) = (
                touchy().ambient_deadline(ambient_deadline).build(),
                Dependency::always(hang()),
            );
            let body = || async {
                sleep(ms(earlier_step)).await;
                middle.run(|| hung.call(&inner)).await
            };
            outer.run(body).await.unwrap_err();
            assert_eq!((is_blamed(&inner), is_blamed(&outer)), (blamed, true));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_queue_is_blamed_on_nobody_at_any_depth() {
    for (held_for, blamed) in [(400, true), (600, false), (5000, false)] {
        let (outer, middle, inner) = (
            touchy().attempt_timeout(secs(1)).build(),
            touchy().build(),
            touchy().build(),
        );
        let (limiter, hung) = (Limiter::concurrency(1).queue(1), Dependency::always(hang()));
        let held = limiter.acquire().await.unwrap();
        let call = outer.run(|| middle.run(|| inner.run(|| hung.request()).limit(&limiter)));
        let _ = tokio::join!(call, async { (sleep(ms(held_for)).await, drop(held)) });
        assert_eq!(
            [&outer, &middle, &inner].map(is_blamed),
            [blamed; 3],
            "{held_for}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_backoff_is_blamed_only_after_a_failure() {
    for (verdict, blamed) in [
        (Verdict::TRANSIENT, true),
        (Verdict::throttled(), false),
        (Verdict::refused(), false),
    ] {
        let (outer, inner) = (touchy().attempt_timeout(secs(1)).build(), exact().build());
        let dependency = Dependency::always(verdict.after(secs(5)));
        outer.run(|| dependency.call(&inner)).await.unwrap_err();
        assert_eq!(is_blamed(&outer), blamed, "{verdict}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_timeout_that_showed_nothing_shows_nothing_around_it() {
    let (outer, inner) = (touchy().build(), touchy().attempt_timeout(secs(1)).build());
    let body = || {
        inner
            .run(pending::<Result<(), Said>>)
            .admit(pending::<Verdict>)
    };
    outer.run(body).await.unwrap_err();
    assert_eq!([&outer, &inner].map(is_blamed), [false; 2]);

    let (inner, hung) = (
        touchy().ambient_deadline(true).build(),
        Dependency::always(hang()),
    );
    let call = outer.run(|| hung.call(&inner));
    Deadline::after(secs(20)).scope(call).await.unwrap_err();
    assert_eq!([&outer, &inner].map(is_blamed), [false; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_call_nested_in_a_probe_or_spawned_by_it_is_part_of_it() {
    for spawns in [false, true] {
        let policy: &Policy = Box::leak(Box::new(
            exact().attempts(1).breaker(opens_after(1)).build(),
        ));
        Dependency::always(Verdict::TRANSIENT)
            .calls(policy, 1)
            .await;
        sleep(secs(1)).await;
        let nested = || async {
            Dependency::always(after(5, Verdict::PERMANENT))
                .call(policy)
                .await
        };
        let body = || async {
            sleep(ms(20)).await;
            match spawns {
                true => tokio::spawn(nresilience::inherit(nested())).await.unwrap(),
                false => nested().await,
            }
        };
        let failure = policy.run(body).await.unwrap_err();
        assert_eq!(
            failure.error().unwrap().error(),
            Some(&Said(1, Verdict::PERMANENT))
        );
        assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
    }
}

#[tokio::test(start_paused = true)]
async fn nested_waits_that_overlap_count_once() {
    let (outer, inner) = (touchy().attempt_timeout(secs(1)).build(), exact().build());
    let limiter = Limiter::per_second(20).burst(1).queue(10);
    let queued = || inner.run(|| async { Ok::<_, Said>(()) }).limit(&limiter);
    // The last of them waits 400 ms, and together they wait 1.8 s.
    let body = || async {
        futures_util::future::join_all((0..9).map(|_| queued())).await;
        pending::<Result<(), Said>>().await
    };
    outer.run(body).await.unwrap_err();
    assert!(is_blamed(&outer));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_fails_at_the_callers_deadline_shows_no_more_than_a_cut() {
    for (fails_after, blamed) in [(94, true), (95, false), (100, false)] {
        let policy = touchy().ambient_deadline(true).build();
        let dependency = Dependency::always(after(fails_after, Verdict::TRANSIENT));
        let call = Deadline::after(ms(100)).scope(dependency.call(&policy));
        call.await.unwrap_err();
        assert_eq!(is_blamed(&policy), blamed, "{fails_after}");
    }
}

#[test]
fn a_blocking_body_that_obeys_its_time_is_blamed_only_for_the_policys_own() {
    let obedient = || {
        std::thread::sleep(Attempt::current().unwrap().time_left());
        Err::<(), _>(Said(1, Verdict::TRANSIENT))
    };
    for (timeout, scope, blamed) in [(50_000, 100, false), (100, 60_000, true)] {
        let builder = touchy().ambient_deadline(true).deadline(secs(60));
        let policy = builder.attempt_timeout(ms(timeout)).build();
        let call = || policy.run_blocking(obedient);
        Deadline::after(ms(scope)).scope_blocking(call).unwrap_err();
        assert_eq!(is_blamed(&policy), blamed);
    }
}
