//! The time that a policy adds to a successful call, beside its peers, and how
//! that scales to two threads. With `--chart PATH` it also draws the times.

mod chart;
mod stacks;

use std::error::Error;
use std::sync::{Arc, Barrier};

use layered::Service as _;
use nresilience::Policy;
use nresilience_benches::{Subject, medians, runtime, time};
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
    let timeout = best_of(&["one tokio timeout"]);
    println!("\nAdded to {title}, which takes {bare:.0} ns alone:");
    for (name, time) in &added {
        println!(
            "{name:<20}{time:>6.0} ns  {:>5.2} of one timeout  {:>5.2} of the best peer  {:>5.2} of the best with a breaker or budget",
            time / timeout,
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

/// The calls that two threads make in a given time, over those that one makes.
///
/// Each thread is compared with itself running alone, since at any moment one core
/// of a virtual machine may be a third slower than the other.
fn speedup<Fut: Future<Output = f64>>(batch: impl Fn(usize, u32) -> Fut + Sync) -> f64 {
    const EACH: u32 = 200_000;
    let barrier = Barrier::new(2);
    let run = |thread| {
        let runtime = runtime();
        // Untimed, while the kernel moves the new threads to a core each.
        runtime.block_on(batch(thread, EACH / 2));
        let turn = |runs: bool| {
            barrier.wait();
            runs.then(|| runtime.block_on(batch(thread, EACH)))
        };
        let (first, second, together) = (turn(thread == 0), turn(thread == 1), turn(true));
        first.or(second).expect("a turn alone") / together.expect("a turn together")
    };
    std::thread::scope(|scope| {
        let workers = [0, 1].map(|thread| scope.spawn(move || run(thread)));
        let shares = workers.map(|worker| worker.join().expect("a worker"));
        shares.iter().sum()
    })
}

fn two_threads() {
    static APART: [Policy; 2] = [const { Policy::http().build() }; 2];
    let tower = stacks::tower();
    let shared = |_, count| time(count, || stacks::annotated(false));
    let apart =
        |thread: usize, count| time(count, move || APART[thread].run(|| stacks::work(false)));
    let budget = |_, count| stacks::time_service(tower.clone(), false, count);
    println!("\nCalls by two threads, over calls by one:");
    for (name, ratio) in medians(vec![
        ("one policy", Box::new(|| speedup(shared))),
        ("a policy each", Box::new(|| speedup(apart))),
        ("one tower budget", Box::new(|| speedup(budget))),
    ]) {
        println!("{name:<20}{ratio:>6.2}");
    }
}
