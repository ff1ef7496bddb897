//! A write is sent again only when it is certain that no redirect was followed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use http::Extensions;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::reqwest::{ClientWithMiddleware, client_with, report_redirects};
use nresilience::tower::{Body, HttpLayer};
use nresilience::{Classify, Error, EventKind};
use reqwest::redirect::Policy;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

/// Keeps a copy of each request until it ends, as one that renews a token does.
struct Copying;

#[async_trait::async_trait]
impl Middleware for Copying {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let _copy = request.try_clone();
        next.run(request, extensions).await
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Made {
    FromBuilder,
    ByHandWithOurPolicy,
    Prebuilt,
    PrebuiltAndExtended,
    ByHand,
}

impl Made {
    const ALL: [Self; 5] = [
        Self::FromBuilder,
        Self::ByHandWithOurPolicy,
        Self::Prebuilt,
        Self::PrebuiltAndExtended,
        Self::ByHand,
    ];

    fn client(self, resilience: Resilience) -> ClientWithMiddleware {
        let chain = match self {
            Self::FromBuilder => return client(resilience),
            Self::Prebuilt => return client_with(bare(), resilience),
            Self::ByHandWithOurPolicy => {
                ClientBuilder::new(reporting()).with(resilience.redirects_are_reported())
            }
            Self::PrebuiltAndExtended => {
                ClientBuilder::from_client(client_with(bare(), resilience))
            }
            Self::ByHand => ClientBuilder::new(bare()).with(resilience),
        };
        chain.with(Copying).build()
    }

    /// How many attempts it makes at one request.
    async fn attempts(self, (method, body): (&str, Option<&'static str>), url: &str) -> u32 {
        let (resilience, attempts) = counting();
        let request = self
            .client(resilience)
            .request(method.parse().unwrap(), url);
        let request = body
            .into_iter()
            .fold(request, |request, body| request.body(body));
        drop(request.send().await);
        attempts.load(Ordering::Relaxed)
    }
}

fn reporting() -> reqwest::Client {
    builder()
        .redirect(report_redirects(Policy::default()))
        .build()
        .unwrap()
}

fn counting() -> (Resilience, Arc<AtomicU32>) {
    let attempts = Arc::new(AtomicU32::new(1));
    let count = attempts.clone();
    let policy = quick().build().with_listener(move |event| {
        let retries = matches!(event.kind(), EventKind::Retrying { .. });
        count.fetch_add(retries.into(), Ordering::Relaxed);
    });
    (Resilience::new().policy(policy), attempts)
}

const WRITES: [(&str, Option<&str>); 5] = [
    ("POST", Some("3 bolts")),
    ("POST", Some("")),
    ("POST", None),
    ("PATCH", Some("3 bolts")),
    ("PATCH", None),
];

/// Redirects every other request with `status`, and throttles the rest.
async fn redirecting(status: u16, location: &str) -> Server {
    let redirect = Reply::with(status, &[("location", location)], "");
    Server::start(move |index, _| [redirect.clone(), Reply::status(429)][index % 2].clone()).await
}

#[tokio::test]
async fn which_writes_each_client_resends_after_a_429_or_a_failed_connect() {
    let (server, closed) = (Server::replying([Reply::status(429)]).await, Closed::port());
    for made in Made::ALL {
        for write in WRITES {
            let is_certain = match made {
                Made::FromBuilder | Made::ByHandWithOurPolicy => true,
                Made::Prebuilt => write == WRITES[0],
                Made::PrebuiltAndExtended | Made::ByHand => false,
            };
            for url in [&server.url, &closed.url] {
                let attempts = made.attempts(write, &format!("{url}/orders?a=b#c")).await;
                assert_eq!(
                    attempts,
                    if is_certain { 3 } else { 1 },
                    "{made:?} {write:?} {url}"
                );
            }
        }
        assert_eq!(
            made.attempts(("PUT", Some("3 bolts")), &server.url).await,
            3
        );
    }
}

#[tokio::test]
async fn no_client_resends_a_write_that_was_served_and_redirected() {
    let closed = Closed::port();
    for made in Made::ALL {
        for status in [301, 302, 303] {
            for location in ["/", "/receipt", &closed.url] {
                for write in WRITES {
                    let server = redirecting(status, location).await;
                    let attempts = made.attempts(write, &server.url).await;
                    assert_eq!(attempts, 1, "{made:?} {write:?} {status} {location}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_prebuilt_client_leaves_the_request_as_it_was() {
    let server = Server::replying([Reply::status(429), Reply::silence()]).await;
    let url = format!("{}/orders?a=b", server.url);
    let post = Made::Prebuilt
        .client(under(quick()))
        .post(&url)
        .header("tenant", "7");
    let error = post
        .body("3 bolts")
        .timeout(secs(1))
        .send()
        .await
        .unwrap_err();
    assert!(
        error.is_timeout() && error.url().unwrap().as_str() == url,
        "{error:?}"
    );
    for seen in server.seen() {
        assert_eq!(
            (seen.uri().to_string(), &**seen.body()),
            ("/orders?a=b".into(), "3 bolts")
        );
        assert_eq!(
            (&seen.headers()["tenant"], &seen.headers()["content-length"]),
            (&7.into(), &7.into())
        );
    }
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn the_wrapped_policy_still_decides() {
    let server = redirecting(303, "/receipt").await;
    let client = nresilience::reqwest::build_client(builder(), Policy::none()).unwrap();
    assert_eq!(client.post(&server.url).send().await.unwrap().status(), 303);

    let server = Server::replying([Reply::with(302, &[("location", "/")], "")]).await;
    let client = nresilience::reqwest::build_client(builder(), Policy::limited(2)).unwrap();
    assert!(
        client
            .get(&server.url)
            .send()
            .await
            .unwrap_err()
            .is_redirect()
    );
    assert_eq!(server.count(), 3);
}

#[tokio::test]
async fn a_redirect_counts_only_for_its_own_request() {
    let (moved, busy) = (
        redirecting(303, "/").await,
        Server::replying([Reply::status(429)]).await,
    );
    let client = client(under(quick()));
    let (moved, busy) = tokio::join!(
        client.post(&moved.url).send(),
        client.post(&busy.url).send()
    );
    assert_eq!(
        [moved, busy].map(|response| response.unwrap().attempt_count()),
        [1, 3]
    );
}

#[tokio::test]
async fn the_response_after_a_redirect_proves_nothing_to_its_caller_either() {
    let (moved, busy) = (
        redirecting(303, "/").await,
        Server::replying([Reply::status(429)]).await,
    );
    for (server, proves) in [(moved, false), (busy, true)] {
        let response = client(under(quick()))
            .post(&server.url)
            .send()
            .await
            .unwrap();
        assert_eq!(response.verdict().proves_unsent(), proves);
        let error = response.ensure_success().unwrap_err();
        assert_eq!(error.verdict().proves_unsent(), proves);
    }
}

#[tokio::test]
async fn a_write_is_resent_when_its_proxy_is_down() {
    let (proxy, server) = (Closed::port(), Closed::port());
    let (resilience, attempts) = counting();
    let builder = builder().proxy(reqwest::Proxy::all(&proxy.url).unwrap());
    let client = nresilience::reqwest::build_client_with(builder, Policy::default(), resilience);
    client.unwrap().post(&server.url).send().await.unwrap_err();
    assert_eq!(attempts.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_later_middlewares_refusal_is_retried_in_any_chain() {
    struct Refusing;

    #[async_trait::async_trait]
    impl Middleware for Refusing {
        async fn handle(
            &self,
            _: reqwest::Request,
            _: &mut Extensions,
            _: Next<'_>,
        ) -> reqwest_middleware::Result<reqwest::Response> {
            Err(reqwest_middleware::Error::middleware(Error::refused(
                "a lease", None,
            )))
        }
    }

    let (resilience, attempts) = counting();
    let client = ClientBuilder::new(bare())
        .with(resilience)
        .with(Refusing)
        .build();
    client.post("http://api.test/").send().await.unwrap_err();
    assert_eq!(attempts.load(Ordering::Relaxed), 3);
}

#[tokio::test]
async fn a_function_knows_whether_its_payment_may_have_been_made() {
    let policy = quick().repeatable_if_unsent().build();
    let (plain, wrapped) = (reporting(), client(under(quick())));
    for (redirects, expected) in [(true, (2, true)), (false, (3, false))] {
        let start = || async {
            match redirects {
                true => redirecting(303, "/receipt").await,
                false => Server::replying([Reply::status(429)]).await,
            }
        };
        let server = start().await;
        let charge =
            || async { anyhow::Ok(plain.post(&server.url).send().await?.ensure_success()?) };
        let failure = policy.run(charge).await.unwrap_err();
        assert_eq!((server.count(), failure.may_have_run()), expected);

        let server = start().await;
        let charge =
            || async { anyhow::Ok(wrapped.post(&server.url).send().await?.ensure_success()?) };
        let failure = policy.run(charge).await.unwrap_err();
        assert_eq!((server.count(), failure.may_have_run()), expected);
    }
}

#[tokio::test]
async fn the_layer_resends_no_write_over_reqwest() {
    let server = redirecting(303, "/").await;
    let reqwest = service_fn(|request: http::Request<Body<String>>| async move {
        let response = bare().post(request.uri().to_string()).send().await;
        response.map(http::Response::<reqwest::Body>::from)
    });
    let post = http::Request::post(&server.url)
        .body(String::new())
        .unwrap();
    let response = HttpLayer::new(under(quick()))
        .layer(reqwest)
        .oneshot(post)
        .await;
    assert_eq!(
        (response.unwrap().status().as_u16(), server.count()),
        (429, 2)
    );
}

#[tokio::test]
async fn a_post_that_is_redirected_while_it_is_being_written_is_sent_once() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/import", listener.local_addr().unwrap());
    tokio::spawn(async move {
        // The connections stay open and unread, so hyper never finishes with a body.
        let mut open = Vec::new();
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            let status = match stream.read_u8().await.unwrap() {
                b'P' => "303 See Other\r\nlocation: /import",
                _ => "429 Too Many Requests\r\nconnection: close",
            };
            let head = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n");
            stream.write_all(head.as_bytes()).await.unwrap();
            open.push(stream);
        }
    });
    let post = client_with(bare(), under(quick())).post(url);
    let response = post.body(vec![0; 32 << 20]).send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.attempt_count()),
        (429, 1)
    );
}
