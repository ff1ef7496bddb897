//! A guard of your own: a lease that another worker holds for a while. Its
//! refusals back off, but spend no retry budget and never open the breaker.
//!
//! `cargo run --example guard`

use std::time::Duration;

use axum::{Router, routing::put};
use nresilience::http::ResponseExt;
use nresilience::{Attempt, Breaker, Policy, Verdict, resilient};
use reqwest::Client;
use tokio::net::TcpListener;
use tokio::time::Instant;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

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
async fn close_books(client: &Client, url: &str, lease: &Lease) -> Result<String, BoxError> {
    let response = client.put(url).send().await?;
    Ok(response.ensure_success()?.text().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/closed", listener.local_addr()?);
    let ledger = Router::new().route("/closed", put("the books are closed"));
    tokio::spawn(axum::serve(listener, ledger).into_future());

    let client = Client::builder().no_proxy().build()?;
    let lease = Lease {
        free_at: Instant::now() + Duration::from_millis(500),
    };
    println!("{}", close_books(&client, &url, &lease).await?);
    let status = LEDGER.status();
    println!(
        "breaker: {:?}, tokens in the budget: {:?}",
        status.breaker(),
        status.budget_tokens()
    );
    Ok(())
}
