//! What calls leave behind.

use std::cell::Cell;
use std::future::{pending, ready};

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::join_all;
use nresilience::{Attempt, BreakerState, Budget, Limiter, Policy, Verdict, is_draining};
use nresilience_tests::{Said, ms, opens_after, secs};
use tokio::time::sleep;

use crate::settings::{self, KEYS, one_in, time};
use crate::world::World;

pub(crate) fn every_permit_has_returned(world: &World) {
    let [lending, counting] = &world.limiters;
    assert_eq!(
        (lending.in_use(), lending.queued(), counting.queued()),
        (0, 0, 0)
    );
}

/// After its break, each breaker admits exactly its number of probes, and then closes.
pub(crate) async fn every_probe_slot_has_returned(world: &World) {
    if is_draining() {
        return;
    }
    sleep(secs(1)).await;
    // After a minute a breaker would forget a slot that had leaked.
    assert!(world.began.elapsed() < secs(50));
    for site in &world.sites {
        for key in (0..KEYS).map(Some).chain([None]) {
            let breaker = || match key {
                Some(key) => site.policy.status_of(&key)?.breaker(),
                None => site.policy.status().breaker(),
            };
            let admitted = &Cell::new(0);
            let call = |hangs| {
                let run = site.policy.run(move || async move {
                    admitted.set(admitted.get() + 1);
                    if hangs {
                        pending().await
                    } else {
                        Ok::<_, Said>(())
                    }
                });
                Box::pin(match key {
                    Some(key) => run.key(key),
                    None => run,
                })
            };
            if !matches!(breaker(), Some(BreakerState::Open | BreakerState::HalfOpen)) {
                continue;
            }
            let mut probes = Vec::new();
            for _ in 0..5 {
                // Calls of one moment would be one probe.
                sleep(ms(1)).await;
                let mut probe = call(true);
                assert!((&mut probe).now_or_never().is_none());
                probes.push(probe);
            }
            assert_eq!(admitted.get(), site.settings.probes, "{site:?} {key:?}");
            drop(probes);
            for _ in 0..3 {
                drop(call(false).await);
            }
            let end = breaker();
            assert!(
                matches!(end, Some(BreakerState::Closed | BreakerState::Recovering)),
                "{end:?}"
            );
        }
    }
}

/// A breaker one failure from opening and a budget that is not full are the same
/// after refusals of every kind, so refusals count neither as failures nor as successes.
pub(crate) async fn refusals_leave_no_trace(mut rng: Rng) {
    let failures = rng.u32(2..6);
    let (builder, settings) = settings::policy(&mut rng);
    let budget = Budget::new().burst(5).fraction(0.5).min_per_second(0.0);
    let policy = &builder
        .breaker(opens_after(failures))
        .budget(budget)
        .build();
    let say = |verdict| ready(Err::<(), _>(Said(0, verdict)));
    // It is dropped before any retry.
    let fail_once = || drop(policy.run(|| say(Verdict::TRANSIENT)).now_or_never());

    let first = || Attempt::current().unwrap().number() == 1;
    let spend = || {
        say(if first() {
            Verdict::throttled().after(ms(0))
        } else {
            Verdict::PERMANENT
        })
    };
    policy.run(spend).repeatable(true).await.unwrap_err();
    (1..failures).for_each(|_| fail_once());
    let before = policy.status();
    assert_eq!(
        before.budget_tokens(),
        Some(if settings.attempts > 1 { 4.0 } else { 5.0 })
    );

    let limiter = &Limiter::concurrency(1).queue(rng.u32(1..4));
    let _held = limiter.acquire().await.unwrap();
    let inner = &Policy::builder().attempts(1).build();
    let calls = (0..20).map(|_| {
        let (source, start) = (rng.u8(..4), time(&mut rng, 100));
        let refusal = match one_in(&mut rng, 2) {
            true => Verdict::refused().after(time(&mut rng, 50)),
            false => Verdict::refused(),
        };
        async move {
            sleep(start).await;
            let never = || ready(Ok::<(), Said>(()));
            let refused = match source {
                0 => policy.run(|| say(refusal)).await.is_err(),
                1 => policy.run(never).admit(|| refusal).await.is_err(),
                2 => policy.run(never).limit(limiter).await.is_err(),
                _ => policy
                    .run(|| inner.run(never).admit(|| refusal))
                    .await
                    .is_err(),
            };
            assert!(refused);
        }
    });
    join_all(calls.collect::<Vec<_>>()).await;

    assert_eq!(policy.status(), before);
    assert_eq!(before.breaker(), Some(BreakerState::Closed));
    fail_once();
    assert_eq!(policy.status().breaker(), Some(BreakerState::Open));
}
