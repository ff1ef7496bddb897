//! A real HTTP server browns out, throttles, goes down and recovers, while
//! checkouts and a backfill call it. A twin server gets the same calls without
//! the attribute.
//!
//! `cargo run --example outage`

mod client;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use client::Orders;
use nresilience::Criticality;
use server::Phase;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at};

const SECONDS: u32 = 15;
const CALLS_A_SECOND: u32 = 100;

/// One client with its own server, and how its calls have ended.
struct Side {
    orders: Orders,
    resilient: bool,
    checkouts: Tally,
    backfill: Tally,
}

#[derive(Default)]
struct Tally {
    succeeded: AtomicU32,
    failed: AtomicU32,
}

impl Side {
    async fn start(
        began: Instant,
        resilient: bool,
    ) -> Result<Arc<Self>, Box<dyn std::error::Error>> {
        let orders = Orders::new(format!("http://{}/order", server::start(began).await?))?;
        Ok(Arc::new(Self {
            orders,
            resilient,
            checkouts: Tally::default(),
            backfill: Tally::default(),
        }))
    }

    async fn call(self: Arc<Self>) {
        let result = if self.resilient {
            self.orders.order().await
        } else {
            self.orders.order_once().await
        };
        let tally = match Criticality::current() {
            Criticality::Sheddable => &self.backfill,
            _ => &self.checkouts,
        };
        if result.is_ok() {
            &tally.succeeded
        } else {
            &tally.failed
        }
        .fetch_add(1, Relaxed);
    }

    /// Requests sent, checkouts that succeeded, and checkouts that failed, so far.
    fn counts(&self) -> [u32; 3] {
        [
            &self.orders.sent,
            &self.checkouts.succeeded,
            &self.checkouts.failed,
        ]
        .map(|count| count.load(Relaxed))
    }
}

impl Tally {
    fn summary(&self) -> String {
        let succeeded = self.succeeded.load(Relaxed);
        let calls = succeeded + self.failed.load(Relaxed);
        format!(
            "{succeeded} of {calls} ({:.0}%)",
            100.0 * f64::from(succeeded) / f64::from(calls)
        )
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let began = Instant::now() + Duration::from_millis(250);
    let sides = [
        Side::start(began, false).await?,
        Side::start(began, true).await?,
    ];

    println!(
        "Each second, 40 checkouts and 60 backfill calls. `ok` and `failed` count checkouts.\n"
    );
    println!(
        "{:22}{:>21}{:>25}",
        "", "without the attribute", "with #[resilient]"
    );
    println!(
        "{:6}{:16}{2:>21}{2:>25}",
        "", "the server", "requests    ok failed"
    );
    let mut calls = JoinSet::new();
    let mut ticks = interval_at(began, Duration::from_secs(1) / CALLS_A_SECOND);
    for second in 0..SECONDS {
        let before = sides.each_ref().map(|side| side.counts());
        for call in 0..CALLS_A_SECOND {
            let level = if call % 5 < 2 {
                Criticality::Critical
            } else {
                Criticality::Sheddable
            };
            ticks.tick().await;
            for side in &sides {
                calls.spawn(level.scope(side.clone().call()));
            }
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
        let [plain, resilient] = [0, 1].map(|side| {
            let [sent, ok, failed] = [0, 1, 2].map(|n| sides[side].counts()[n] - before[side][n]);
            format!("{sent:8}{ok:6}{failed:7}")
        });
        println!(
            "{second:>2} s  {:16}{plain}    {resilient}",
            Phase::at(second.into()).name()
        );
    }
    calls.join_all().await;

    println!(
        "\n{:22}{:>21}{:>25}",
        "", "without the attribute", "with #[resilient]"
    );
    let row = |title: &str, cell: fn(&Side) -> String| {
        println!("{title:22}{:>21}{:>25}", cell(&sides[0]), cell(&sides[1]))
    };
    row("checkouts succeeded", |side| side.checkouts.summary());
    row("backfill succeeded", |side| side.backfill.summary());
    row("requests to the server", |side| {
        side.counts()[0].to_string()
    });
    println!(
        "\nThe backfill gave way on purpose. After the outage, calls fail until the breaker's next probe."
    );
    Ok(())
}
