//! The instructions that a middleware adds to a request, as callgrind counts them.
//!
//! This program runs itself under callgrind for each client, once with few requests and
//! once with many, so that the difference leaves out its start. The server stays in the
//! parent, and is not counted.

use std::env;
use std::process::Command;

use tokio::runtime::Builder;

use crate::{Case, EMPTY_CHAIN, OURS, PEER, clients};

/// The argument that makes this program the one that is counted.
pub(crate) const COUNTED: &str = "--counted";

const FEW: u32 = 200;
const MANY: u32 = 2200;

pub(crate) fn compare(server: &str) {
    println!("instructions for each request; {} requests", MANY - FEW);
    println!(
        "{:<26}{EMPTY_CHAIN:>14}{OURS:>14}{PEER:>16}{:>8}",
        "", "ratio"
    );
    for (case, method, path) in [
        ("GET", "GET", "plain"),
        ("GET of unknown length", "GET", "chunked"),
        ("GET with a quota", "GET", "quota"),
        ("POST", "POST", "plain"),
    ] {
        let url = format!("{server}/{path}");
        let [empty, ours, peer] = [EMPTY_CHAIN, OURS, PEER].map(|client| {
            let [few, many] = [FEW, MANY].map(|requests| count(client, method, &url, requests));
            (many - few) / f64::from(MANY - FEW)
        });
        let (ours, peer) = (ours - empty, peer - empty);
        println!(
            "{case:<26}{empty:>14.0}{ours:>+14.0}{peer:>+16.0}{:>8.2}",
            ours / peer
        );
    }
}

fn count(client: &str, method: &str, url: &str, requests: u32) -> f64 {
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
        .arg(env::current_exe().unwrap())
        .args([COUNTED, client, method, url, &requests.to_string()])
        .output()
        .expect("valgrind is not installed");
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{report}");
    let (_, total) = report
        .split_once("Collected : ")
        .expect("callgrind gives a total");
    total.lines().next().unwrap().trim().parse().unwrap()
}

/// Sends the requests that [`count`] asks for, one at a time.
pub(crate) fn send(arguments: &[String]) {
    let [name, method, url, requests] = arguments else {
        panic!("{COUNTED} takes a client, a method, a URL and a number of requests");
    };
    let (_, client) = clients().into_iter().find(|(it, _)| it == name).unwrap();
    let case = Case {
        posts: method == "POST",
        url: url.clone(),
    };
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        for _ in 0..requests.parse::<u32>().unwrap() {
            client.fetch(&case).await;
        }
    });
}
