//! The client against nginx, in front of a server that notes what reaches it.

use std::collections::HashSet;
use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use futures_util::future::join_all;
use nresilience::http::ResponseExt;
use nresilience::{Backoff, Limiter, Policy};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::support::*;

struct Nginx {
    url: String,
    directory: TempDir,
    process: Child,
}

impl Nginx {
    /// A proxy for `upstream`, with `rules` in its location.
    async fn start(upstream: &Server, rules: &str) -> Self {
        let (directory, url) = (tempfile::tempdir().unwrap(), Closed::port().url);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{
                 {temporary}
                 log_format brief '$request_method $status'; access_log access brief;
                 limit_req_zone $server_port zone=all:1m rate=20r/s;
                 server {{ listen {}; location / {{ {rules} proxy_pass {}; }} }}
             }}",
            &url["http://".len()..],
            upstream.url,
        );
        fs::write(directory.path().join("conf"), config).unwrap();
        let process = Self::spawn(&directory);
        let mut nginx = Self {
            url,
            directory,
            process,
        };
        nginx.listening().await;
        nginx
    }

    fn spawn(directory: &TempDir) -> Child {
        let spawn = |program| {
            let mut command = Command::new(program);
            command
                .args(["-c", "conf", "-e", "errors", "-p"])
                .arg(directory.path());
            command.stdin(Stdio::null()).spawn()
        };
        let process = spawn("nginx").or_else(|_| spawn("/usr/sbin/nginx"));
        process.expect("nginx is not installed; on Debian it is the package nginx-light")
    }

    async fn listening(&mut self) {
        for _ in 0..3000 {
            assert!(
                self.process.try_wait().unwrap().is_none(),
                "{}",
                self.file("errors")
            );
            if TcpStream::connect(&self.url["http://".len()..])
                .await
                .is_ok()
            {
                return;
            }
            sleep(ms(10)).await;
        }
        panic!("nginx did not start: {}", self.file("errors"));
    }

    /// Kills it with its requests in flight, and starts it again.
    async fn restart(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        sleep(ms(200)).await;
        self.process = Self::spawn(&self.directory);
        self.listening().await;
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
    }

    fn logged(&self, line: &str) -> usize {
        self.file("access")
            .lines()
            .filter(|logged| *logged == line)
            .count()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

/// The bodies of the POSTs that reached `server`, none of them twice.
fn orders(server: &Server) -> HashSet<String> {
    let posts = server
        .seen()
        .into_iter()
        .filter(|seen| seen.method() == "POST");
    let mut orders = HashSet::new();
    for order in posts.map(http::Request::into_body) {
        assert!(orders.insert(order.clone()), "order {order} arrived twice");
    }
    orders
}

/// Enough patience for a crowd: the default budget and breaker would rather shed it.
fn persistent() -> nresilience::PolicyBuilder {
    let backoff = Backoff::new().throttled_base(ms(100)).max_delay(secs(1));
    Policy::builder()
        .no_budget()
        .attempts(100)
        .deadline(secs(120))
        .backoff(backoff)
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn limit_req_is_outlasted_and_no_post_arrives_twice() {
    for (status, retries_posts) in [(429, true), (503, false)] {
        let upstream = Server::replying([Reply::status(200)]).await;
        let rules = format!("limit_req zone=all burst=5 nodelay; limit_req_status {status};");
        let nginx = Nginx::start(&upstream, &rules).await;
        let client = client(under(persistent()));
        let gets = join_all((0..30).map(|_| client.get(&nginx.url).send()));
        let posts = join_all((0..30).map(|n| client.post(&nginx.url).body(n.to_string()).send()));
        let (gets, posts) = tokio::join!(gets, posts);

        assert!(gets.into_iter().all(|get| get.unwrap().status() == 200));
        assert!(nginx.logged(&format!("GET {status}")) > 0);
        let posts: Vec<_> = posts.into_iter().map(Result::unwrap).collect();
        let served = posts.iter().filter(|post| post.status() == 200).count();
        assert_eq!(orders(&upstream).len(), served);
        assert_eq!(served == 30, retries_posts);
        assert_eq!(
            posts.iter().any(|post| post.attempt_count() > 1),
            retries_posts
        );
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_limiter_under_nginxs_rate_is_never_turned_away() {
    let upstream = Server::replying([Reply::status(200)]).await;
    let nginx = Nginx::start(&upstream, "limit_req zone=all burst=20 nodelay;").await;
    let limiter = Limiter::per_second(18).burst(5).queue(60);
    let client = client(nresilience::http::Resilience::new().limit(limiter));
    for get in join_all((0..60).map(|_| client.get(&nginx.url).send())).await {
        assert_eq!(get.unwrap().status(), 200);
    }
    assert_eq!(nginx.logged("GET 503"), 0);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn across_restarts_every_get_succeeds_and_no_post_arrives_twice() {
    // Every fortieth request hangs, so that each restart cuts some that have arrived.
    let script = |index, _: &_| {
        if index % 40 == 39 {
            Reply::silence()
        } else {
            Reply::status(200)
        }
    };
    let upstream = Server::start(script).await;
    let mut nginx = Nginx::start(&upstream, "").await;
    let client = client(under(persistent().attempt_timeout(secs(2))));
    let (url, done, next) = (nginx.url.clone(), AtomicBool::new(false), AtomicU32::new(0));

    let getting = async || {
        let mut retried = 0;
        while !done.load(Ordering::Relaxed) {
            let response = client
                .get(&url)
                .send()
                .await
                .unwrap()
                .ensure_success()
                .unwrap();
            retried += u32::from(response.attempt_count() > 1);
        }
        retried
    };
    let posting = async || {
        let mut ends = Vec::new();
        while !done.load(Ordering::Relaxed) {
            let order = next.fetch_add(1, Ordering::Relaxed).to_string();
            let response = client.post(&url).body(order.clone()).send().await;
            ends.push((
                order,
                response.ok().map(|response| response.attempt_count()),
            ));
        }
        ends
    };
    let restarting = async {
        for _ in 0..3 {
            let before = upstream.count();
            while upstream.count() < before + 300 {
                sleep(ms(5)).await;
            }
            nginx.restart().await;
        }
        done.store(true, Ordering::Relaxed);
    };
    let (gets, posts) = (
        join_all((0..8).map(|_| getting())),
        join_all((0..8).map(|_| posting())),
    );
    let (retried, posts, ()) = tokio::join!(gets, posts, restarting);

    let (arrived, posts) = (orders(&upstream), posts.concat());
    assert!(
        posts
            .iter()
            .all(|(order, end)| end.is_none() || arrived.contains(order))
    );
    let lost = |(order, end): &&(String, Option<u32>)| end.is_none() && arrived.contains(order);
    let lost = posts.iter().filter(lost).count();
    let resent = posts.iter().filter(|(_, end)| *end > Some(1)).count();
    let retried: u32 = retried.iter().sum();
    println!(
        "{} requests; {retried} GETs and {resent} POSTs retried; {lost} POSTs lost their answer",
        upstream.count()
    );
    assert!(
        retried > 0 && resent > 0 && lost > 0,
        "the restarts disturbed nothing"
    );
}
