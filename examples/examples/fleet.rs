//! Four processes share 200 calls a second to an API, through Redis. One wants far more
//! than the others, and gets what they leave. When Redis stops, each keeps to its own
//! quarter, and when it returns they share again. The API counts the calls.
//!
//! It needs `redis-server` on the `PATH`.
//!
//! `cargo run -p nresilience-examples --features redis --example fleet`

use std::io::{self, BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, thread};

use axum::{Router, extract::Path, routing::get};
use futures_util::{StreamExt, TryStreamExt, stream};
use nresilience::http::ResponseExt;
use nresilience::redis::Store;
use nresilience::{Event, EventKind, Limiter, resilient};
use reqwest::Client;
use tokio::runtime::Runtime;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The calls a second that each process would like to make.
const APPETITES: [u32; 4] = [1000, 20, 20, 20];

fn tell(event: &Event<'_>) {
    let limiter = event.limiter().unwrap_or_default();
    match (event.kind(), event.error_text()) {
        (EventKind::LimiterFellBack { .. }, Some(error)) => {
            println!("`{limiter}` falls back: {error}");
        }
        (EventKind::LimiterRejoined { .. }, _) => println!("`{limiter}` rejoins"),
        _ => {}
    }
}

#[resilient(policy = "http", limit = quota, on_event = tell)]
async fn call_the_api(client: &Client, url: &str, quota: &Limiter) -> Result<(), BoxError> {
    client.get(url).send().await?.ensure_success()?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn be_a_member(redis: &str, api: &str, appetite: u32) -> Result<(), BoxError> {
    let client = Client::builder().no_proxy().build()?;
    let quota = Limiter::per_second(200).burst(20).queue(10).name("api");
    let quota = quota.shared(&Store::open(redis)?, "api", 50)?;
    let mut pace = tokio::time::interval(Duration::from_secs(1) / appetite);
    stream::poll_fn(|context| pace.poll_tick(context).map(Some))
        .map(Ok)
        .try_for_each_concurrent(8, |_| call_the_api(&client, api, &quota))
        .await
}

/// Ends with the example.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

fn start_redis(port: &str) -> Result<Process, String> {
    let mut redis = Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--port", port, "--save", ""])
        .stdout(Stdio::piped())
        .spawn()
        .map(Process)
        .map_err(|error| format!("this example needs `redis-server` on the PATH: {error}"))?;
    let log = redis.0.stdout.iter_mut().map(BufReader::new);
    let ready = log
        .flat_map(|log| log.lines().map_while(Result::ok))
        .any(|line| line.contains("Ready to accept"));
    Ok(ready.then_some(redis).ok_or("redis-server did not start")?)
}

static CALLS: [AtomicU32; 4] = [const { AtomicU32::new(0) }; 4];

/// Serves `/0` to `/3`, one path for each process, until the runtime is dropped.
fn start_api(runtime: &Runtime) -> io::Result<SocketAddr> {
    let count = async |Path(member): Path<usize>| {
        if let Some(calls) = CALLS.get(member) {
            calls.fetch_add(1, Ordering::Relaxed);
        }
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let routes = Router::new().route("/{member}", get(count));
    runtime.spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

fn start_member(member: usize, port: &str, api: SocketAddr) -> io::Result<Process> {
    let mut child = Command::new(env::current_exe()?)
        .arg(format!("redis://127.0.0.1:{port}/"))
        .arg(format!("http://{api}/{member}"))
        .arg(APPETITES[member].to_string())
        .stdout(Stdio::piped())
        .spawn()?;
    let output = child.stdout.take().map(BufReader::new);
    thread::spawn(move || {
        for line in output
            .into_iter()
            .flat_map(|output| output.lines().map_while(Result::ok))
        {
            println!("  process {member}: {line}");
        }
    });
    Ok(Process(child))
}

fn watch(what: &str) {
    println!("{what}");
    for _ in 0..3 {
        thread::sleep(Duration::from_secs(1));
        let calls = CALLS
            .each_ref()
            .map(|calls| calls.swap(0, Ordering::Relaxed));
        let total: u32 = calls.iter().sum();
        println!("  {total:3} calls in a second: {calls:?}");
    }
}

fn lead() -> Result<(), BoxError> {
    let runtime = Runtime::new()?;
    let api = start_api(&runtime)?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let port = port.to_string();
    let redis = start_redis(&port)?;
    let members = (0..APPETITES.len()).map(|member| start_member(member, &port, api));
    let members = members.collect::<io::Result<Vec<_>>>()?;
    watch("Redis is up");
    drop(redis);
    watch("Redis is down");
    let _redis = start_redis(&port)?;
    watch("Redis is back");
    drop(members);
    Ok(())
}

fn run() -> Result<(), BoxError> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [redis, api, appetite] => be_a_member(redis, api, appetite.parse()?),
        _ => lead(),
    }
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
