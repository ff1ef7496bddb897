//! Correcting a weight once the real cost is known.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{join_all, poll_immediate};
use nresilience::{ErrorKind, Limiter, Policy, Verdict, inherit, inherit_blocking, resilient};
use nresilience_tests::{Dependency, Said, after, exact, ms, secs, timed};
use tokio::time::{Instant, sleep, timeout};

use crate::hedge::{hedged, warm};
use crate::limiter::pushback;

const MINUTE: Duration = secs(60);
static ONCE: Policy = exact().attempts(1).build();

fn kinds(limit: u32) -> [Limiter; 4] {
    [
        Limiter::per_window(limit, MINUTE),
        Limiter::per_second(1).burst(limit),
        Limiter::concurrency(limit),
        Limiter::adaptive_between(limit, limit),
    ]
}

#[tokio::test(start_paused = true)]
async fn each_settlement_replaces_the_one_before() {
    for limiter in kinds(100) {
        let other = limiter.weight(10).acquire().await.unwrap();
        let permit = limiter.weight(60).acquire().await.unwrap();
        for (used, in_use) in [(20, 30), (20, 30), (-1, 30), (0, 10), (150, 160), (90, 100)] {
            permit.settle(used);
            assert_eq!(limiter.in_use(), in_use, "{limiter:?}");
            assert_eq!(
                limiter.acquire().await.is_ok_and(|it| refund(&it)),
                in_use < 100
            );
        }
        drop((permit, other));
        let is_lent = limiter.explain().contains("at once");
        assert_eq!(limiter.in_use(), if is_lent { 0 } else { 100 });
    }

    fn refund(permit: &nresilience::Permit<'_>) -> bool {
        permit.settle(0);
        true
    }
}

#[tokio::test(start_paused = true)]
async fn a_settlement_keeps_the_place_of_its_grant_in_a_window() {
    for quota in [100, 100_000] {
        let limiter = Limiter::per_window(quota, MINUTE);
        let first = limiter.weight(50).acquire().await.unwrap();
        let weightless = limiter.weight(0);
        sleep(secs(10)).await;
        let weightless = weightless.acquire().await.unwrap();
        sleep(secs(10)).await;
        let last = limiter.weight(30).acquire().await.unwrap();
        first.settle(40);
        weightless.settle(7);
        last.settle(35);
        let mut readings = vec![limiter.in_use()];
        for step in [40, 10, 10] {
            sleep(secs(step)).await;
            readings.push(limiter.in_use());
        }
        assert_eq!(readings, [82, 42, 35, 0]);

        let _later = limiter.weight(5).acquire().await.unwrap();
        first.settle(0);
        last.settle(99);
        assert_eq!(limiter.in_use(), 5, "those grants have left the window");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bucket_refunds_only_what_would_not_have_overflowed() {
    let limiter = Limiter::per_second(100);
    let first = limiter.weight(100).acquire().await.unwrap();
    sleep(ms(700)).await;
    let _second = limiter.weight(70).acquire().await.unwrap();
    first.settle(0);
    assert_eq!(limiter.in_use(), 70);
    first.settle(230);
    assert_eq!(pushback(&limiter, 1).await, Some(ms(2010)));
}

/// Whatever is granted and settled, the real use of any span fits the limit.
#[tokio::test(start_paused = true)]
async fn refunds_at_random_never_let_the_real_use_exceed_a_bucket() {
    for seed in 0..20 {
        let (limiter, mut random) = (Limiter::per_second(100), fastrand::Rng::with_seed(seed));
        let (began, mut open, mut uses) = (Instant::now(), Vec::new(), Vec::new());
        for _ in 0..400 {
            sleep(ms(random.u64(0..300))).await;
            let weight = random.u64(2..=100);
            if let Ok(permit) = limiter.weight(weight).acquire().await {
                let used = random.u64(0..=weight);
                uses.push((began.elapsed().as_millis() as u64, used));
                open.push((permit, used));
            }
            while !open.is_empty() && random.u8(0..3) == 0 {
                let (permit, used) = open.swap_remove(random.usize(0..open.len()));
                permit.settle(used);
            }
        }
        let (mut level, mut then) = (0_u64, 0);
        for (at, used) in uses {
            (level, then) = (level.saturating_sub(at - then) + 10 * used, at);
            assert!(level <= 1000, "seed {seed}: {level} tenths at {at} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refund_wakes_a_waiter_at_once() {
    for limiter in kinds(100) {
        let limiter = Arc::new(limiter.queue(1));
        let permit = limiter.clone().acquire_many_owned(100).await.unwrap();
        let waiter = tokio::spawn(timed(limiter.clone().acquire_many_owned(50)));
        sleep(secs(2)).await;
        permit.settle(50);
        let (granted, waited) = waiter.await.unwrap();
        assert_eq!((granted.is_ok(), waited), (true, secs(2)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_settles_the_grant_of_the_innermost_attempt_that_has_one() {
    static OUTER: Limiter = Limiter::per_window(1000, MINUTE);
    static BOTH: Limiter = Limiter::per_window(1000, MINUTE);

    #[resilient(limit = BOTH.weight(200))]
    async fn inner(used: u32) -> std::io::Result<()> {
        sleep(ms(u64::from(used))).await;
        BOTH.settle(used);
        OUTER.settle(used);
        Ok(())
    }

    #[resilient(limit = [OUTER.weight(100), BOTH.weight(100), BOTH.weight(50)])]
    async fn outer() -> std::io::Result<()> {
        tokio::try_join!(inner(3), inner(5))?;
        assert_eq!((OUTER.in_use(), BOTH.in_use()), (5, 158));
        BOTH.settle(10);
        Ok(())
    }

    outer().await.unwrap();
    OUTER.settle(500);
    BOTH.settle(0);
    assert_eq!((OUTER.in_use(), BOTH.in_use()), (5, 18));
}

#[test]
fn a_blocking_body_and_its_threads_settle() {
    static TOKENS: Limiter = Limiter::per_window(1000, secs(3600));

    #[resilient(limit = TOKENS)]
    fn complete() -> std::io::Result<u32> {
        TOKENS.settle(300);
        let before = TOKENS.in_use();
        std::thread::spawn(inherit_blocking(|| TOKENS.settle(40)))
            .join()
            .unwrap();
        std::thread::spawn(|| TOKENS.settle(999)).join().unwrap();
        Ok(before)
    }

    assert_eq!((complete().unwrap(), TOKENS.in_use()), (300, 40));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_settles_even_after_its_attempt() {
    for (limiter, at_the_end) in kinds(100).into_iter().zip([20, 20, 0, 0]) {
        let limiter = Arc::new(limiter);
        let body = || async {
            let limiter = limiter.clone();
            let task = tokio::spawn(inherit(async move {
                limiter.settle(50);
                sleep(ms(2)).await;
                tokio::spawn(inherit(async move { limiter.settle(20) })).await
            }));
            sleep(ms(1)).await;
            Ok::<_, Said>(task)
        };
        let task = ONCE.run(body).limit(limiter.weight(80)).await.unwrap();
        assert_eq!(limiter.in_use(), if at_the_end == 0 { 0 } else { 50 });
        task.await.unwrap().unwrap();
        assert_eq!(limiter.in_use(), at_the_end);
    }
}

/// Settles as it is dropped.
struct Meter<'a>(&'a Limiter, u32);

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.0.settle(self.1);
    }
}

#[tokio::test(start_paused = true)]
async fn each_hedged_copy_settles_its_own_grant_even_as_it_is_dropped() {
    let (policy, _) = warm(hedged()).await;
    let limiter = Limiter::per_window(1000, MINUTE);
    let dependency = Dependency::new([after(500, Verdict::OK), after(10, Verdict::OK)]);
    let body = || async {
        let _meter = Meter(&limiter, [1, 20][dependency.arrivals().len()]);
        dependency.request().await
    };
    assert_eq!(
        policy.run(body).limit(limiter.weight(300)).await.unwrap(),
        2
    );
    assert_eq!(limiter.in_use(), 21);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_annotated_body_settles() {
    static TOKENS: Limiter = Limiter::per_window(1000, MINUTE);

    #[resilient(limit = TOKENS.weight(300))]
    async fn endless() -> std::io::Result<()> {
        let _meter = Meter(&TOKENS, 7);
        std::future::pending().await
    }

    assert!(timeout(ms(5), endless()).await.is_err());
    assert_eq!(TOKENS.in_use(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_weight_comes_back_only_if_the_request_proves_unsent() {
    let unsent = Verdict::TRANSIENT.not_carried_out();
    for (weight, verdict, settled, in_use) in [
        (30, unsent, None, 0),
        (30, Verdict::refused(), None, 0),
        (30, Verdict::throttled().not_carried_out(), None, 0),
        (30, Verdict::throttled(), None, 30),
        (30, Verdict::TRANSIENT, None, 30),
        (30, unsent, Some(12), 12),
        (1, unsent, None, 1),
    ] {
        for limiter in &kinds(100)[..2] {
            let body = || async {
                settled.inspect(|&used| limiter.settle(used));
                Err::<(), _>(Said(1, verdict))
            };
            assert!(ONCE.run(body).limit(limiter.weight(weight)).await.is_err());
            assert_eq!(limiter.in_use(), in_use, "{weight} after {verdict:?}");
        }
    }
    let limiter = Limiter::per_window(100, MINUTE);
    limiter.weight(30).acquire().await.unwrap().finish(unsent);
    assert_eq!(limiter.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_caller_is_refused_at_once_only_if_no_refund_can_serve_it() {
    let limiter = Limiter::per_window(100, MINUTE).queue(5);
    let policy = exact().attempts(1).deadline(secs(10)).build();
    let call = || {
        policy
            .run(|| async { Ok::<_, Said>(()) })
            .limit(limiter.weight(50))
    };
    limiter.weight(20).acquire().await.unwrap().settle(10);
    let open = limiter.weight(90).acquire().await.unwrap();

    let mut waiter = Box::pin(call());
    assert!(poll_immediate(&mut waiter).await.is_none());
    open.settle(40);
    assert!(waiter.await.is_ok());

    let (refused, waited) = timed(call()).await;
    let kind = refused
        .unwrap_err()
        .library_error()
        .map(nresilience::Error::kind);
    assert_eq!((kind, waited), (Some(ErrorKind::Refused), ms(0)));
}

/// 200 calls reserve 4,600 tokens, and use 800 in two seconds. Gives the time that all
/// took, and when each started.
async fn complete_all(limiter: &Limiter, settles: bool) -> (Duration, Vec<Duration>) {
    let (policy, starts, began) = (
        Policy::batch().build(),
        Mutex::new(Vec::new()),
        Instant::now(),
    );
    let complete = || async {
        starts.lock().unwrap().push(began.elapsed());
        sleep(secs(2)).await;
        if settles {
            limiter.settle(800);
        }
        Ok::<_, Said>(())
    };
    let calls = (0..200).map(|_| policy.run(complete).limit(limiter.weight(4600)));
    assert!(join_all(calls).await.iter().all(Result::is_ok));
    (began.elapsed(), starts.into_inner().unwrap())
}

#[tokio::test(start_paused = true)]
async fn settled_calls_take_two_minutes_and_not_ten() {
    let window = || Limiter::per_window(90_000, MINUTE);
    let (unsettled, _) = complete_all(&window(), false).await;
    let (settled, starts) = complete_all(&window(), true).await;
    println!("window: {settled:?}, and {unsettled:?} unsettled");
    assert!(unsettled >= secs(600) && settled <= secs(120));
    for &now in &starts {
        let counted = starts.iter().filter(|&&at| at <= now && now < at + MINUTE);
        let cost = |&at: &Duration| if now < at + secs(2) { 4600 } else { 800 };
        assert!(counted.map(cost).sum::<u32>() <= 90_000, "at {now:?}");
    }

    for burst in [90_000, 15_000] {
        let bucket = || Limiter::per_second(1500).burst(burst);
        let (unsettled, _) = complete_all(&bucket(), false).await;
        let (settled, starts) = complete_all(&bucket(), true).await;
        println!("burst of {burst}: {settled:?}, and {unsettled:?} unsettled");
        assert!(unsettled >= secs(540) && settled <= secs(140));
        for (count, at) in (1..).zip(starts) {
            assert!(f64::from(800 * count) <= f64::from(burst) + 1500.0 * at.as_secs_f64());
        }
    }
}
