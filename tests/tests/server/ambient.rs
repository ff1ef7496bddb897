//! The deadline and criticality of an inbound request.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use axum::{Router, routing::get};
use http::{HeaderName, HeaderValue, Request};
use nresilience::Criticality::{self, Critical, Sheddable, SheddablePlus};
use nresilience::server::AmbientLayer;
use nresilience::{Deadline, Policy};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::ms;
use crate::servers::{Running, http_client};

type Seen = (Criticality, Option<Duration>);

fn seen() -> Seen {
    (
        Criticality::current(),
        Deadline::current().map(|deadline| deadline.time_left()),
    )
}

fn request<V: AsRef<[u8]>>(headers: &[(&'static str, V)]) -> Request<()> {
    let mut request = Request::new(());
    for (name, value) in headers {
        request
            .headers_mut()
            .append(*name, HeaderValue::from_bytes(value.as_ref()).unwrap());
    }
    request
}

async fn through<V: AsRef<[u8]>>(layer: &AmbientLayer, headers: &[(&'static str, V)]) -> Seen {
    let handler = service_fn(|_| async { Ok::<_, Infallible>(seen()) });
    layer
        .layer(handler)
        .oneshot(request(headers))
        .await
        .unwrap()
}

async fn time_left(name: &'static str, value: &str) -> Option<Duration> {
    through(&AmbientLayer::new(), &[(name, value)]).await.1
}

#[tokio::test(start_paused = true)]
async fn both_values_hold_in_call_and_in_the_future_and_nowhere_else() {
    let mut service = AmbientLayer::new().layer(service_fn(|_| {
        let in_call = seen();
        async move {
            sleep(ms(100)).await;
            Ok::<_, Infallible>([in_call, seen()])
        }
    }));
    let future = service.call(request(&[
        ("x-deadline-ms", "500"),
        ("x-criticality", "Sheddable"),
    ]));
    assert_eq!(seen(), (Critical, None));
    sleep(ms(50)).await;
    assert_eq!(
        future.await.unwrap(),
        [(Sheddable, Some(ms(500))), (Sheddable, Some(ms(350)))]
    );
    assert_eq!(seen(), (Critical, None));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_call_leaves_nothing_behind() {
    let mut service = AmbientLayer::new().layer(service_fn(|request: Request<()>| {
        assert!(request.headers().is_empty());
        ready(Ok::<_, Infallible>(()))
    }));
    let call = || {
        service.call(request(&[
            ("x-deadline-ms", "5"),
            ("x-criticality", "Sheddable"),
        ]))
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).is_err());
    assert_eq!(seen(), (Critical, None));
}

#[tokio::test(start_paused = true)]
async fn milliseconds() {
    for (value, millis) in [
        ("250", 250),
        (" 250\t", 250),
        ("0", 0),
        ("000000000000000000000007", 7),
    ] {
        assert_eq!(
            time_left("x-deadline-ms", value).await,
            Some(ms(millis)),
            "{value}"
        );
    }
    for value in [
        "",
        " ",
        "-1",
        "+1",
        "1.5",
        "1e3",
        "NaN",
        "5ms",
        "1, 2",
        "١٢",
        &"9".repeat(100_000),
    ] {
        assert_eq!(time_left("x-deadline-ms", value).await, None, "{value:.20}");
    }
}

#[tokio::test(start_paused = true)]
async fn grpc_timeouts() {
    for (value, nanos) in [
        ("2H", 7_200_000_000_000),
        ("2M", 120_000_000_000),
        ("2S", 2_000_000_000),
        ("2m", 2_000_000),
        ("2u", 2_000),
        ("99999999n", 99_999_999),
        ("0m", 0),
    ] {
        assert_eq!(
            time_left("grpc-timeout", value).await,
            Some(Duration::from_nanos(nanos)),
            "{value}"
        );
    }
    for value in [
        "",
        "S",
        "5",
        "5s",
        "-5S",
        "+5S",
        "1.5S",
        "100000000n",
        "5é",
        "99999999H",
    ] {
        assert_eq!(time_left("grpc-timeout", value).await, None, "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn criticalities() {
    for (value, level) in [
        ("Sheddable", Sheddable),
        (" SHEDDABLE_PLUS ", SheddablePlus),
        ("CriticalPlus", Critical),
        ("urgent", Critical),
        ("Sheddablé", Critical),
        ("", Critical),
    ] {
        assert_eq!(
            through(&AmbientLayer::new(), &[("x-criticality", value)]).await,
            (level, None)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_strictest_readable_value_counts() {
    let mut headers = vec![
        ("x-deadline-ms", "soon"),
        ("x-deadline-ms", "900"),
        ("x-deadline-ms", "700"),
        ("grpc-timeout", "1S"),
        ("x-criticality", "Critical"),
        ("x-criticality", "?"),
        ("x-criticality", "SheddablePlus"),
    ];
    assert_eq!(
        through(&AmbientLayer::new(), &headers).await,
        (SheddablePlus, Some(ms(700)))
    );
    headers.push(("grpc-timeout", "300m"));
    assert_eq!(
        through(&AmbientLayer::new(), &headers).await.1,
        Some(ms(300))
    );
}

#[tokio::test(start_paused = true)]
async fn the_reserve_comes_off_the_callers_time_and_the_maximum_caps_the_rest() {
    let layer = AmbientLayer::new().max_deadline(ms(1000)).reserve(ms(50));
    let huge = "9".repeat(50);
    for (value, left) in [
        ("500", 450),
        ("50", 0),
        ("10", 0),
        ("1040", 990),
        ("5000", 1000),
        (&huge, 1000),
        ("?", 1000),
    ] {
        assert_eq!(
            through(&layer, &[("x-deadline-ms", value)]).await.1,
            Some(ms(left)),
            "{value}"
        );
    }
    assert_eq!(through::<&str>(&layer, &[]).await.1, Some(ms(1000)));

    let all_reserved = AmbientLayer::new().reserve(Duration::MAX);
    assert_eq!(
        through(&all_reserved, &[("x-deadline-ms", "5")]).await.1,
        Some(ms(0))
    );
    assert_eq!(through::<&str>(&all_reserved, &[]).await.1, None);
}

#[tokio::test(start_paused = true)]
async fn headers_can_be_renamed_and_criticality_turned_off() {
    let headers = [
        ("x-deadline-ms", "100"),
        ("budget", "200"),
        ("x-criticality", "Sheddable"),
        ("tier", "SheddablePlus"),
    ];
    let renamed = AmbientLayer::new()
        .deadline_header(HeaderName::from_static("budget"))
        .criticality_header(HeaderName::from_static("tier"));
    assert_eq!(
        through(&renamed, &headers).await,
        (SheddablePlus, Some(ms(200)))
    );
    assert_eq!(
        through(&AmbientLayer::new().no_criticality(), &headers).await,
        (Critical, Some(ms(100)))
    );
}

#[tokio::test(start_paused = true)]
async fn no_header_value_escapes_the_maximum_or_outranks_local_work() {
    let layer = AmbientLayer::new().max_deadline(ms(1000)).reserve(ms(1));
    let pieces: [&[u8]; 14] = [
        b"0",
        b"7",
        b"99999999",
        b"18446744073709551616",
        b"H",
        b"m",
        b"n",
        b"-",
        b" ",
        b"\xff",
        b"\xc3\xa9",
        b"critical",
        b"sheddable",
        b"plus",
    ];
    let mut random = fastrand::Rng::with_seed(4);
    let mut value = || -> Vec<u8> {
        (0..random.usize(..4))
            .flat_map(|_| pieces[random.usize(..pieces.len())])
            .copied()
            .collect()
    };
    for _ in 0..5000 {
        let headers = [
            ("x-deadline-ms", value()),
            ("grpc-timeout", value()),
            ("x-criticality", value()),
        ];
        let (level, left) = through(&layer, &headers).await;
        assert!(
            level <= Critical && left.unwrap() <= ms(1000),
            "{headers:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn reading_allocates_nothing() {
    let mut service = AmbientLayer::new().layer(service_fn(|_| ready(Ok::<_, Infallible>(()))));
    let request = request(&[
        ("x-deadline-ms", "500"),
        ("grpc-timeout", "1S"),
        ("x-criticality", "Sheddable"),
    ]);
    assert_eq!(
        allocation_counter::measure(|| drop(service.call(request))).count_total,
        0
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_in_an_axum_handler_ends_at_the_callers_deadline() {
    static SEARCH: Policy = Policy::builder().ambient_deadline(true).build();
    let search = || async {
        SEARCH
            .run(pending::<io::Result<()>>)
            .await
            .map_err(|failure| failure.library_error().unwrap().clone())
    };
    let app = Router::new()
        .route("/", get(search))
        .layer(AmbientLayer::new().reserve(ms(20)));
    let began = Instant::now();
    let response = app
        .oneshot(request(&[("x-deadline-ms", "300")]).map(|()| String::new()))
        .await
        .unwrap();
    assert_eq!(
        (response.status().as_u16(), began.elapsed()),
        (504, ms(280))
    );
}

#[tokio::test]
async fn requests_on_one_hyper_connection_each_have_their_own_values() {
    let server = Running::start(|listener| async move {
        let handler = service_fn(|_| async {
            let (level, left) = seen();
            Ok::<_, Infallible>(http::Response::new(format!("{level} {}", left.is_some())))
        });
        let service =
            hyper_util::service::TowerToHyperService::new(AmbientLayer::new().layer(handler));
        let socket = hyper_util::rt::TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http1::Builder::new()
            .serve_connection(socket, service)
            .await
    })
    .await;
    let client = http_client();
    let labelled = client
        .get(server.url())
        .header("X-Criticality", "Sheddable")
        .header("X-Deadline-Ms", 60_000);
    assert_eq!(
        labelled.send().await.unwrap().text().await.unwrap(),
        "Sheddable true"
    );
    let plain = client.get(server.url());
    assert_eq!(
        plain.send().await.unwrap().text().await.unwrap(),
        "Critical false"
    );
}
