//! Finding a server's rate from its throttles.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nresilience::{Limiter, Policy, Verdict};
use nresilience_tests::{Counting, Said, Throttling, exact, ms, secs, timed};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::limiter::granted;

/// Workers that call one server, each again as soon as it is answered.
struct Load {
    server: Throttling,
    limiter: Limiter,
    policy: Policy,
    throttle: Verdict,
}

impl Load {
    fn new(counting: Counting, limit: u32, has_pushback: bool, seed: u64) -> Arc<Self> {
        // The jitter of the backoff.
        fastrand::seed(seed);
        let phase = ms(fastrand::Rng::with_seed(seed).u64(0..1000));
        Arc::new(Self {
            server: Throttling::new(counting, limit, phase),
            limiter: Limiter::adaptive_rate(),
            policy: Policy::batch().build(),
            throttle: Verdict::throttled().after_any(has_pushback.then_some(secs(1))),
        })
    }

    async fn request(&self, latency: Duration) -> Result<(), Said> {
        sleep(latency / 2).await;
        let accepted = self.server.accepts();
        sleep(latency / 2).await;
        accepted.then_some(()).ok_or(Said(0, self.throttle))
    }

    /// The workers stop when the set is dropped. Unchecked, each would make 20 requests a second.
    fn start(self: &Arc<Self>, workers: u32, seed: u64) -> JoinSet<()> {
        let work = |worker| {
            let mut random = fastrand::Rng::with_seed(seed << 32 | u64::from(worker));
            let load = self.clone();
            async move {
                loop {
                    let latency = ms(2 * random.u64(10..=40));
                    let call = load.policy.run(|| load.request(latency));
                    call.limit(&load.limiter).await.unwrap();
                }
            }
        };
        (0..workers).map(work).collect()
    }

    /// The share of `limit` that is used in the next `seconds`, and the share of throttles.
    async fn measure(&self, limit: u32, seconds: u32) -> (f64, f64) {
        self.server.take_counts();
        sleep(secs(seconds.into())).await;
        let (accepted, throttled) = self.server.take_counts();
        (
            f64::from(accepted) / f64::from(limit * seconds),
            f64::from(throttled) / f64::from(accepted + throttled),
        )
    }
}

/// For a minute from a cold start. `ADAPTIVE_SEEDS` runs that many seeds at every limit.
#[tokio::test(start_paused = true)]
async fn a_steady_load_uses_most_of_the_limit_and_is_seldom_throttled() {
    let all = std::env::var("ADAPTIVE_SEEDS")
        .ok()
        .map(|seeds| seeds.parse().unwrap());
    for (limit, seeds) in [(5, 3), (20, 2), (100, 1), (1000, 0), (5000, 0)] {
        let seeds = all.unwrap_or(seeds);
        let (mut least_used, mut most_throttled) = (f64::MAX, 0.0_f64);
        for seed in 0..seeds {
            for (counting, has_pushback) in Counting::ALL
                .into_iter()
                .flat_map(|it| [(it, false), (it, true)])
            {
                let load = Load::new(counting, limit, has_pushback, seed);
                let _workers = load.start(8 + limit / 5, seed);
                let (used, throttled) = load.measure(limit, 60).await;
                assert!(
                    used >= 0.8 && throttled < 0.1,
                    "{limit} {counting:?} {has_pushback} seed {seed}: {used:.3} used, {throttled:.3} throttled"
                );
                (least_used, most_throttled) =
                    (least_used.min(used), most_throttled.max(throttled));
            }
        }
        if seeds > 0 {
            println!("{limit} a second: {least_used:.3} used, {most_throttled:.3} throttled");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_limit_that_rises_and_falls() {
    for counting in Counting::ALL {
        let load = Load::new(counting, 20, false, 1);
        let _workers = load.start(50, 1);
        for limit in [20, 200, 10, 0, 50] {
            load.server.set_limit(limit);
            sleep(secs(if limit == 0 { 5 } else { 40 })).await;
            if limit > 0 {
                let (used, throttled) = load.measure(limit, 30).await;
                assert!(
                    used >= 0.8 && throttled < 0.1,
                    "{counting:?} at {limit}: {used} and {throttled}"
                );
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_calls_at_once_all_finish() {
    for (counting, has_pushback) in Counting::ALL
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        for adapts in [false, true] {
            let load = Load::new(counting, 100, has_pushback, 2);
            let call = |_| {
                let load = load.clone();
                async move {
                    let call = load.policy.run(|| load.request(ms(20)));
                    match adapts {
                        true => call.limit(&load.limiter).await,
                        false => call.await,
                    }
                }
            };
            let (results, took) =
                timed((0..1000).map(call).collect::<JoinSet<_>>().join_all()).await;
            let (accepted, throttled) = load.server.take_counts();
            println!(
                "{counting:?}, pushback {has_pushback}, adapts {adapts}: {took:?}, {throttled} throttles"
            );
            assert!(results.iter().all(Result::is_ok) && accepted == 1000);
            assert!(!adapts || (took < secs(16) && throttled < 1100));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn throttles_that_arrive_together_set_the_rate_to_what_was_accepted() {
    let limiter = Limiter::adaptive_rate();
    let permits = join_all((0..1100).map(|_| limiter.acquire())).await;
    assert_eq!(
        (limiter.limit(), limiter.status().per_second()),
        (u32::MAX, None)
    );
    sleep(ms(10)).await;
    // The throttles come first, and the successes take long.
    let mut permits = permits.into_iter().map(Result::unwrap);
    (permits.by_ref().take(1000)).for_each(|permit| permit.finish(Verdict::throttled()));
    assert_eq!(limiter.limit(), 95);
    sleep(secs(20)).await;
    drop(permits);
    assert_eq!((limiter.limit(), granted(&limiter, 50).await), (95, 2));
}

#[tokio::test(start_paused = true)]
async fn only_a_throttle_of_its_own_key_slows_it() {
    let (policy, limiter) = (
        exact().attempts(1).build(),
        Limiter::adaptive_rate().per_key(),
    );
    for (key, verdict, is_slowed) in [
        (0, Verdict::refused().after(secs(1)), false),
        (1, Verdict::throttled(), true),
        (2, Verdict::TRANSIENT, false),
        (3, Verdict::PERMANENT, false),
    ] {
        let call = policy.run(|| async { Err::<(), _>(Said(0, verdict)) });
        assert!(call.key(key).limit(&limiter).await.is_err());
        assert_eq!(limiter.status_of(key).per_second().is_some(), is_slowed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_that_is_not_reached_does_not_rise() {
    let limiter = Limiter::adaptive_rate();
    let mut permits = join_all((0..101).map(|_| limiter.acquire())).await;
    permits.pop().unwrap().unwrap().finish(Verdict::throttled());
    for _ in 0..600 {
        sleep(ms(100)).await;
        assert!(limiter.acquire().await.is_ok());
    }
    assert_eq!(limiter.limit(), 95);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_throttles_everything_is_still_asked_every_ten_seconds() {
    let limiter = Limiter::adaptive_rate().queue(1).per_key();
    for weight in [1, 5000] {
        let limiter = || limiter.weight(weight).key(weight);
        let mut waits = Vec::new();
        for _ in 0..30 {
            let (permit, waited) = timed(limiter().acquire()).await;
            permit
                .unwrap()
                .finish(Verdict::throttled().not_carried_out());
            waits.push(waited.as_secs_f64().round());
        }
        assert_eq!(waits[20..], [10.0; 10], "{waits:?}");
    }
}
