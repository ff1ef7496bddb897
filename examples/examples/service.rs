//! A service that an operator can watch and change while it runs.
//!
//! It serves `/stock`, which calls a flaky warehouse, and `/metrics`, `/health` and
//! `/explain/{policy}`. It applies its policy file whenever that changes.
//!
//! ```sh
//! cargo run --example service --features operate                   # a tour
//! cargo run --example service --features operate -- policies.toml  # until Ctrl-C
//! ```

use std::error::Error;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, fs, io};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use nresilience::http::ResponseExt;
use nresilience::{Limiter, config, health, resilient};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::interval;

static CONNECTIONS: Limiter = Limiter::concurrency(8).name("warehouse");

#[derive(Clone)]
struct Warehouse {
    client: reqwest::Client,
    url: String,
}

impl Warehouse {
    /// Starts a server that fails every other request.
    async fn start() -> Result<Self, Box<dyn Error>> {
        static REQUESTS: AtomicU32 = AtomicU32::new(0);
        let count = async || match REQUESTS.fetch_add(1, Ordering::Relaxed) % 2 {
            0 => Err(StatusCode::SERVICE_UNAVAILABLE),
            _ => Ok("42"),
        };
        Ok(Self {
            client: reqwest::Client::builder().no_proxy().build()?,
            url: serve(Router::new().route("/", get(count))).await?,
        })
    }

    #[resilient(policy = "http", name = "warehouse", limit = CONNECTIONS)]
    async fn count_stock(&self) -> Result<String, Box<dyn Error + Send + Sync>> {
        let response = self.client.get(&self.url).send().await?;
        Ok(response.ensure_success()?.text().await?)
    }
}

/// Serves `routes` on loopback, and gives their URL.
async fn serve(routes: Router) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

async fn stock(State(warehouse): State<Warehouse>) -> Result<String, (StatusCode, String)> {
    let count = warehouse.count_stock().await;
    count.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))
}

async fn explain(Path(policy): Path<String>) -> Result<String, (StatusCode, String)> {
    (health::explain(&policy).map(|explanation| explanation.to_string()))
        .map_err(|error| (StatusCode::NOT_FOUND, error.to_string()))
}

fn routes(warehouse: Warehouse, prometheus: PrometheusHandle) -> Router {
    let metrics = async move || {
        health::record_gauges();
        prometheus.render()
    };
    Router::new()
        .route("/stock", get(stock))
        .route("/metrics", get(metrics))
        .route("/health", get(async || Json(health::report())))
        .route("/explain/{policy}", get(explain))
        .with_state(warehouse)
}

/// Applies the file once it has changed and then stayed the same for a tick, so
/// that one that an editor is still writing is not taken for an empty one.
async fn reload(path: PathBuf, tried: watch::Sender<()>) {
    let (mut seen, mut applied) = (None, None);
    let mut ticks = interval(Duration::from_millis(200));
    loop {
        ticks.tick().await;
        let now = fs::read(&path).ok();
        if now == seen && now != applied {
            if let Err(error) = config::apply_file(&path) {
                println!("{error}");
            }
            applied.clone_from(&now);
            tried.send_replace(());
        }
        seen = now;
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().without_time().init();
    let prometheus = PrometheusBuilder::new()
        .set_buckets(&[0.01, 0.1, 1.0, 10.0])?
        .install_recorder()?;
    let upkeep = prometheus.clone();
    tokio::spawn(async move {
        let mut ticks = interval(Duration::from_secs(5));
        loop {
            ticks.tick().await;
            upkeep.run_upkeep();
        }
    });
    health::register(&CONNECTIONS);

    let scratch = tempfile::tempdir()?;
    let given = env::args_os().nth(1).map(PathBuf::from);
    if let Some(path) = &given {
        config::apply_file(path)?;
    }
    let path = (given.clone()).unwrap_or_else(|| scratch.path().join("policies.toml"));
    let (tried, reloads) = watch::channel(());
    tokio::spawn(reload(path.clone(), tried));

    let base = serve(routes(Warehouse::start().await?, prometheus)).await?;
    if given.is_none() {
        return tour(&base, &path, reloads).await;
    }
    println!("serving {base}, and watching {}", path.display());
    Ok(tokio::signal::ctrl_c().await?)
}

async fn tour(
    base: &str,
    path: &std::path::Path,
    mut reloads: watch::Receiver<()>,
) -> Result<(), Box<dyn Error>> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let show = async |route: &str| -> reqwest::Result<()> {
        let response = client.get(format!("{base}{route}")).send().await?;
        println!("\nGET {route}: {}", response.status());
        let body = response.text().await?;
        let is_brief = |line: &&str| !line.starts_with('#') && !line.contains("_bucket");
        let lines = body.lines().filter(|line| !line.is_empty());
        lines.filter(is_brief).for_each(|line| println!("  {line}"));
        Ok(())
    };
    let mut save = async |text: &str| -> Result<(), Box<dyn Error>> {
        println!("\nThe operator saves:\n{text}");
        fs::write(path, text)?;
        Ok(reloads.changed().await?)
    };

    show("/explain/warehouse").await?;
    show("/stock").await?;
    save("[policy.warehouse]\nattemps = 1\ndeadline = 2\n").await?;
    save("[policy.warehouse]\nattempts = 1\ndeadline = \"2s\"\n").await?;
    show("/stock").await?;
    show("/health").await?;
    Ok(show("/metrics").await?)
}
