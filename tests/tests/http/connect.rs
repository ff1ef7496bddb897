//! The verdict of a connect that failed, and what it proves.

use std::future::ready;

use nresilience::tower::{Body, HttpLayer};
use nresilience::{Classify, Verdict};
use reqwest::dns::{Name, Resolve, Resolving};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{Closed, Reply, Server, bare, quick, under};

/// A resolver whose every answer is an error that quotes the name.
struct Unresolved;

impl Resolve for Unresolved {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(ready(Err(format!("{} is unknown", name.as_str()).into())))
    }
}

fn unresolving() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy();
    builder.dns_resolver(Unresolved).build().unwrap()
}

fn judged(error: &impl Classify) -> (Verdict, bool) {
    (error.verdict(), error.verdict().proves_unsent())
}

#[tokio::test]
async fn no_host_name_makes_a_failed_lookup_permanent() {
    for url in ["http://certificate/", "http://a.certificates.test/"] {
        let error = unresolving().get(url).send().await.unwrap_err();
        assert_eq!(judged(&error), (Verdict::TRANSIENT, true), "{url}");
    }
}

#[tokio::test]
async fn a_lookup_that_followed_a_request_to_an_address_proves_nothing() {
    let moved = Reply::with(303, &[("location", "http://elsewhere.test/")], "");
    let server = Server::replying([moved]).await;
    let error = unresolving().post(&server.url).send().await.unwrap_err();
    assert_eq!(judged(&error), (Verdict::TRANSIENT, false));
}

#[tokio::test]
async fn a_failed_connect_of_the_bodys_source_proves_nothing() {
    let (closed, server) = (Closed::port(), Server::replying([Reply::silence()]).await);
    let source = futures_util::stream::once(bare().get(&closed.url).send());
    let chunks = futures_util::TryStreamExt::map_ok(source, |_| "");
    let upload = bare()
        .post(&server.url)
        .body(reqwest::Body::wrap_stream(chunks));
    let error = upload.send().await.unwrap_err();
    assert!(error.is_connect());
    assert!(!error.verdict().proves_unsent());
}

#[tokio::test]
async fn a_layer_over_reqwest_retries_a_read_whatever_its_url_and_no_redirected_write() {
    let closed = Closed::port();
    let server = Server::replying([Reply::with(303, &[("location", &closed.url)], "")]).await;
    let refused = format!("{}/certificate", closed.url);
    for (method, url, attempts) in [("GET", &refused, 3), ("POST", &server.url, 1)] {
        let send = service_fn(|request: http::Request<Body<String>>| async move {
            let response = bare()
                .request(request.method().clone(), request.uri().to_string())
                .send()
                .await;
            response.map(http::Response::<reqwest::Body>::from)
        });
        let layer = HttpLayer::new(under(quick()));
        let request = http::Request::builder().method(method).uri(url);
        let request = request.body(String::new()).unwrap();
        let failure = layer.layer(send).oneshot(request).await.unwrap_err();
        assert_eq!(failure.attempt_count(), attempts, "{url}");
    }
}

#[tokio::test]
async fn a_proxy_that_asks_for_credentials_is_permanent() {
    use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
    use hyper_util::{client::legacy::Client, rt::TokioExecutor};

    for (status, attempts) in [(407, 1), (502, 3)] {
        let proxy = Server::replying([Reply::status(status)]).await;
        let tunnel = Tunnel::new(proxy.url.parse().unwrap(), HttpConnector::new());
        let client = Client::builder(TokioExecutor::new()).build(tunnel);
        let layer = HttpLayer::new(under(quick()));
        let request = http::Request::get(&proxy.url).body(String::new()).unwrap();
        let failure = layer.layer(client).oneshot(request).await.unwrap_err();
        assert_eq!(failure.attempt_count(), attempts, "{failure:?}");
    }
}
