//! Four processes share 200 calls a second through Redis. One wants far more than
//! the others, and gets what they leave. When Redis stops, each keeps to its own
//! quarter, and when it returns they share again.
//!
//! It needs `redis-server` on the `PATH`.
//!
//! `cargo run -p nresilience-examples --features redis --example fleet`

use std::error::Error;
use std::io::{self, BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, thread};

use nresilience::redis::Store;
use nresilience::{Event, EventKind, Limiter, resilient};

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
async fn call_the_api(quota: &Limiter) -> io::Result<()> {
    println!("called");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn be_a_member(url: &str, appetite: u32) -> Result<(), Box<dyn Error>> {
    let quota = Limiter::per_second(200).burst(20).queue(10).name("api");
    let quota = quota.shared(&Store::open(url)?, "api", 50)?;
    let mut pace = tokio::time::interval(Duration::from_secs(1) / appetite);
    loop {
        pace.tick().await;
        call_the_api(&quota).await?;
    }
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

fn start_member(member: usize, port: &str) -> io::Result<Process> {
    let mut child = Command::new(env::current_exe()?)
        .arg(format!("redis://127.0.0.1:{port}/"))
        .arg(APPETITES[member].to_string())
        .stdout(Stdio::piped())
        .spawn()?;
    let output = child.stdout.take().map(BufReader::new);
    thread::spawn(move || {
        for line in output
            .into_iter()
            .flat_map(|output| output.lines().map_while(Result::ok))
        {
            if line == "called" {
                CALLS[member].fetch_add(1, Ordering::Relaxed);
            } else {
                println!("  process {member}: {line}");
            }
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

fn lead() -> Result<(), Box<dyn Error>> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let port = port.to_string();
    let redis = start_redis(&port)?;
    let members = (0..APPETITES.len()).map(|member| start_member(member, &port));
    let members = members.collect::<io::Result<Vec<_>>>()?;
    watch("Redis is up");
    drop(redis);
    watch("Redis is down");
    let _redis = start_redis(&port)?;
    watch("Redis is back");
    drop(members);
    Ok(())
}

fn run() -> Result<(), Box<dyn Error>> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [url, appetite] => be_a_member(url, appetite.parse()?),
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
