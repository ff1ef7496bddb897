//! Weights that are settled, and limits that change, in a store.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, poll_immediate};
use nresilience::{ErrorKind, Limiter, Policy, Verdict};
use nresilience_tests::{Said, ms};
use tokio::time::{sleep, timeout};

use crate::server::{HOUR, PATIENCE, Redis, eventually, granted};

/// A window and a bucket of 1,000 that hardly refill, each as one process has it.
fn kinds(redis: &Redis) -> [Limiter; 2] {
    [
        Limiter::per_window(1000, HOUR),
        Limiter::per_second(1).burst(1000),
    ]
    .map(|limiter| limiter.shared(&redis.store(), "k", 1).unwrap())
}

/// Whether the store has room for `weight`. It is given back.
async fn has_room(limiter: &Limiter, weight: u32) -> bool {
    let permit = limiter.weight(weight).acquire().await;
    permit.map(|permit| permit.settle(0)).is_ok()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_settlement_reaches_the_whole_fleet() {
    let redis = Redis::start();
    for (here, there) in kinds(&redis).into_iter().zip(kinds(&redis)) {
        let permit = here.weight(900).acquire().await.unwrap();
        assert!(!has_room(&there, 500).await);
        permit.settle(200);
        eventually(async || has_room(&there, 800).await).await;
        permit.settle(5000);
        eventually(async || here.in_use() > 4000).await;
        assert!(!has_room(&there, 1).await);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_unsent_weight_comes_back_and_no_weight_can_be_settled_up() {
    let redis = Redis::start();
    for limiter in kinds(&redis) {
        let permit = limiter.weight(900).acquire().await.unwrap();
        permit.finish(Verdict::TRANSIENT.not_carried_out());
        assert!(has_room(&limiter, 1000).await);
        limiter.weight(0).acquire().await.unwrap().settle(700);
        assert!(!has_room(&limiter, 600).await);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_grant_that_is_past_refunds_nothing() {
    let redis = Redis::start();
    for limiter in [
        Limiter::per_window(1000, ms(500)),
        Limiter::per_second(2000).burst(1000),
    ] {
        let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
        let old = limiter.weight(1000).acquire().await.unwrap();
        sleep(ms(510)).await;
        let began = Instant::now();
        let _new = limiter.weight(1000).acquire().await.unwrap();
        old.settle(0);
        assert!(!has_room(&limiter, 1000).await || began.elapsed() >= ms(500));
    }
}

/// Without settling, the calls would need twelve periods.
#[tokio::test]
#[ignore = "needs Redis"]
async fn two_processes_that_settle_use_the_quota_and_stay_under_it() {
    const PERIOD: Duration = Duration::from_secs(2);
    let (redis, policy) = (Redis::start(), Policy::batch().build());
    let limiters = [(); 2].map(|()| {
        let limiter = Limiter::per_window(18_000, PERIOD);
        limiter.shared(&redis.store(), "k", 1).unwrap()
    });
    let (began, starts) = (Instant::now(), Mutex::new(Vec::new()));
    let call = |index: usize| {
        let (limiter, starts) = (&limiters[index % 2], &starts);
        let body = move || async move {
            starts.lock().unwrap().push(began.elapsed());
            sleep(ms(20)).await;
            limiter.settle(800);
            Ok::<_, Said>(())
        };
        policy.run(body).limit(limiter.weight(4600))
    };
    assert!(join_all((0..40).map(call)).await.iter().all(Result::is_ok));
    println!("{:?}", began.elapsed());
    // After 17 calls a period has no room for another 4,600.
    for (index, start) in (0..).zip(starts.into_inner().unwrap()) {
        assert!(start >= PERIOD * (index / 17), "call {index} at {start:?}");
    }

    // In an hour's window, too, 17 calls fit where three reservations would.
    let hourly = [(); 2].map(|()| redis.hourly("hourly", 18_000));
    let call = |index: usize| {
        let limiter = &hourly[index % 2];
        let body = move || async move {
            limiter.settle(800);
            Ok::<_, Said>(())
        };
        policy.run(body).limit(limiter.weight(4600))
    };
    let all = timeout(PATIENCE, join_all((0..17).map(call))).await;
    assert!(all.unwrap().iter().all(Result::is_ok));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_refund_or_a_higher_limit_serves_a_waiter() {
    let redis = Redis::start();
    let limiter = redis.hourly("k", 100).queue(5);
    let permit = limiter.weight(100).acquire().await.unwrap();
    let (first, second, heavy) = (limiter.weight(50), limiter.weight(60), limiter.weight(90));
    let change = async {
        eventually(async || limiter.queued() == 3).await;
        permit.settle(50);
        eventually(async || limiter.queued() == 2).await;
        limiter.set_limit(160).unwrap();
        eventually(async || limiter.queued() == 1).await;
        limiter.set_limit(80).unwrap();
    };
    let later = async |claim: nresilience::Weighted<'_>, ahead: u32| {
        eventually(async || limiter.queued() == ahead).await;
        claim
            .acquire()
            .await
            .map(drop)
            .map_err(|error| error.kind())
    };
    let ends = tokio::join!(later(first, 0), later(second, 1), later(heavy, 2), change);
    assert_eq!(ends, (Ok(()), Ok(()), Err(ErrorKind::Overweight), ()));
    assert_eq!(limiter.limit(), 80);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn in_an_outage_the_local_share_is_settled_and_follows_the_limit() {
    let mut redis = Redis::start();
    let limiter = Limiter::per_window(1000, HOUR);
    let limiter = limiter.shared(&redis.store(), "k", 100).unwrap();
    redis.stop();
    limiter.weight(90).acquire().await.unwrap().settle(20);
    assert_eq!((limiter.limit(), limiter.in_use()), (100, 20));
    limiter.set_limit(500).unwrap();
    assert_eq!(poll_immediate(granted(&limiter, 99)).await, Some(30));
}

/// Whether a process of version 0.1 is granted `weight`, and the permits that it sees in use.
fn old_process_takes(redis: &Redis, kind: &str, weight: u32) -> (bool, u32) {
    let (permits, period) = match kind {
        "window" => ("1000", "3600000000"),
        _ => ("1", "1000000"),
    };
    let (key, weight) = (format!("nresilience:{kind}:k"), weight.to_string());
    let script = ["EVAL", include_str!("count-0.1.lua"), "1", &key];
    let arguments = [
        kind, permits, period, "1000", "take", &weight, "0", "0", "0",
    ];
    let (wait, _, in_use): (u64, u64, u32) = redis.command(&[&script[..], &arguments].concat());
    (wait == 0, in_use)
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn processes_of_version_0_1_share_the_count() {
    let redis = Redis::start();
    for (limiter, kind) in kinds(&redis).into_iter().zip(["window", "rate"]) {
        assert!(old_process_takes(&redis, kind, 100).0);
        let permit = limiter.weight(800).acquire().await.unwrap();
        assert!(!old_process_takes(&redis, kind, 400).0);
        permit.settle(300);
        eventually(async || old_process_takes(&redis, kind, 400).0).await;
        assert!(!has_room(&limiter, 400).await);

        permit.settle(u64::MAX);
        eventually(async || old_process_takes(&redis, kind, 0).1 > u32::MAX - 1000).await;
        assert!(!old_process_takes(&redis, kind, 1).0);
    }
}
