//! The time and memory of each call when very many are in flight at once.

use std::io;
use std::time::{Duration, Instant};

use nresilience::resilient;
use nresilience_benches::{runtime, suspend};
use tokio::time::timeout;

async fn bare() -> io::Result<()> {
    suspend().await;
    Ok(())
}

#[resilient(policy = "http")]
async fn annotated() -> io::Result<()> {
    bare().await
}

async fn one_timeout() -> io::Result<()> {
    timeout(Duration::from_secs(10), bare()).await?
}

/// The nanoseconds and bytes for each of `calls` tasks. The scheduler starts all
/// of them before it resumes any.
fn each<Fut>(calls: u32, call: fn() -> Fut) -> (f64, u64)
where
    Fut: Future<Output = io::Result<()>> + Send + 'static,
{
    let (runtime, began) = (runtime(), Instant::now());
    let memory = allocation_counter::measure(|| {
        runtime.block_on(async {
            let tasks: Vec<_> = (0..calls).map(|_| tokio::spawn(call())).collect();
            for task in tasks {
                assert!(matches!(task.await, Ok(Ok(()))));
            }
        });
    });
    (
        began.elapsed().as_secs_f64() * 1e9 / f64::from(calls),
        memory.bytes_max / u64::from(calls),
    )
}

fn main() {
    println!(
        "{:>9}{:>24}{:>24}{:>24}",
        "in flight", "a bare task", "one tokio timeout", "nresilience"
    );
    for calls in [100_000, 1_000_000] {
        let rounds = [(); 5].map(|()| {
            [
                each(calls, bare),
                each(calls, one_timeout),
                each(calls, annotated),
            ]
        });
        print!("{calls:>9}");
        for subject in 0..3 {
            let mut times = rounds.map(|round| round[subject].0);
            times.sort_by(f64::total_cmp);
            print!("{:>11.0} ns{:>4} bytes", times[2], rounds[0][subject].1);
        }
        println!();
    }
}
