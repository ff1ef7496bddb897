//! A shared limiter whose store is well.

use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{future, io};

use futures_util::future::{join_all, poll_immediate};
use nresilience::redis::Store;
use nresilience::{Classify, ErrorKind, Limiter, Policy, StopReason, resilient};
use tokio::time::sleep;

use crate::server::{HOUR, PATIENCE, Redis, eventually, granted};

static ONCE: Policy = Policy::builder().attempts(1).build();

fn work() -> future::Ready<io::Result<()>> {
    future::ready(Ok(()))
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn limiters_with_one_key_share_one_quota() {
    let redis = Redis::start();
    // A small quota logs each grant, and a large one merges them.
    for (key, quota) in [("small", 30), ("large", 300)] {
        let (a, b) = (redis.hourly(key, quota), redis.hourly(key, quota));
        let (by_a, by_b) = tokio::join!(granted(&a, 200), granted(&b, 200));
        assert_eq!(by_a + by_b, quota as usize);
        assert_eq!((a.limit(), a.in_use().max(b.in_use())), (quota, quota));
    }
    let fields: u32 = redis.command(&["HLEN", "nresilience:window:large"]);
    assert!(fields < 10, "{fields}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_bucket_gives_its_burst_and_then_its_rate() {
    let redis = Redis::start();
    let limiter = Limiter::per_second(100).burst(20);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    let began = Instant::now();
    let mut permits = granted(&limiter, 20).await;
    assert_eq!(permits, 20);
    while began.elapsed() < Duration::from_millis(300) {
        permits += granted(&limiter, 10).await;
    }
    assert!(permits as f64 <= 20.0 + 100.0 * began.elapsed().as_secs_f64());
    granted(&limiter, 20).await;
    sleep(Duration::from_millis(100)).await;
    assert_eq!(granted(&limiter, 10).await, 10);

    let keys = || redis.command::<u32>(&["DBSIZE"]);
    eventually(async || keys() == 0).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_window_slides() {
    let redis = Redis::start();
    let period = Duration::from_millis(400);
    let limiter = Limiter::per_window(5, period).queue(20);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    let mut spans = Vec::new();
    for _ in 0..12 {
        let asked = Instant::now();
        drop(limiter.acquire().await.unwrap());
        spans.push((asked, Instant::now()));
        sleep(Duration::from_millis(30)).await;
    }
    assert!(spans.windows(6).all(|six| six[5].1 - six[0].0 >= period));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn refused_callers_are_spread_across_the_fleet() {
    let redis = Redis::start();
    let slow = || Limiter::per_second(1).burst(2);
    let fleet = [(); 2].map(|()| slow().shared(&redis.store(), "k", 1).unwrap());
    let began = Instant::now();
    drop(fleet[0].weight(2).acquire().await.unwrap());
    let mut waits = Vec::new();
    for limiter in fleet.iter().cycle().take(40) {
        if let Err(refusal) = limiter.weight(2).acquire().await {
            assert!(refusal.verdict().is_self_imposed());
            waits.push(refusal.retry_after().unwrap());
        }
    }
    let (slack, turn) = (began.elapsed(), Duration::from_secs(2));
    for (wait, place) in waits.iter().zip(1..=15) {
        let due = turn * place;
        assert!(*wait <= due && *wait + slack >= due, "{waits:?}");
    }
    assert!(waits.iter().all(|wait| wait.as_secs_f64() <= 30.0));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn several_limiters_grant_all_or_none() {
    let redis = Redis::start();
    let (requests, tokens) = (redis.hourly("requests", 3), redis.hourly("tokens", 1000));
    let bytes = Limiter::per_second(1).burst(1_000_000);
    let bytes = bytes.shared(&redis.store(), "bytes", 1).unwrap();
    let (slots, here) = (Limiter::concurrency(1), Limiter::per_window(10, HOUR));
    let call = |weight: u32| {
        let claims = [
            requests.weight(1),
            bytes.weight(300_000),
            tokens.weight(weight),
            slots.weight(1),
            here.weight(1),
        ];
        ONCE.run(work).limit(claims)
    };

    call(600).await.unwrap();
    for _ in 0..5 {
        let failure = call(600).await.unwrap_err();
        assert_eq!(failure.library_error().unwrap().kind(), ErrorKind::Refused);
    }
    let slot = slots.acquire().await.unwrap();
    call(1).await.unwrap_err();
    drop(slot);
    let in_use = || [&requests, &tokens, &slots, &here].map(Limiter::in_use);
    assert_eq!(in_use(), [1, 600, 0, 1]);

    call(399).await.unwrap();
    call(1).await.unwrap();
    assert_eq!(in_use(), [3, 1000, 0, 3]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn permits_that_are_given_back_do_not_grow_the_log() {
    let redis = Redis::start();
    let (open, full) = (redis.hourly("open", 100), redis.hourly("full", 1));
    assert_eq!((granted(&open, 1).await, granted(&full, 1).await), (1, 1));
    for _ in 0..50 {
        let calls = (0..10).map(|_| ONCE.run(work).limit([&open, &full]));
        assert!(join_all(calls).await.iter().all(Result::is_err));
    }
    let fields: u32 = redis.command(&["HLEN", "nresilience:window:open"]);
    assert!(fields < 140, "{fields}");
    assert_eq!(granted(&open, 120).await, 99);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_caller_that_gives_up_takes_nothing() {
    let mut redis = Redis::start();
    let (shared, slots) = (redis.hourly("k", 5), Limiter::concurrency(1));
    assert_eq!(granted(&shared, 1).await, 1);
    redis.freeze();
    let call = ONCE.run(work).limit([shared.weight(4), slots.weight(1)]);
    assert!(
        tokio::time::timeout(Duration::from_millis(50), call)
            .await
            .is_err()
    );
    assert_eq!(slots.in_use(), 0);
    redis.thaw();
    eventually(async || shared.weight(4).acquire().await.is_ok()).await;
    assert_eq!(granted(&shared, 1).await, 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_queue_is_bounded_and_first_come_first_served() {
    let redis = Redis::start();
    let limiter = Limiter::per_window(10, HOUR).queue(5);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    drop(limiter.weight(9).acquire().await.unwrap());
    let served = Mutex::new(Vec::new());
    // The first is too heavy for the one permit that is left. The others would fit.
    let callers = join_all((0..5).map(async |caller| {
        eventually(async || limiter.queued() == caller).await;
        let weight = if caller == 0 { 10 } else { 1 };
        drop(limiter.weight(weight).acquire().await.unwrap());
        served.lock().unwrap().push(caller);
    }));
    let onlooker = async {
        eventually(async || limiter.queued() == 5).await;
        assert_eq!(
            limiter.acquire().await.unwrap_err().kind(),
            ErrorKind::Refused
        );
        assert!(served.lock().unwrap().is_empty());
        redis.command::<()>(&["FLUSHALL"]);
        eventually(async || *served.lock().unwrap() == [0]).await;
        redis.command::<()>(&["FLUSHALL"]);
    };
    tokio::join!(callers, onlooker);
    assert_eq!((served.lock().unwrap().len(), limiter.queued()), (5, 0));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn running_out_of_time_in_the_queue_is_a_refusal() {
    let redis = Redis::start();
    let limiter = Limiter::per_window(1, HOUR).queue(5);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    assert_eq!(granted(&limiter, 1).await, 1);
    let policy = Policy::http().deadline(Duration::from_millis(100)).build();
    let failure = policy.run(work).limit(&limiter).await.unwrap_err();
    assert_eq!(failure.reason(), StopReason::DeadlineExceeded);
    assert!(failure.attempts()[0].verdict().is_self_imposed());
    assert!(!failure.may_have_run());
    assert_eq!(limiter.queued(), 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_static_serves_the_attribute_and_the_closure() {
    static STORE: OnceLock<Store> = OnceLock::new();
    static TOKENS: LazyLock<Limiter> = LazyLock::new(|| {
        let limiter = Limiter::per_window(12, HOUR).name("tokens");
        limiter.shared(STORE.get().unwrap(), "k", 1).unwrap()
    });

    #[resilient(attempts = 1, limit = TOKENS)]
    async fn ping() -> io::Result<()> {
        Ok(())
    }

    #[resilient(attempts = 1, limit = [TOKENS.weight(prompt.len())])]
    async fn complete(prompt: &str) -> io::Result<()> {
        Ok(())
    }

    let redis = Redis::start();
    STORE.set(redis.store()).unwrap();
    tokio::spawn(ping()).await.unwrap().unwrap();
    complete("ten tokens").await.unwrap();
    ONCE.run(work).limit(&TOKENS).await.unwrap();
    let refusal = ping().await.unwrap_err().to_string();
    assert!(
        refusal.contains("refused in this process by tokens"),
        "{refusal}"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_key_is_only_a_key() {
    let redis = Redis::start();
    redis.command::<()>(&["SET", "orders", "kept"]);
    let keys = [
        "orders",
        "a b\r\nFLUSHALL\r\n",
        "') redis.call('FLUSHALL",
        "\0é{x}*",
    ];
    for key in keys {
        assert_eq!(granted(&redis.hourly(key, 3), 5).await, 3, "{key:?}");
        assert!(redis.command::<bool>(&["EXISTS", &format!("nresilience:window:{key}")]));
    }
    assert_eq!(redis.command::<String>(&["GET", "orders"]), "kept");
    assert_eq!(redis.command::<i32>(&["TTL", "orders"]), -1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_largest_settings_are_counted_exactly() {
    let redis = Redis::start();
    let store = redis.store().timeout(Duration::MAX);
    let window = Limiter::per_window(u32::MAX, Duration::MAX);
    let window = window.shared(&store, "k", 1).unwrap();
    drop(window.weight(u32::MAX - 3).acquire().await.unwrap());
    assert_eq!(granted(&window, 5).await, 3);
    let refusal = window.weight(u32::MAX).acquire().await.unwrap_err();
    assert!(refusal.retry_after().unwrap() > HOUR * 24 * 365);

    for per_second in [1, u32::MAX] {
        let rate = Limiter::per_second(per_second).burst(u32::MAX);
        let rate = rate.shared(&store, &per_second.to_string(), 1).unwrap();
        let began = Instant::now();
        drop(rate.weight(u32::MAX).acquire().await.unwrap());
        let in_use = rate.in_use();
        let refilled = began.elapsed().as_secs_f64() * f64::from(per_second);
        assert!(f64::from(u32::MAX - in_use) <= refilled, "{in_use}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn in_use_falls_with_no_request_to_the_store() {
    let mut redis = Redis::start();
    let limiters = [
        Limiter::per_second(50),
        Limiter::per_window(50, Duration::from_secs(1)),
    ];
    let limiters = limiters.map(|limiter| limiter.shared(&redis.store(), "k", 1).unwrap());
    let began = Instant::now();
    for limiter in &limiters {
        drop(limiter.weight(50).acquire().await.unwrap());
    }
    redis.stop();
    for limiter in &limiters {
        eventually(async || limiter.in_use() == 0).await;
        assert!(began.elapsed() >= Duration::from_secs(1));
        assert_eq!(limiter.limit(), 50);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn no_later_permit_is_kept_for_a_caller_that_cannot_come_back_for_it() {
    let redis = Redis::start();
    let limiter = Limiter::per_second(1).burst(20);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    drop(limiter.weight(20).acquire().await.unwrap());
    let promised = || redis.command::<u64>(&["HGET", "nresilience:rate:k", "promised"]);
    for (deadline, is_kept) in [(5, false), (60, true)] {
        let policy = Policy::builder()
            .attempts(1)
            .deadline(Duration::from_secs(deadline))
            .build();
        policy
            .run(work)
            .limit(limiter.weight(20))
            .await
            .unwrap_err();
        assert_eq!(promised() > 0, is_kept);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_waiter_that_is_not_polled_holds_up_nobody() {
    let redis = Redis::start();
    let limiter = Limiter::per_window(1, Duration::from_secs(1)).queue(9);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    assert_eq!(granted(&limiter, 1).await, 1);
    let mut idle = Box::pin(limiter.acquire());
    eventually(async || poll_immediate(&mut idle).await.is_none() && limiter.queued() == 1).await;
    let behind = tokio::time::timeout(PATIENCE, limiter.acquire()).await;
    assert!(behind.unwrap().is_ok() && idle.await.is_ok());
}

#[test]
#[ignore = "needs Redis"]
fn threads_with_no_runtime_share_a_quota_and_wait_for_it() {
    let redis = Redis::start();
    let fleet = [(); 2].map(|()| redis.hourly("k", 3));
    let granted = [0, 1, 0, 1].map(|process| fleet[process].acquire_blocking().is_ok());
    assert_eq!(granted, [true, true, true, false]);

    let (began, period) = (Instant::now(), Duration::from_millis(50));
    let queued = Limiter::per_window(2, period).queue(1);
    let queued = queued.shared(&redis.store(), "queued", 1).unwrap();
    (0..3).for_each(|_| drop(queued.weight(2).acquire_blocking().unwrap()));
    assert!(began.elapsed() >= period * 2);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_blocking_caller_does_not_need_the_runtime_that_it_blocks() {
    let redis = Redis::start();
    let limiter = redis.hourly("k", 3);
    assert_eq!(granted(&limiter, 2).await, 2);
    assert_eq!(
        [(); 2].map(|()| limiter.acquire_blocking().is_ok()),
        [true, false]
    );
    assert_eq!(limiter.limit(), 3);
}
