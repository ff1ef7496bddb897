//! A real HTTP server browns out, throttles, goes down and recovers, while
//! checkouts and a backfill call it. A twin server gets the same calls without
//! the attribute.
//!
//! `cargo run --example outage`

mod client;
mod server;

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use client::Orders;
use nresilience::Criticality::{self, Critical, Sheddable};
use server::Phase;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, sleep};

const SECONDS: u64 = 15;
const CALLS_A_SECOND: u32 = 100;

/// One client with its own server, and what has become of its calls.
struct Side {
    orders: Orders,
    resilient: bool,
    ended: Mutex<Vec<Call>>,
}

#[derive(Clone, Copy)]
struct Call {
    began_in: Phase,
    level: Criticality,
    succeeded: bool,
}

/// What happened in one second.
struct Second {
    phase: Phase,
    requests: [u32; 2],
}

impl Side {
    async fn start(began: Instant, resilient: bool) -> Result<Arc<Self>, Box<dyn Error>> {
        let orders = Orders::new(format!("http://{}/order", server::start(began).await?))?;
        Ok(Arc::new(Self {
            orders,
            resilient,
            ended: Mutex::default(),
        }))
    }

    async fn call(self: Arc<Self>, began_in: Phase) {
        let result = if self.resilient {
            self.orders.order().await
        } else {
            self.orders.order_once().await
        };
        let call = Call {
            began_in,
            level: Criticality::current(),
            succeeded: result.is_ok(),
        };
        self.ended().push(call);
    }

    fn ended(&self) -> std::sync::MutexGuard<'_, Vec<Call>> {
        self.ended.lock().expect("nothing panics under this lock")
    }
}

/// How many of the calls at `level` succeeded, and how many failed.
fn tally<'a>(calls: impl IntoIterator<Item = &'a Call>, level: Criticality) -> (usize, usize) {
    let (succeeded, failed): (Vec<&Call>, _) = calls
        .into_iter()
        .filter(|call| call.level == level)
        .partition(|call| call.succeeded);
    (succeeded.len(), failed.len())
}

fn print_row(title: &str, [plain, resilient]: [impl AsRef<str>; 2]) {
    println!("{title:20}{:>29}{:>33}", plain.as_ref(), resilient.as_ref());
}

/// Makes the calls, and prints each second as it passes.
async fn run(sides: &[Arc<Side>; 2], began: Instant) -> Vec<Second> {
    println!(
        "Each second, 40 checkouts and 60 backfill calls. `ok` and `failed` count checkouts.\n"
    );
    print_row("", ["without the attribute", "with #[resilient]"]);
    print_row("      the server", ["requests    ok failed"; 2]);
    let (mut calls, mut seconds) = (JoinSet::new(), Vec::new());
    let mut ticks = interval_at(began, Duration::from_secs(1) / CALLS_A_SECOND);
    for second in 0..SECONDS {
        let (phase, ended_before) = (
            Phase::at(second),
            sides.each_ref().map(|side| side.ended().len()),
        );
        for call in 0..CALLS_A_SECOND {
            let level = if call % 5 < 2 { Critical } else { Sheddable };
            ticks.tick().await;
            for side in sides {
                calls.spawn(level.scope(side.clone().call(phase)));
            }
        }
        sleep(Duration::from_millis(5)).await;
        let requests = sides
            .each_ref()
            .map(|side| side.orders.sent.swap(0, Relaxed));
        let cells = [0, 1].map(|side| {
            let (ok, failed) = tally(&sides[side].ended()[ended_before[side]..], Critical);
            format!("{}{ok:6}{failed:7}", requests[side])
        });
        print_row(&format!("{second:>2} s  {}", phase.name()), cells);
        seconds.push(Second { phase, requests });
    }
    calls.join_all().await;
    seconds
}

fn print_summary(sides: &[Arc<Side>; 2], seconds: &[Second]) {
    println!("\nCalls that succeeded, by when they began, and the load on the server.\n");
    print_row("", ["without the attribute", "with #[resilient]"]);
    print_row("", ["checkouts  backfill  requests"; 2]);
    for phase in Phase::ALL.map(Some).into_iter().chain([None]) {
        let counts = |other| phase.is_none_or(|phase| phase == other);
        let cells = [0, 1].map(|side| {
            let [checkouts, backfill] = [Critical, Sheddable].map(|level| {
                let (ok, failed) = tally(
                    sides[side]
                        .ended()
                        .iter()
                        .filter(|call| counts(call.began_in)),
                    level,
                );
                100 * ok / (ok + failed)
            });
            let seconds = seconds.iter().filter(|second| counts(second.phase));
            let requests: u32 = seconds.map(|second| second.requests[side]).sum();
            format!("{checkouts}%{backfill:9}%{requests:10}")
        });
        print_row(phase.map_or("in all", Phase::name), cells);
    }
    println!(
        "\nThe backfill gave way on purpose. The breaker spared the server while it was down,"
    );
    println!("at a price: once it is back, calls still fail until the next probe, 2 s at most.");
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let began = Instant::now() + Duration::from_millis(250);
    let sides = [
        Side::start(began, false).await?,
        Side::start(began, true).await?,
    ];
    let seconds = run(&sides, began).await;
    print_summary(&sides, &seconds);
    Ok(())
}
