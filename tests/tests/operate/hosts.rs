//! An HTTP client, which keeps state for each host.

use axum::Router;
use axum::http::StatusCode;
use nresilience::http::Resilience;
use nresilience::{BreakerState, Policy, config, health};
use nresilience_tests::{exact, opens_after, secs};
use tokio::net::TcpListener;
use tracing::level_filters::LevelFilter;

use crate::logs::{listen, printed};
use crate::metrics::Scraper;
use crate::turn;

/// The host and port of a server that is always unavailable, until the runtime ends.
async fn unavailable() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let routes = Router::new().fallback(async || StatusCode::BAD_GATEWAY);
    tokio::spawn(axum::serve(listener, routes).into_future());
    host
}

async fn get(resilience: &Resilience, host: &str) {
    let plain = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = reqwest_middleware::ClientBuilder::new(plain).with(resilience.clone());
    let request = client.build().get(format!("http://{host}/private?token=1"));
    assert_eq!(request.send().await.unwrap().status(), 502);
}

#[tokio::test]
async fn a_client_registers_in_one_line_and_names_its_troubled_hosts() {
    let _turn = turn().await;
    let breaker = opens_after(2).break_for(secs(3_600));
    let resilience = Resilience::new().policy(exact().name("client").breaker(breaker).build());
    health::register(&resilience);
    config::apply_toml("policy.client = { attempts = 1, breaker.consecutive_failures = 1 }")
        .unwrap();
    let host = unavailable().await;
    get(&resilience, &host).await;

    let report = health::report();
    let keys = report.policy("client").unwrap().keys.as_ref().unwrap();
    let troubled = keys
        .troubled
        .iter()
        .map(|key| (key.host.as_ref(), key.breaker));
    assert_eq!(
        Vec::from_iter(troubled),
        [(Some(&host), BreakerState::Open)]
    );
}

#[tokio::test]
async fn a_host_is_a_label_only_when_asked_for() {
    let (scraper, host) = (Scraper::new(), unavailable().await);
    let once = Policy::http().attempts(1);
    for policy in [once.name("asks").host_labels(true).build(), once.build()] {
        get(&Resilience::new().policy(policy), &host).await;
    }
    assert_eq!(
        scraper.samples("calls_total"),
        [
            format!(r#"calls_total{{policy="asks",host="{host}",outcome="attempts_exhausted"}} 1"#),
            r#"calls_total{policy="http",outcome="attempts_exhausted"} 1"#.into(),
        ]
    );
    assert_eq!(scraper.samples(&host).len(), 6);
    assert_eq!(scraper.samples("private"), [""; 0]);
}

#[tokio::test]
async fn the_warning_of_a_failed_response_has_its_status() {
    let host = unavailable().await;
    listen(LevelFilter::WARN);
    get(
        &Resilience::new().policy(exact().no_backoff().build()),
        &host,
    )
    .await;
    assert_eq!(
        printed(),
        [format!(
            r#"WARN call gave up policy="default" host="{host}" reason="attempts_exhausted" attempts=3 left_out=0 error="HTTP status 502""#
        )]
    );
}
