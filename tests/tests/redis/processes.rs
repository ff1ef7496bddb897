//! Four processes that share 200 a second, through an outage of each kind.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use futures_util::future::join_all;
use nresilience::redis::Store;
use nresilience::{Breaker, EventKind, Limiter, Policy};

use crate::server::{PATIENCE, Redis};

const TEST: &str = "processes::four_processes_keep_one_quota";
const URL: &str = "NRESILIENCE_TEST_STORE";
const RATE: u32 = 200;
const BURST: u32 = 40;
const PROCESSES: usize = 4;
const SPELL: Duration = Duration::from_secs(3);

/// Seconds on the one clock that all the processes and the server read.
fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// Calls as fast as it may, and prints what happens, until its input is closed.
#[tokio::main(flavor = "current_thread")]
async fn be_a_member(url: String) {
    let store = Store::open(url).unwrap().timeout(Duration::from_secs(2));
    let limiter = Limiter::per_second(RATE).burst(BURST);
    let limiter = limiter
        .shared(&store, "k", RATE / PROCESSES as u32)
        .unwrap();
    let policy = Policy::http()
        .attempts(1)
        .breaker(Breaker::new().consecutive_failures(1))
        .on_event(|event| match event.kind() {
            EventKind::LimiterFellBack { .. } => println!("> fell-back"),
            EventKind::LimiterRejoined { .. } => println!("> rejoined"),
            EventKind::BreakerOpened { .. } => println!("> breaker-opened"),
            _ => {}
        })
        .build();
    let callers = (0..4).map(async |_| {
        loop {
            let asked = now();
            let call = policy.run(|| async { io::Result::Ok(now()) });
            match call.limit(&limiter).await {
                Ok(ran) => println!("> {asked} {ran}"),
                Err(failure) => tokio::time::sleep(failure.retry_after().unwrap()).await,
            }
        }
    });
    println!("\n> ready");
    tokio::select! {
        _ = join_all(callers) => {}
        _ = tokio::task::spawn_blocking(|| io::stdin().read(&mut [0])) => {}
    }
}

/// A permit was granted at some time between these two.
struct Grant {
    member: usize,
    asked: f64,
    ran: f64,
}

struct Fleet {
    members: Vec<Child>,
    lines: Receiver<(usize, String)>,
    grants: Vec<Grant>,
}

impl Fleet {
    fn start(redis: &Redis) -> Self {
        let (sender, lines) = mpsc::channel();
        let (members, grants) = (Vec::new(), Vec::new());
        let mut fleet = Self {
            members,
            lines,
            grants,
        };
        for member in 0..PROCESSES {
            let mut child = Command::new(env::current_exe().unwrap())
                .args(["--exact", TEST, "--ignored", "--nocapture"])
                .env(URL, redis.url())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let (output, sender) = (BufReader::new(child.stdout.take().unwrap()), sender.clone());
            fleet.members.push(child);
            thread::spawn(move || {
                let mut lines = output.lines().map_while(Result::ok);
                lines.try_for_each(|line| sender.send((member, line)))
            });
        }
        fleet
    }

    /// Reads until every member has said `word`, and allows no other word.
    fn wait_for(&mut self, word: &str) {
        let (mut silent, began) = (PROCESSES, now());
        while silent > 0 {
            assert!(now() - began < PATIENCE.as_secs_f64(), "no `{word}`");
            if let Some(said) = self.read() {
                assert_eq!(said, word);
                silent -= 1;
            }
        }
    }

    fn read(&mut self) -> Option<String> {
        let (member, line) = self.lines.recv_timeout(PATIENCE).unwrap();
        let line = line.strip_prefix("> ")?;
        let Some((asked, ran)) = line.split_once(' ') else {
            return Some(line.to_owned());
        };
        let (asked, ran) = (asked.parse().unwrap(), ran.parse().unwrap());
        self.grants.push(Grant { member, asked, ran });
        None
    }

    /// Watches a spell in which nothing changes, and gives each member's grants in it.
    fn watch(&mut self, name: &str) -> Vec<Vec<&Grant>> {
        let began = now();
        let end = began + SPELL.as_secs_f64();
        while self.grants.last().is_none_or(|grant| grant.ran < end) {
            assert_eq!(self.read(), None);
        }
        let within = |grant: &&Grant| grant.asked >= began && grant.ran <= end;
        let of = |member| {
            let grants = self.grants.iter().filter(within);
            grants.filter(|grant| grant.member == member).collect()
        };
        let members: Vec<Vec<_>> = (0..PROCESSES).map(of).collect();
        let counts: Vec<_> = members.iter().map(Vec::len).collect();
        let total: usize = counts.iter().sum();
        println!("{name}: {total} calls in {SPELL:?}, {counts:?}");
        assert!(counts.iter().all(|&count| count > 0));
        members
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for member in &mut self.members {
            member.kill().unwrap();
            member.wait().unwrap();
        }
    }
}

/// No span of time, however short, holds more than the burst and the rate allow.
fn assert_within(grants: &[&Grant], rate: u32, burst: u32) {
    for first in grants {
        let later = grants.iter().filter(|grant| grant.asked >= first.asked);
        let mut ends: Vec<_> = later.map(|grant| grant.ran - first.asked).collect();
        ends.sort_by(f64::total_cmp);
        for (span, count) in ends.into_iter().zip(1_u32..) {
            // The allowance is for the rounding of times.
            let allowed = f64::from(burst) + f64::from(rate) * (span + 1e-5);
            assert!(f64::from(count) <= allowed, "{count} in {span} s");
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn four_processes_keep_one_quota() {
    if let Ok(url) = env::var(URL) {
        return be_a_member(url);
    }
    let mut redis = Redis::start();
    let mut fleet = Fleet::start(&redis);
    fleet.wait_for("ready");
    fleet.watch("shared");
    assert_within(&Vec::from_iter(&fleet.grants), RATE, BURST);

    type Change = fn(&mut Redis);
    let outages: [(&str, Change, Change); 2] = [
        ("stopped", Redis::stop, Redis::start_again),
        ("frozen", Redis::freeze, Redis::thaw),
    ];
    for (name, fail, mend) in outages {
        fail(&mut redis);
        fleet.wait_for("fell-back");
        for member in fleet.watch(name) {
            assert_within(&member, RATE / PROCESSES as u32, BURST / PROCESSES as u32);
        }
        mend(&mut redis);
        fleet.wait_for("rejoined");
        assert_within(&fleet.watch("rejoined").concat(), RATE, BURST);
    }
}
