//! An axum server that gives up when its caller does, and refuses what it has no room for.

use std::time::Duration;

use axum::{Router, routing::get};
use nresilience::server::{AmbientLayer, LimitLayer};
use nresilience::{Limiter, resilient};
use tokio::net::TcpListener;

static REQUESTS: Limiter = Limiter::per_window(2, Duration::from_secs(60));

#[resilient(ambient_deadline)]
async fn report() -> Result<&'static str, nresilience::Error> {
    tokio::time::sleep(Duration::from_millis(300)).await;
    Ok("all is well")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let app = Router::new()
        .route("/report", get(report))
        .layer(LimitLayer::new(&REQUESTS))
        .layer(AmbientLayer::new().reserve(Duration::from_millis(20)));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/report", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());

    let client = reqwest::Client::builder().no_proxy().build()?;
    for (caller, millis) in [
        ("patient", 5000),
        ("impatient", 100),
        ("one too many", 5000),
    ] {
        let response = client
            .get(&url)
            .header("X-Deadline-Ms", millis)
            .send()
            .await?;
        println!("{caller}: {}", response.status());
        if let Some(wait) = response.headers().get("Retry-After") {
            println!("  Retry-After: {}", wait.to_str()?);
        }
        println!("  {}", response.text().await?);
    }
    Ok(())
}
