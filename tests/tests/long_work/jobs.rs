//! Whole jobs, with no tuning beyond the name of a preset. `--no-capture` shows the figures.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use nresilience::testing::Sandbox;
use nresilience::{BreakerState, Failure, Policy, Verdict, resilient};
use nresilience_tests::{Said, ms, secs, timed};
use tokio::time::{Instant, sleep, sleep_until, timeout};

const DOWN: Said = Said(0, Verdict::TRANSIENT);

/// Runs `job` once for each seed, on a paused clock and with state of its own.
fn for_seeds<T>(seeds: u64, job: impl AsyncFn(u64) -> T) -> Vec<T> {
    let run = |seed| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async { (Sandbox::start().seed(seed), job(seed).await).1 })
    };
    (0..seeds).map(run).collect()
}

/// Takes 100 ms and fails a fifth of its requests, and all of them in an outage that
/// begins after 2 s.
struct Flaky {
    random: RefCell<fastrand::Rng>,
    outage: std::ops::Range<Instant>,
    requests: Cell<u32>,
}

impl Flaky {
    fn new(seed: u64, outage: Duration) -> Self {
        let begins = Instant::now() + secs(2);
        Self {
            random: fastrand::Rng::with_seed(seed).into(),
            outage: begins..begins + outage,
            requests: 0.into(),
        }
    }

    async fn request(&self) -> Result<(), Said> {
        self.requests.set(self.requests.get() + 1);
        sleep(ms(100)).await;
        let fails = self.outage.contains(&Instant::now()) || self.random.borrow_mut().f64() < 0.2;
        if fails { Err(DOWN) } else { Ok(()) }
    }
}

#[resilient(policy = "batch")]
async fn copy_item(store: &Flaky) -> Result<(), Failure<Said>> {
    Ok(store.request().await?)
}

/// How many of `items` are lost, `width` at a time.
async fn backfill(store: &Flaky, items: usize, width: usize) -> usize {
    let results = stream::iter(0..items)
        .map(|_| copy_item(store))
        .buffer_unordered(width);
    results
        .filter(|result| std::future::ready(result.is_err()))
        .count()
        .await
}

#[test]
fn a_backfill_loses_nothing_in_a_ten_minute_outage() {
    let runs = for_seeds(3, async |seed| {
        let store = Flaky::new(seed, secs(600));
        let (lost, took) = timed(backfill(&store, 5000, 64)).await;
        (
            lost,
            f64::from(store.requests.get()) / 5000.0,
            took.as_secs(),
        )
    });
    println!("lost, requests for an item, seconds: {runs:?}");
    // The last items have failed in the outage, so each further failure delays them by up to 30 s.
    assert!(
        runs.iter()
            .all(|&(lost, each, took)| lost == 0 && each <= 1.6 && took < 720)
    );
}

#[test]
fn the_outage_that_a_batch_outlasts_grows_with_its_width() {
    for (width, least) in [(1, 120), (8, 180), (64, 1800)] {
        let mut first_losses = for_seeds(2, async |seed| {
            let store = Flaky::new(seed, secs(86_400));
            let results = stream::repeat(())
                .map(|()| copy_item(&store))
                .buffer_unordered(width);
            let mut losses = results.filter(|result| std::future::ready(result.is_err()));
            timed(losses.next()).await.1.as_secs() - 2
        });
        first_losses.sort();
        println!("{width} at a time: the first is lost after {first_losses:?} s");
        assert!(first_losses[0] >= least);
    }
}

#[test]
fn consumers_outlast_their_broker_and_reconnect_promptly_every_time() {
    const HOUR: u64 = 3600;

    /// It goes away for 10 s at each full hour but the first.
    struct Broker {
        began: Instant,
        /// For each hour, how long after its return each consumer was back.
        reconnects: RefCell<Vec<Vec<Duration>>>,
    }

    impl Broker {
        #[resilient(policy = "http")]
        async fn connect(&self) -> Result<Instant, Failure<Said>> {
            sleep(ms(5)).await;
            let hour = self.began.elapsed().as_secs() / HOUR;
            if hour > 0 {
                let late = self.began.elapsed().checked_sub(secs(hour * HOUR + 10));
                self.reconnects.borrow_mut()[hour as usize - 1].push(late.ok_or(DOWN)?);
            }
            Ok(self.began + secs((hour + 1) * HOUR))
        }

        #[resilient(policy = "forever")]
        async fn consume(&self) -> Result<(), Failure<Said>> {
            sleep_until(self.connect().await?).await;
            Err(DOWN)?
        }
    }

    for hours in for_seeds(1, async |_| {
        let (began, reconnects) = (Instant::now(), vec![vec![]; 100].into());
        let broker = Broker { began, reconnects };
        let mut exits: stream::FuturesUnordered<_> = (0..64).map(|_| broker.consume()).collect();
        assert!(timeout(secs(101 * HOUR - 1), exits.next()).await.is_err());
        broker.reconnects.take()
    }) {
        assert!(hours.iter().all(|hour| hour.len() == 64));
        let mean = |hours: &[Vec<Duration>]| hours.concat().iter().sum::<Duration>() / 640;
        let (early, late, worst) = (
            mean(&hours[..10]),
            mean(&hours[90..]),
            hours.concat().into_iter().max(),
        );
        println!(
            "mean in the first ten hours {early:?}, in the last ten {late:?}; worst {worst:?}"
        );
        assert!(early.max(late) < secs(2) && worst < Some(secs(15)));
    }
}

/// 500 calls a second for `seconds` to three replicas. The first fails after `fails_after`.
/// Gives the calls that were lost before and after its breaker opened, and those made after.
async fn three_replicas(fails_after: Duration, seconds: u64) -> [usize; 3] {
    static REPLICAS: Policy = Policy::http().build();
    let ask = async move |replica| match replica {
        "first" => (sleep(fails_after).await, Err(DOWN)).1,
        _ => (sleep(ms(10)).await, Ok(())).1,
    };
    let has_opened = Cell::new(false);
    let call = async |index| {
        sleep(ms(2 * index)).await;
        let state = REPLICAS
            .status_of("first")
            .and_then(|status| status.breaker());
        has_opened.set(has_opened.get() || state == Some(BreakerState::Open));
        let is_after = has_opened.get();
        let call = REPLICAS.failover(["first", "second", "third"], |replica| ask(replica));
        (is_after, call.await.is_err())
    };
    let calls = join_all((0..500 * seconds).map(call)).await;
    let count = |wanted| calls.iter().filter(|call| **call == wanted).count();
    let lost_after = count((true, true));
    [
        count((false, true)),
        lost_after,
        lost_after + count((true, false)),
    ]
}

#[test]
fn three_replicas_lose_nothing_when_the_first_is_down() {
    for (how, fails_after) in [
        ("refuses", ms(1)),
        ("is slow to fail", secs(2)),
        ("hangs", secs(9999)),
    ] {
        let runs = for_seeds(1, async |_| three_replicas(fails_after, 16).await);
        println!("the first {how}: lost before, lost after, calls after: {runs:?}");
        assert!(runs.iter().all(|run| run[..2] == [0, 0] && run[2] > 2000));
    }
}
