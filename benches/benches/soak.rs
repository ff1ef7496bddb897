//! Ten million calls on two threads, with faults, drops, panics and reloads. It fails
//! unless memory stays flat, every call is accounted for and the breakers close again.
//! It reads the resident size from `/proc`, so it needs Linux.

use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use nresilience::health::PolicyHealth;
use nresilience::{
    Backoff, Breaker, BreakerState, Budget, Ceiling, Event, EventKind, Hedge, Limiter, Policy,
    PolicyBuilder, config, health, resilient,
};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

const CALLS: u64 = 10_000_000;
const CALLERS: u64 = 2_000;
/// How far memory may rise after the first fifth: a quarter of a byte for each call.
const SLACK_KB: u64 = 2_048;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const fn base(name: &'static str) -> PolicyBuilder {
    let breaker = Breaker::new().consecutive_failures(20).probes(2);
    Policy::builder()
        .name(name)
        .deadline(ms(500))
        .attempt_timeout(ms(100))
        .backoff(Backoff::new().transient_base(ms(1)).throttled_base(ms(1)))
        .budget(Budget::new().burst(200))
        .breaker(breaker.break_for(ms(2)).max_break(ms(20)))
        .on_event(count)
}

static PLAIN: Policy = base("plain").build();
static KEYED: Policy = base("keyed").max_keys(64).build();
static RACED: Policy = base("raced")
    .hedge(Hedge::new().min_delay(ms(1)))
    .ceiling(Ceiling::new().floor(ms(5)))
    .build();
static SLOTS: Limiter = Limiter::concurrency(64).queue(64);
static RATE: Limiter = Limiter::per_second(100_000);

const RELOADS: [&str; 5] = [
    "[policy.plain]\nattempts = 5\n[policy.keyed]\nmax_keys = 16",
    "[policy.plain]\nbreaker = false\n[policy.raced]\nhedge = false",
    "[policy.plain]\nhedge = true\n[policy.keyed]\nbudget = false\nbreaker = false",
    "[policy.raced]\nbreaker = { probes = 1, failure_ratio = 0.5, window = '1s' }",
    "",
];

static FAULTY: AtomicBool = AtomicBool::new(true);
static OUTAGE: AtomicBool = AtomicBool::new(false);

static BEGUN: AtomicU64 = AtomicU64::new(0);
static NESTED: AtomicU64 = AtomicU64::new(0);
static PANICKED: AtomicU64 = AtomicU64::new(0);
static FINISHED: AtomicU64 = AtomicU64::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);
static RETRIES: AtomicU64 = AtomicU64::new(0);
static HEDGES: AtomicU64 = AtomicU64::new(0);
static OPENINGS: AtomicU64 = AtomicU64::new(0);

fn count(event: &Event<'_>) {
    let counter = match event.kind() {
        EventKind::Finished { .. } => &FINISHED,
        EventKind::Dropped { .. } => &DROPPED,
        EventKind::Retrying { .. } => &RETRIES,
        EventKind::HedgeStarted { .. } => &HEDGES,
        EventKind::BreakerOpened { .. } => &OPENINGS,
        _ => return,
    };
    counter.fetch_add(1, Relaxed);
}

struct Planned;

/// Its value and its errors are on the heap, so that losing one shows.
async fn dependency() -> io::Result<Box<u64>> {
    let fail = |kind| Err(io::Error::new(kind, "planned"));
    if FAULTY.load(Relaxed) {
        match fastrand::u32(..1000) {
            0 => resume_unwind(Box::new(Planned)),
            1 => pending().await,
            2..10 => sleep(ms(3)).await,
            10..20 => return fail(ErrorKind::InvalidInput),
            20..70 => return fail(ErrorKind::ConnectionReset),
            70..170 => yield_now().await,
            _ => {}
        }
    }
    match OUTAGE.load(Relaxed) {
        true => fail(ErrorKind::ConnectionRefused),
        false => Ok(Box::new(0)),
    }
}

#[resilient(policy = KEYED, key = key)]
async fn keyed(key: u64) -> io::Result<Box<u64>> {
    dependency().await
}

#[resilient(policy = PLAIN)]
async fn nested() -> io::Result<Box<u64>> {
    NESTED.fetch_add(1, Relaxed);
    keyed(0).await
}

async fn any_call() -> bool {
    match fastrand::u8(..8) {
        0 => keyed(fastrand::u64(..4)).await.is_ok(),
        1 => keyed(fastrand::u64(..)).await.is_ok(),
        2 => nested().await.is_ok(),
        3 => RACED.run(dependency).await.is_ok(),
        4 => RACED.run(dependency).limit([&SLOTS, &RATE]).await.is_ok(),
        _ => PLAIN.run(dependency).await.is_ok(),
    }
}

/// Drops one call in ten, if it has not ended after a few polls.
async fn caller() {
    let next = |begun| (begun < CALLS).then_some(begun + 1);
    while BEGUN.fetch_update(Relaxed, Relaxed, next).is_ok() {
        let mut polls = if fastrand::u8(..10) == 0 {
            fastrand::u32(1..4)
        } else {
            u32::MAX
        };
        let mut call = pin!(any_call());
        poll_fn(|cx| {
            polls -= 1;
            match catch_unwind(AssertUnwindSafe(|| call.as_mut().poll(cx))) {
                Ok(Poll::Pending) if polls > 0 => return Poll::Pending,
                Ok(_) => {}
                Err(panic) if panic.is::<Planned>() => _ = PANICKED.fetch_add(1, Relaxed),
                Err(panic) => resume_unwind(panic),
            }
            Poll::Ready(())
        })
        .await;
    }
}

fn resident_kb() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok())
        .unwrap()
}

/// Reloads, and begins and ends outages. Gives the memory after each tenth of the calls.
async fn operate() -> Vec<u64> {
    let (mut memory, mut reloads, mut progress) = (Vec::new(), 0, (0, Instant::now()));
    while memory.len() < 10 {
        sleep(ms(10)).await;
        reloads += 1;
        config::apply_toml(RELOADS[reloads / 3 % RELOADS.len()]).unwrap();
        OUTAGE.store(reloads % 31 < 2, Relaxed);
        let begun = BEGUN.load(Relaxed);
        if begun > progress.0 {
            progress = (begun, Instant::now());
        }
        assert!(progress.1.elapsed() < ms(30_000), "the callers are stuck");
        while (memory.len() as u64 + 1) * (CALLS / 10) <= begun {
            memory.push(resident_kb());
            println!(
                "{begun:>10} calls {reloads:>6} reloads {:>7} KB",
                resident_kb()
            );
        }
    }
    memory
}

fn is_closed(policy: &PolicyHealth) -> bool {
    policy.breaker == Some(BreakerState::Closed)
        && policy.keys.as_ref().is_none_or(|keys| keys.not_closed == 0)
}

/// Makes calls until every policy is as `wanted`. It gives up long before the minute
/// after which a breaker would forget a probe that never ended.
async fn call_until(wanted: fn(&PolicyHealth) -> bool) -> Duration {
    let began = Instant::now();
    while !health::report().policies.iter().all(wanted) {
        assert!(began.elapsed() < ms(10_000), "{:#?}", health::report());
        let calls: JoinSet<bool> = (0..100).map(|_| any_call()).collect();
        calls.join_all().await;
        // Other calls use this state only when they find the table of keys full.
        drop(KEYED.run(dependency).await);
    }
    began.elapsed()
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    [&PLAIN, &KEYED, &RACED]
        .into_iter()
        .for_each(health::register);
    let began = Instant::now();
    let callers: JoinSet<()> = (0..CALLERS).map(|_| caller()).collect();
    let memory = operate().await;
    timeout(ms(30_000), callers.join_all())
        .await
        .expect("a call hangs");

    println!("{:.0?} in all", began.elapsed());
    for (name, counter) in [
        ("nested calls", &NESTED),
        ("finished", &FINISHED),
        ("dropped or panicked", &DROPPED),
        ("panicked", &PANICKED),
        ("retries", &RETRIES),
        ("hedges", &HEDGES),
        ("breaker openings", &OPENINGS),
    ] {
        println!("{:>10} {name}", counter.load(Relaxed));
        assert!(counter.load(Relaxed) > 0, "the soak is too gentle");
    }
    let ended = FINISHED.load(Relaxed) + DROPPED.load(Relaxed);
    assert_eq!(ended, CALLS + NESTED.load(Relaxed), "terminal events");
    assert_eq!(
        (SLOTS.in_use(), SLOTS.queued()),
        (0, 0),
        "permits and places"
    );
    let growth = memory[1..].iter().max().unwrap() - memory[1];
    assert!(growth <= SLACK_KB, "memory grew by {growth} KB");

    FAULTY.store(false, Relaxed);
    config::apply_toml("").unwrap();
    OUTAGE.store(true, Relaxed);
    call_until(|policy| !is_closed(policy)).await;
    OUTAGE.store(false, Relaxed);
    let took = call_until(is_closed).await;
    println!("every breaker closed within {took:.0?} of the end of a last outage");
}
