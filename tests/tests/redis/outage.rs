//! A shared limiter whose store fails.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{future, io};

use nresilience::{Breaker, BreakerState, ErrorKind, EventKind, Limiter, Policy};

use crate::server::{HOUR, Redis, eventually, granted};

/// A policy whose breaker opens at the first failure, with what it heard of limiters.
struct Caller {
    policy: Policy,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Caller {
    fn new(attempt_timeout: Duration) -> Self {
        let heard = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&heard);
        let policy = Policy::http()
            .attempts(1)
            .attempt_timeout(attempt_timeout)
            .breaker(Breaker::new().consecutive_failures(1).break_for(HOUR))
            .build()
            .with_listener(move |event| {
                let limiter = event.limiter().unwrap_or_default();
                log.lock().unwrap().push(match event.kind() {
                    EventKind::LimiterFellBack { .. } => {
                        format!("{limiter} fell back: {}", event.error_text().unwrap())
                    }
                    EventKind::LimiterRejoined { .. } => format!("{limiter} rejoined"),
                    _ => return,
                });
            });
        Self { policy, heard }
    }

    /// How many of `calls` calls, made one after another, got through.
    async fn served(&self, limiter: &Limiter, calls: usize) -> usize {
        let mut served = 0;
        for _ in 0..calls {
            let call = self.policy.run(|| future::ready(io::Result::Ok(())));
            match call.limit(limiter).await {
                Ok(()) => served += 1,
                Err(failure) => {
                    assert_eq!(failure.library_error().unwrap().kind(), ErrorKind::Refused);
                }
            }
        }
        assert_eq!(self.policy.status().breaker(), Some(BreakerState::Closed));
        served
    }

    fn heard(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }

    fn assert_fell_back(&self, cause: &str) {
        let heard = self.heard();
        assert_eq!(heard.len(), 1, "{heard:?}");
        assert!(heard[0].starts_with("quota fell back: "), "{heard:?}");
        assert!(heard[0].contains(cause), "{heard:?}");
    }
}

/// 100 an hour, of which 10 are this process's.
fn quota(redis: &Redis) -> Limiter {
    let store = redis.store().timeout(Duration::from_secs(2));
    let limiter = Limiter::per_window(100, HOUR).name("quota");
    limiter.shared(&store, "k", 10).unwrap()
}

async fn falls_back_and_rejoins(fail: fn(&mut Redis), cause: &str, mend: fn(&mut Redis)) {
    let (mut redis, caller) = (Redis::start(), Caller::new(HOUR));
    let limiter = quota(&redis);
    assert_eq!(caller.served(&limiter, 4).await, 4);
    assert!(caller.heard().is_empty());

    fail(&mut redis);
    assert_eq!(
        caller.served(&limiter, 20).await,
        6,
        "the rest of its share"
    );
    assert_eq!((limiter.limit(), limiter.in_use()), (10, 10));
    caller.assert_fell_back(cause);

    // A probe that fails changes nothing.
    for _ in 0..3 {
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert_eq!(caller.served(&limiter, 1).await, 0);
    }
    assert!(caller.heard().is_empty());

    mend(&mut redis);
    eventually(async || caller.served(&limiter, 1).await == 1).await;
    assert_eq!(caller.served(&limiter, 50).await, 50);
    assert_eq!(caller.heard(), ["quota rejoined"]);
    assert_eq!(limiter.limit(), 100);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_stopped_store() {
    falls_back_and_rejoins(Redis::stop, "refused", Redis::start_again).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_frozen_store() {
    falls_back_and_rejoins(Redis::freeze, "no answer within 2s", Redis::thaw).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_store_that_answers_but_cannot_write() {
    falls_back_and_rejoins(
        |redis| redis.command(&["CONFIG", "SET", "maxmemory", "1"]),
        "OOM",
        |redis| redis.command(&["CONFIG", "SET", "maxmemory", "0"]),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_program_starts_while_the_store_is_down() {
    let (mut redis, caller) = (Redis::start(), Caller::new(HOUR));
    redis.stop();
    let limiter = quota(&redis);
    assert_eq!(caller.served(&limiter, 20).await, 10);
    caller.assert_fell_back("refused");

    let heavy = limiter.weight(11).acquire().await.unwrap_err();
    assert_eq!(
        heavy.kind(),
        ErrorKind::Refused,
        "only the store can grant it"
    );
    redis.start_again();
    eventually(async || limiter.weight(11).acquire().await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_local_burst_is_in_proportion() {
    let mut redis = Redis::start();
    redis.stop();
    for (burst, local_burst) in [(200, 50), (20, 5), (1, 1)] {
        let limiter = Limiter::per_second(200).burst(burst);
        let limiter = limiter.shared(&redis.store(), "k", 50).unwrap();
        assert_eq!(granted(&limiter, 1).await, 1);
        assert_eq!(limiter.limit(), local_burst);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn callers_less_patient_than_the_store_timeout_still_fall_back() {
    let (mut redis, caller) = (Redis::start(), Caller::new(Duration::from_millis(20)));
    let limiter = quota(&redis);
    redis.freeze();
    eventually(async || caller.served(&limiter, 1).await == 1).await;
    caller.assert_fell_back("no answer");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_connection_or_script_lost_while_idle_is_no_outage() {
    let (redis, caller) = (Redis::start(), Caller::new(HOUR));
    let limiter = redis.hourly("k", 3);
    assert_eq!(caller.served(&limiter, 1).await, 1);
    redis.command::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
    assert_eq!(caller.served(&limiter, 1).await, 1);
    redis.command::<()>(&["SCRIPT", "FLUSH"]);
    assert_eq!(caller.served(&limiter, 5).await, 1);
    assert!(caller.heard().is_empty());
}

#[test]
#[ignore = "needs Redis"]
fn a_limiter_outlives_the_runtime_that_connected() {
    let redis = Redis::start();
    let limiter = redis.hourly("k", 3);
    let on_a_new_runtime = |_| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(granted(&limiter, 1))
    };
    assert_eq!([(); 4].map(on_a_new_runtime), [1, 1, 1, 0]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn one_broken_key_leaves_the_other_limiters_shared() {
    let (redis, caller) = (Redis::start(), Caller::new(HOUR));
    redis.command::<()>(&["SET", "nresilience:window:broken", "text"]);
    let store = redis.store();
    let [broken, sound] = ["broken", "sound"].map(|key| {
        let limiter = Limiter::per_window(5, HOUR).name("quota");
        limiter.shared(&store, key, 2).unwrap()
    });
    assert_eq!(caller.served(&broken, 9).await, 2);
    caller.assert_fell_back("WRONGTYPE");
    assert_eq!(caller.served(&sound, 9).await, 5);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_queued_caller_is_served_when_the_store_returns() {
    let mut redis = Redis::start();
    redis.stop();
    let limiter = Limiter::per_window(100, HOUR).queue(1);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    assert_eq!(granted(&limiter, 1).await, 1);
    let mend = async {
        eventually(async || limiter.queued() == 1).await;
        redis.start_again();
    };
    assert_eq!(tokio::join!(granted(&limiter, 1), mend).0, 1);
}

#[cfg(feature = "operate")]
#[tokio::test]
#[ignore = "needs Redis"]
async fn a_fallback_is_counted_under_the_limiters_name() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let (mut redis, caller) = (Redis::start(), Caller::new(HOUR));
    let limiter = quota(&redis).with_name(format!("tenant-{}", 7));
    redis.stop();
    assert_eq!(caller.served(&limiter, 3).await, 3);
    let text = recorder.handle().render();
    let samples = text
        .lines()
        .filter(|line| line.starts_with("nresilience_limiter_fallbacks_total"));
    assert_eq!(
        samples.collect::<Vec<_>>(),
        [r#"nresilience_limiter_fallbacks_total{policy="http",limiter="tenant-7"} 1"#]
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_backlog_in_this_process_is_no_outage() {
    let redis = Redis::start();
    assert_eq!(granted(&redis.hourly("k", 100), 100).await, 100);
    let store = redis.store().timeout(Duration::from_millis(300));
    let limiter = Arc::new(
        Limiter::per_window(100, HOUR)
            .shared(&store, "k", 50)
            .unwrap(),
    );
    let burst: tokio::task::JoinSet<_> = (0..20_000)
        .map(|_| limiter.clone().acquire_owned())
        .collect();
    // The callers start, and then their runtime stalls for longer than the timeout.
    tokio::task::yield_now().await;
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(burst.join_all().await.iter().flatten().count(), 0);
    assert_eq!(limiter.limit(), 100);
}
