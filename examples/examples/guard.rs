//! A guard of your own: a lease that another worker holds for a while. Its
//! refusals back off, but spend no retry budget and never open the breaker.
//!
//! `cargo run --example guard`

use std::io;
use std::time::Duration;

use nresilience::{Attempt, Breaker, Policy, Verdict, resilient};
use tokio::time::Instant;

// One real failure would open this breaker.
static LEDGER: Policy = Policy::builder()
    .attempts(5)
    .breaker(Breaker::new().consecutive_failures(1))
    .build();

struct Lease {
    free_at: Instant,
}

impl Lease {
    fn check(&self, attempt: &Attempt) -> Verdict {
        let held_for = self.free_at.saturating_duration_since(Instant::now());
        if held_for.is_zero() {
            return Verdict::OK;
        }
        println!(
            "attempt {}: another worker holds the lease",
            attempt.number()
        );
        Verdict::refused().after(held_for.min(Duration::from_millis(200)))
    }
}

#[resilient(policy = LEDGER, admit = |attempt| lease.check(attempt))]
async fn close_books(lease: &Lease) -> io::Result<()> {
    println!("the books are closed");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    close_books(&Lease {
        free_at: Instant::now() + Duration::from_millis(500),
    })
    .await?;
    let status = LEDGER.status();
    println!(
        "breaker: {:?}, tokens in the budget: {:?}",
        status.breaker(),
        status.budget_tokens()
    );
    Ok(())
}
