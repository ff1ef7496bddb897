//! The time that a policy adds to a successful call, beside its peers, and how
//! that scales to two threads. With `--chart PATH` it also draws the times.

mod chart;
mod stacks;

use std::error::Error;
use std::sync::{Arc, Barrier};
use std::time::Instant;

use layered::Service as _;
use nresilience::Policy;
use nresilience_benches::{Subject, median, medians, rounds, runtime, time};
use tokio::runtime::Runtime;

const CALLS: u32 = 10_000;
/// Each has a deadline, retries and an attempt timeout. The first three also have a
/// breaker or a budget, as nresilience has.
const PEERS: [&str; 5] = [
    "tower",
    "backon",
    "seatbelt",
    "seatbelt, no breaker",
    "tower-resilience",
];

fn main() -> Result<(), Box<dyn Error>> {
    let ready = added_time("a ready future", false);
    let suspending = added_time("a future that suspends once", true);
    failing();
    two_threads();
    match std::env::args()
        .skip_while(|argument| argument != "--chart")
        .nth(1)
    {
        Some(path) => chart::draw(
            &path,
            [("Ready at once", &ready), ("Suspends once", &suspending)],
        ),
        None => Ok(()),
    }
}

/// Times each batch as a task, where real calls run.
fn subject<'a, Fut>(
    runtime: &'a Runtime,
    name: &'static str,
    batch: impl Fn() -> Fut + 'a,
) -> Subject<'a>
where
    Fut: Future<Output = f64> + Send + 'static,
{
    (
        name,
        Box::new(move || runtime.block_on(runtime.spawn(batch())).expect("a batch")),
    )
}

fn added_time(title: &str, suspends: bool) -> Vec<(&'static str, f64)> {
    let runtime = &runtime();
    let (tower, tower_resilience) = (stacks::tower(), stacks::tower_resilience());
    let breaker = recloser::AsyncRecloser::from(recloser::Recloser::default());
    let seatbelt = Arc::new(runtime.block_on(async { stacks::seatbelt() }));
    let breakerless = Arc::new(runtime.block_on(async { stacks::seatbelt_without_breaker() }));
    let times = medians(vec![
        subject(runtime, "nothing", || {
            time(CALLS, move || stacks::work(suspends))
        }),
        subject(runtime, "nresilience", || {
            time(CALLS, move || stacks::annotated(suspends))
        }),
        subject(runtime, "  with admit", || {
            time(CALLS, move || stacks::admitted(suspends))
        }),
        subject(runtime, "  with key", || {
            time(CALLS, move || stacks::keyed(suspends))
        }),
        subject(runtime, "one tokio timeout", || {
            time(CALLS, move || stacks::one_timeout(suspends))
        }),
        subject(runtime, PEERS[0], || {
            stacks::time_service(tower.clone(), suspends, CALLS)
        }),
        subject(runtime, PEERS[1], || {
            let breaker = breaker.clone();
            async move { time(CALLS, || stacks::backon(&breaker, suspends)).await }
        }),
        subject(runtime, PEERS[2], || {
            let service = seatbelt.clone();
            async move { time(CALLS, || service.execute(suspends)).await }
        }),
        subject(runtime, PEERS[3], || {
            let service = breakerless.clone();
            async move { time(CALLS, || service.execute(suspends)).await }
        }),
        subject(runtime, PEERS[4], || {
            stacks::time_service(tower_resilience.clone(), suspends, CALLS)
        }),
    ]);
    let bare = times[0].1;
    let added: Vec<_> = times[1..]
        .iter()
        .map(|&(name, time)| (name, time - bare))
        .collect();
    let best_of = |peers: &[&str]| {
        let peers = added.iter().filter(|(name, _)| peers.contains(name));
        peers.map(|&(_, time)| time).fold(f64::INFINITY, f64::min)
    };
    let (best, best_guarded) = (best_of(&PEERS), best_of(&PEERS[..3]));
    println!("\nAdded to {title}, which takes {bare:.0} ns alone:");
    for (name, time) in &added {
        println!(
            "{name:<20}{time:>6.0} ns  {:>5.2} of the best peer  {:>5.2} of the best with a breaker or budget",
            time / best,
            time / best_guarded
        );
    }
    added
}

fn failing() {
    let runtime = &runtime();
    let times = medians(vec![
        subject(runtime, "succeeds", || {
            time(CALLS, || stacks::annotated(false))
        }),
        subject(runtime, "fails for good", || {
            time(CALLS, stacks::fails_for_good)
        }),
        subject(runtime, "retries once", || time(CALLS, stacks::fails_once)),
    ]);
    println!("\nA call to a ready future that:");
    for (name, time) in &times {
        println!(
            "{name:<20}{time:>6.0} ns  {:>5.1} times a success",
            time / times[0].1
        );
    }
}

/// The nanoseconds for each call when `threads` threads each make a batch.
fn on_threads<Fut: Future>(threads: usize, batch: impl Fn(usize, u32) -> Fut + Sync) -> f64 {
    const EACH: u32 = 200_000;
    let barrier = Barrier::new(threads);
    let run = |thread| {
        let runtime = runtime();
        // Untimed, while the kernel moves the new threads to a core each.
        runtime.block_on(batch(thread, EACH / 2));
        barrier.wait();
        let began = Instant::now();
        runtime.block_on(batch(thread, EACH));
        began.elapsed()
    };
    let slowest = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|thread| scope.spawn(move || run(thread)))
            .collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("a worker"))
            .max()
    });
    slowest.unwrap_or_default().as_secs_f64() * 1e9 / f64::from(EACH) / threads as f64
}

fn two_threads() {
    static APART: [Policy; 2] = [const { Policy::http().build() }; 2];
    let tower = stacks::tower();
    let shared = |_, count| time(count, || stacks::annotated(false));
    let apart =
        |thread: usize, count| time(count, move || APART[thread].run(|| stacks::work(false)));
    let budget = |_, count| stacks::time_service(tower.clone(), false, count);
    let mut subjects: Vec<Subject<'_>> = Vec::new();
    for threads in [1, 2] {
        subjects.push(("one policy", Box::new(move || on_threads(threads, shared))));
        subjects.push((
            "a policy each",
            Box::new(move || on_threads(threads, apart)),
        ));
        subjects.push((
            "one tower budget",
            Box::new(move || on_threads(threads, budget)),
        ));
    }
    let times = rounds(subjects);
    let (one, two) = times.split_at(times.len() / 2);
    println!("\nCalls by two threads, over calls by one:");
    for ((name, one), (_, two)) in one.iter().zip(two) {
        // Round by round, since a shared machine has slow spells.
        let ratios = one.iter().zip(two).map(|(one, two)| one / two);
        println!("{name:<20}{:>6.2}", median(ratios.collect()));
    }
}
