//! Redirects and broken connections, over real sockets.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use nresilience::reqwest::{ClientWithMiddleware, build_client_with, client_with};
use reqwest::Method;
use reqwest::redirect::Policy;
use reqwest_middleware::ClientBuilder;

use crate::support::{Closed, Reply, Server, bare, builder, quick, under};

/// What the server does with one arrival of a request.
#[derive(Clone, Copy, Debug)]
enum Fate {
    Serve,
    Throttle,
    /// These carry the request out first.
    HangUp,
    Reset,
    CutBody,
    Unavailable,
    SeeOther(u16, Target),
    /// This leaves the work to the target, as GitHub does for a renamed repository.
    Moved(u16),
}

#[derive(Clone, Copy, Debug)]
enum Target {
    Receipt,
    Throttled,
    HangsUp,
    ClosedPort,
    /// The URL of the request itself, which then throttles a GET.
    Itself,
}

fn fate(random: &mut Rng) -> Fate {
    use Target::*;
    let target = [Receipt, Throttled, HangsUp, ClosedPort, Itself][random.usize(..5)];
    match random.u8(..12) {
        0 | 1 => Fate::Serve,
        2..5 => Fate::Throttle,
        5 => [Fate::HangUp, Fate::Reset][random.usize(..2)],
        6 => [Fate::CutBody, Fate::Unavailable][random.usize(..2)],
        7 => Fate::Moved([307, 308][random.usize(..2)]),
        _ => Fate::SeeOther([302, 303][random.usize(..2)], target),
    }
}

#[derive(Debug)]
struct Case {
    method: Method,
    body: &'static str,
    condition: bool,
    fates: Vec<Fate>,
}

impl Case {
    fn new(random: &mut Rng) -> Self {
        let methods = [
            Method::GET,
            Method::POST,
            Method::POST,
            Method::PATCH,
            Method::PUT,
        ];
        let method = methods[random.usize(..5)].clone();
        Self {
            body: if method == Method::GET || random.bool() {
                ""
            } else {
                "3 bolts"
            },
            condition: method == Method::PUT,
            method,
            fates: (0..3).map(|_| fate(random)).collect(),
        }
    }

    /// Whether it completes, and how often the server carries it out.
    async fn run(&self, client: &ClientWithMiddleware) -> (bool, usize) {
        let (applied, closed) = (Arc::new(AtomicUsize::new(0)), Closed::port());
        let (method, count) = (self.method.clone(), applied.clone());
        let (fates, closed_url) = (
            Mutex::new(self.fates.clone().into_iter()),
            closed.url.clone(),
        );
        let server = Server::start(move |_, request| {
            let throttle = Reply::with(429, &[("retry-after-ms", "1")], "");
            let redirect = |status, to| Reply::with(status, &[("location", to)], "");
            let fate = match request.uri().path() {
                "/receipt" => return Reply::status(200),
                "/throttled" => return throttle,
                "/hangs-up" => return Reply::hang_up(),
                _ if request.method() != method => return throttle,
                _ => fates.lock().unwrap().next().unwrap_or(Fate::Serve),
            };
            if !matches!(fate, Fate::Throttle | Fate::Moved(_)) {
                count.fetch_add(1, Ordering::Relaxed);
            }
            match fate {
                Fate::Serve => Reply::status(200),
                Fate::Throttle => throttle,
                Fate::HangUp => Reply::hang_up(),
                Fate::Reset => Reply::Reset,
                Fate::CutBody => Reply::cut_body(),
                Fate::Unavailable => Reply::with(
                    503,
                    &[("retry-after-ms", "1"), ("x-should-retry", "true")],
                    "",
                ),
                Fate::Moved(status) => redirect(status, "/moved"),
                Fate::SeeOther(status, Target::Receipt) => redirect(status, "/receipt"),
                Fate::SeeOther(status, Target::Throttled) => redirect(status, "/throttled"),
                Fate::SeeOther(status, Target::HangsUp) => redirect(status, "/hangs-up"),
                Fate::SeeOther(status, Target::ClosedPort) => redirect(status, &closed_url),
                Fate::SeeOther(_, Target::Itself) => redirect(303, request.uri().path()),
            }
        })
        .await;

        let mut request = client.request(self.method.clone(), format!("{}/orders", server.url));
        if self.condition {
            request = request.header("if-none-match", "*");
        }
        let completed = match request.body(self.body).send().await {
            Ok(response) => response.status() == 200 && response.bytes().await.is_ok(),
            Err(_) => false,
        };
        (completed, applied.load(Ordering::Relaxed))
    }
}

/// Each way of making a client. A new one for each case, since ports are used again.
fn clients() -> Vec<(&'static str, ClientWithMiddleware)> {
    let built = build_client_with(builder(), Policy::default(), under(quick())).unwrap();
    let chain = ClientBuilder::new(bare()).with(under(quick())).build();
    vec![
        ("built", built),
        ("prebuilt", client_with(bare(), under(quick()))),
        ("chain", chain),
    ]
}

#[tokio::test]
async fn what_reqwest_completes_we_complete_and_no_write_is_applied_twice() {
    let (bare, mut rescued) = (ClientWithMiddleware::from(bare()), 0);
    for seed in crate::seeds(150) {
        let case = Case::new(&mut Rng::with_seed(seed));
        let (theirs, _) = case.run(&bare).await;
        for (name, client) in clients() {
            let (ours, applied) = case.run(&client).await;
            assert!(ours || !theirs, "{name}, seed {seed}: {case:?} failed");
            let is_read = case.method == Method::GET;
            assert!(
                is_read || applied <= 1,
                "{name}, seed {seed}: {case:?} was applied {applied} times"
            );
            rescued += usize::from(ours && !theirs && !is_read);
        }
    }
    assert!(rescued > 0, "no write was ever resent");
}
