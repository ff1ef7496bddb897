//! A Redis server that a test starts and stops, and what the tests have in common.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use nresilience::Limiter;
use nresilience::redis::Store;
use redis::FromRedisValue;
use tempfile::TempDir;

/// Longer than any stall of a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// A period in which no permit comes back.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Redis {
    process: Child,
    directory: TempDir,
    port: u16,
}

impl Redis {
    pub(crate) fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let free = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = free.local_addr().unwrap().port();
        drop(free);
        let mut server = Self {
            process: spawn(&directory, port),
            directory,
            port,
        };
        server.wait();
        server
    }

    fn wait(&mut self) {
        let began = Instant::now();
        let log = || fs::read_to_string(self.directory.path().join("log")).unwrap();
        while !log().contains("Ready to accept connections") {
            let alive = self.process.try_wait().unwrap().is_none();
            assert!(alive && began.elapsed() < PATIENCE, "{}", log());
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub(crate) fn stop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub(crate) fn start_again(&mut self) {
        self.process = spawn(&self.directory, self.port);
        self.wait();
    }

    pub(crate) fn freeze(&mut self) {
        self.signal("STOP");
    }

    pub(crate) fn thaw(&mut self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}/", self.port)
    }

    /// A connection of its own, as another process would have. It does not fall back for slowness.
    pub(crate) fn store(&self) -> Store {
        Store::open(self.url()).unwrap().timeout(PATIENCE)
    }

    /// A limit of `quota` an hour, with a local share of 1.
    pub(crate) fn hourly(&self, key: &str, quota: u32) -> Limiter {
        let limiter = Limiter::per_window(quota, HOUR);
        limiter.shared(&self.store(), key, 1).unwrap()
    }

    pub(crate) fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let mut client = redis::Client::open(self.url()).unwrap();
        let mut command = redis::cmd(words[0]);
        command.arg(&words[1..]).query(&mut client).unwrap()
    }
}

fn spawn(directory: &TempDir, port: u16) -> Child {
    Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
        .args(["--save", ""])
        .current_dir(directory)
        .stdout(File::create(directory.path().join("log")).unwrap())
        .spawn()
        .expect("this test needs `redis-server` on the PATH")
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// How many of `tries` permits `limiter` grants, when asked for all at once.
pub(crate) async fn granted(limiter: &Limiter, tries: usize) -> usize {
    let answers = futures_util::future::join_all((0..tries).map(|_| limiter.acquire())).await;
    answers.iter().flatten().count()
}
