//! Writes, redirects and timeouts through nginx, over HTTP/1.1 and HTTP/2, with and without TLS.

use futures_util::future::join_all;
use http::Version;
use nresilience::http::ResponseExt;
use nresilience::reqwest::{ClientWithMiddleware, MiddlewareError, build_client_with, client_with};
use nresilience::{Backoff, PolicyBuilder};
use reqwest::{Certificate, redirect};

use crate::support::*;

/// nginx, and the application behind it.
struct Site {
    url: String,
    version: Version,
    certificate: Certificate,
    shop: Server,
    _nginx: Nginx,
    _closed: Closed,
}

impl Site {
    async fn each() -> Vec<Self> {
        let kinds = [Version::HTTP_11, Version::HTTP_2].map(|it| [(it, false), (it, true)]);
        let starts = kinds.concat().into_iter();
        join_all(starts.map(|(version, tls)| Self::start(version, tls))).await
    }

    /// The shop serves `/charge/STATUS/TARGET`, and redirects to `TARGET` with `STATUS`.
    async fn start(version: Version, tls: bool) -> Self {
        let closed = Closed::port();
        let gone = closed.url.clone();
        let shop = Server::start(move |_, request| {
            match request.uri().path().split('/').collect::<Vec<_>>()[1..] {
                ["charge", status, target] => {
                    let location = if target == "gone" { &gone } else { "/receipt" };
                    Reply::with(status.parse().unwrap(), &[("location", location)], "")
                }
                ["silent"] => Reply::silence(),
                _ => Reply::status(201),
            }
        })
        .await;
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let files = [
            ("cert", own.cert.pem()),
            ("key", own.signing_key.serialize_pem()),
        ];
        let directives = format!(
            "ssl_certificate cert; ssl_certificate_key key; client_max_body_size 0;
             client_body_buffer_size 4m; absolute_redirect off; limit_req_status 429;
             location = /receipt {{ return 429; }}
             location = /old {{ return 308 /orders; }}
             location = /limited {{ limit_req zone=all burst=3 nodelay; proxy_pass {0}; }}
             location / {{ proxy_pass {0}; }}",
            shop.url
        );
        let (scheme, ssl) = if tls { ("https", "ssl") } else { ("http", "") };
        let http2 = if version == Version::HTTP_2 {
            "http2"
        } else {
            ""
        };
        let nginx = Nginx::serving(&format!("{ssl} {http2}"), &directives, &files).await;
        Self {
            url: nginx.url.replacen("http", scheme, 1),
            version,
            certificate: Certificate::from_der(own.cert.der()).unwrap(),
            shop,
            _nginx: nginx,
            _closed: closed,
        }
    }

    /// One from a builder, and one around a client that is already built.
    fn clients(&self, policy: PolicyBuilder) -> [ClientWithMiddleware; 2] {
        let builder = || {
            let builder = builder().tls_certs_only([self.certificate.clone()]);
            match self.version {
                Version::HTTP_2 => builder.http2_prior_knowledge(),
                _ => builder,
            }
        };
        [
            build_client_with(builder(), redirect::Policy::default(), under(policy)).unwrap(),
            client_with(builder().build().unwrap(), under(policy)),
        ]
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_charge_that_is_redirected_to_a_throttled_or_dead_page_is_made_once() {
    for site in Site::each().await {
        let mut charges = 0;
        for client in site.clients(quick().no_breaker().no_budget()) {
            for method in ["POST", "PATCH"] {
                for (status, body) in [(301, "10"), (302, "10"), (303, "10"), (303, "")] {
                    let charge = |target| {
                        let url = format!("{}/charge/{status}/{target}", site.url);
                        client
                            .request(method.parse().unwrap(), url)
                            .body(body)
                            .send()
                    };
                    let response = charge("receipt").await.unwrap();
                    assert_eq!(
                        (response.status().as_u16(), response.version()),
                        (429, site.version)
                    );
                    assert!(charge("gone").await.unwrap_err().is_connect());
                    charges += 2;
                    assert_eq!(site.shop.count(), charges, "{} {method} {status}", site.url);
                }
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn posts_that_limit_req_turns_away_are_resent_and_arrive_once() {
    let backoff = Backoff::new().throttled_base(ms(50)).max_delay(ms(300));
    let policy = quick()
        .no_budget()
        .attempts(200)
        .deadline(secs(120))
        .backoff(backoff);
    let runs = Site::each().await.into_iter().map(|site| async move {
        for (index, client) in site.clients(policy).into_iter().enumerate() {
            let url = format!("{}/limited", site.url);
            let post = |number| client.post(&url).body(format!("{index}-{number}")).send();
            let posts = join_all((0..12).map(post))
                .await
                .into_iter()
                .map(Result::unwrap);
            let (statuses, attempts): (Vec<_>, Vec<_>) = posts
                .map(|post| (post.status().as_u16(), post.attempt_count()))
                .unzip();
            assert_eq!(statuses, [201; 12], "{} {:?}", site.url, site.version);
            assert!(attempts.iter().any(|&attempts| attempts > 1));
        }
        assert_eq!(site.shop.orders().len(), 24);
    });
    join_all(runs).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn bodies_arrive_whole_after_a_308_and_from_a_stream() {
    for site in Site::each().await {
        for client in site.clients(quick()) {
            let moved = client.post(format!("{}/old", site.url)).body("3 bolts");
            assert_eq!(moved.send().await.unwrap().url().path(), "/orders");
            let upload = client
                .put(&site.url)
                .body(paced([(0, 1), (0, 1000), (0, 1)]));
            assert_eq!(upload.send().await.unwrap().status(), 201);
        }
        let lengths: Vec<_> = site
            .shop
            .seen()
            .iter()
            .map(|seen| seen.body().len())
            .collect();
        assert_eq!(lengths, [7, 1002 << 10, 7, 1002 << 10]);
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_requests_timeout_ends_its_call_with_reqwests_error() {
    let runs = Site::each().await.into_iter().map(|site| async move {
        let [client, _] = site.clients(quick());
        let get = client.get(format!("{}/silent", site.url)).timeout(secs(2));
        let error = get.send().await.unwrap_err();
        assert!(
            matches!(&error, MiddlewareError::Reqwest(error) if error.is_timeout()),
            "{error:?}"
        );
        assert_eq!(site.shop.final_count().await, 1);
    });
    join_all(runs).await;
}
