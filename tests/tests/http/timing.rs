//! How long a request may take: its own timeout, uploads, and bodies that fall silent.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Response;
use http_body_util::BodyExt;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::reqwest::{ClientWithMiddleware, ErrorExt, MiddlewareError};
use nresilience::tower::HttpLayer;
use nresilience::{Deadline, ErrorKind, Policy, PolicyBuilder};
use reqwest::Body;
use reqwest_middleware::RequestBuilder;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

const URL: &str = "http://api.test/";

/// A server that reads each body in a task of its own, as hyper does, and answers `after` that.
fn reading(policy: PolicyBuilder, after: Duration) -> ClientWithMiddleware {
    in_memory(under(policy), move |mut request| async move {
        let body = request.body_mut().take().unwrap_or_default();
        let read = tokio::spawn(body.collect()).await.unwrap().unwrap();
        sleep(after).await;
        Response::new(read.to_bytes().len().to_string().into())
    })
}

fn silent(policy: PolicyBuilder) -> ClientWithMiddleware {
    reading(policy, secs(1_000_000))
}

/// The seconds after which `request` fails, and its error.
async fn failure(request: RequestBuilder) -> (f64, MiddlewareError) {
    let began = Instant::now();
    let error = request.send().await.unwrap_err();
    (began.elapsed().as_secs_f64(), error)
}

#[tokio::test(start_paused = true)]
async fn a_requests_timeout_replaces_the_presets_bounds() {
    let client = reading(quick(), secs(200));
    for request in [client.get(URL), client.post(URL)] {
        let response = request.timeout(secs(300)).send().await.unwrap();
        assert_eq!(response.attempt_count(), 1);
    }
    let unbounded = client.get(URL).timeout(Duration::MAX);
    assert_eq!(unbounded.send().await.unwrap().status(), 200);
    for timeout in [0, 2, 120] {
        let (took, error) = failure(client.get(URL).timeout(secs(timeout))).await;
        assert_eq!(took, timeout as f64);
        assert!(
            error.is_timeout() && error.library_error().is_none(),
            "{error:?}"
        );
        assert_eq!(error.url().unwrap().as_str(), URL);
    }
}

#[tokio::test(start_paused = true)]
async fn a_requests_timeout_is_shared_by_its_attempts() {
    let given = Arc::new(Mutex::new(Vec::new()));
    let log = given.clone();
    let client = in_memory(under(quick().attempts(9)), move |request| {
        log.lock().unwrap().push(*request.timeout().unwrap());
        async {
            sleep(secs(40)).await;
            response(503, &[]).map(Body::from)
        }
    });
    assert_eq!(failure(client.get(URL).timeout(secs(100))).await.0, 100.0);
    assert_eq!(*given.lock().unwrap(), [100, 60, 20].map(secs));
}

#[tokio::test(start_paused = true)]
async fn written_bounds_hold_beside_a_requests_timeout() {
    for (policy, expected, kind) in [
        (
            quick().deadline(secs(5)),
            5.0,
            Some(ErrorKind::DeadlineExceeded),
        ),
        (quick().deadline(secs(500)), 120.0, None),
        (
            quick().attempt_timeout(secs(7)),
            21.0,
            Some(ErrorKind::AttemptTimeout),
        ),
        (quick().attempt_timeout(secs(50)), 120.0, None),
    ] {
        let (took, error) = failure(silent(policy).get(URL).timeout(secs(120))).await;
        assert_eq!(
            (took, error.library_error().map(|error| error.kind())),
            (expected, kind)
        );
        assert_eq!(error.is_timeout(), kind.is_none());
    }
}

#[tokio::test]
async fn the_expiry_of_a_requests_timeout_is_reqwests_own_error() {
    let server = Server::replying([Reply::silence()]).await;
    let (policy, events) = overheard(quick());
    let client = client(Resilience::new().policy(policy));
    let (_, error) = failure(client.get(&server.url).timeout(ms(200))).await;
    assert!(matches!(&error, MiddlewareError::Reqwest(error) if error.is_timeout()));
    let last = events.lock().unwrap().pop().unwrap();
    assert!(
        last.contains("attempt_count: 1") && last.contains("DeadlineExceeded"),
        "{last}"
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_error_of_a_presets_bound_says_how_to_raise_it() {
    let (_, error) = failure(silent(quick()).post(URL)).await;
    assert_eq!(
        error.to_string(),
        "http: the call ran out of time after 30s (set by `deadline`); to allow longer, \
         call `.timeout(..)` on the request, or give the policy a `deadline`"
    );
    let (_, error) = failure(silent(quick().deadline(secs(30))).post(URL)).await;
    assert_eq!(
        error.to_string(),
        "http: the call ran out of time after 30s (set by `deadline`)"
    );
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_keeps_moving_is_not_cut() {
    let upload = reading(quick(), secs(29))
        .put(URL)
        .body(paced([(29, 1); 100]));
    assert_eq!(upload.send().await.unwrap().text().await.unwrap(), "102400");
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_stops_is_cut_once_what_it_sent_has_had_its_time() {
    for (chunks, expected) in [
        (&[][..], 30.0),
        (&[(20, 16)], 50.5),
        (&[(0, 320), (1, 320)], 50.0),
        (&[(0, 320), (35, 32)], 66.0),
        (&[(7, 32 << 10)], 307.0),
        (&[(31, 32)], 30.0),
    ] {
        let (took, error) = failure(silent(quick()).put(URL).body(paced(chunks))).await;
        assert_eq!(took, expected, "{chunks:?}");
        assert!(error.to_string().contains("to allow longer"), "{error}");
    }
}

/// At 32 KiB a second, the one chunk takes longer than any stream may be ahead.
#[tokio::test(start_paused = true)]
async fn the_progress_of_one_large_chunk_shows() {
    let client = in_memory(Resilience::new(), |mut request| async move {
        let (mut body, mut length) = (request.body_mut().take().unwrap(), 0);
        while let Some(frame) = body.frame().await {
            let bytes = frame.unwrap().into_data().unwrap().len();
            length += bytes;
            sleep(secs(bytes as u64 >> 15)).await;
        }
        Response::new(length.to_string().into())
    });
    let response = client.put(URL).body(paced([(0, 16 << 10)])).send().await;
    assert_eq!(response.unwrap().text().await.unwrap(), "16777216");
}

#[tokio::test(start_paused = true)]
async fn progress_postpones_no_bound_that_was_written() {
    let upload = |policy| failure(silent(policy).put(URL).body(paced([(1, 64); 500])));
    assert_eq!(upload(quick().deadline(secs(40))).await.0, 40.0);
    assert_eq!(upload(quick().attempt_timeout(secs(40))).await.0, 40.0);
    let scoped = Deadline::after(secs(100)).scope(upload(quick().ambient_deadline(true)));
    assert_eq!(scoped.await.0, 100.0);
    let own = silent(quick()).put(URL).body(paced([(1, 64); 500]));
    assert_eq!(failure(own.timeout(secs(45))).await.0, 45.0);
}

#[tokio::test(start_paused = true)]
async fn an_upload_from_memory_gets_a_second_for_each_32_kib() {
    let kib = |size: usize| vec![0; size << 10];
    assert_eq!(
        failure(silent(quick()).post(URL).body(kib(31))).await.0,
        30.0
    );
    assert_eq!(
        failure(silent(quick()).post(URL).body(kib(3200))).await.0,
        130.0
    );
    let written = silent(quick().deadline(secs(30)));
    assert_eq!(failure(written.post(URL).body(kib(3200))).await.0, 30.0);

    let fake = Fake::slow(under(quick()), |_, _| (secs(1000), response(200, &[])));
    let put = http::Request::put(URL).header("idempotency-key", "7");
    let put = put.body("x".repeat(160 << 10));
    let failure = fake.send_whole(put.unwrap()).await.unwrap_err();
    assert_eq!(fake.arrivals(), [0, 15_000, 30_000]);
    let text = failure.library_error().unwrap().to_string();
    assert!(
        text.ends_with("35s (set by `deadline`); to allow longer, give the policy a `deadline`"),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_layer_follows_an_upload_too() {
    let server = service_fn(
        |request: http::Request<nresilience::tower::Body<Body>>| async {
            let length = request.into_body().collect().await?.to_bytes().len();
            Ok::<_, tower::BoxError>(Response::new(length.to_string()))
        },
    );
    let request = http::Request::put(URL).body(paced([(20, 1); 10])).unwrap();
    let response = HttpLayer::default().layer(server).oneshot(request).await;
    assert_eq!(
        response.unwrap().collect().await.unwrap().to_bytes(),
        "10240"
    );
}

#[tokio::test(start_paused = true)]
async fn the_preset_of_an_enclosing_call_makes_room_for_a_long_request() {
    type Request = fn(&ClientWithMiddleware) -> RequestBuilder;
    let requests: [Request; 3] = [
        |client| client.put(URL).body(paced([(9, 1280); 20])),
        |client| client.put(URL).body(vec![0; 3200 << 10]),
        |client| client.get(URL).timeout(secs(60)),
    ];
    for request in requests {
        let client = reading(quick(), secs(45));
        let send = || request(&client).send();
        let (preset, written) = (quick().build(), quick().deadline(secs(20)).build());
        let report = preset.run(send).report().await.unwrap();
        assert_eq!(report.attempt_count(), 1);
        let began = Instant::now();
        written.run(send).await.unwrap_err();
        assert_eq!(began.elapsed(), secs(20));
    }
}

#[tokio::test(start_paused = true)]
async fn short_timeouts_do_not_keep_an_enclosing_call_alive() {
    let client = reading(quick(), secs(1));
    let poll = || async {
        while client.get(URL).timeout(secs(5)).send().await?.status() == 200 {}
        Ok::<_, MiddlewareError>(())
    };
    let began = Instant::now();
    quick().build().run(poll).await.unwrap_err();
    assert_eq!(began.elapsed(), secs(30));
}

#[tokio::test(start_paused = true)]
async fn an_enclosing_retry_does_not_inherit_the_time_of_the_upload_before_it() {
    let (client, began) = (reading(quick(), Duration::ZERO), Instant::now());
    let starts = Mutex::new(Vec::new());
    let work = || async {
        starts.lock().unwrap().push(began.elapsed().as_secs());
        if began.elapsed().is_zero() {
            client.put(URL).body(paced([(0, 3200)])).send().await?;
        }
        pending::<Result<(), MiddlewareError>>().await
    };
    quick().build().run(work).await.unwrap_err();
    assert_eq!(*starts.lock().unwrap(), [0, 110, 120]);
}

#[tokio::test(start_paused = true)]
async fn how_long_a_body_may_be_silent() {
    let idle = |seconds| quick().idle_timeout(secs(seconds));
    // The policy, whether the length is known, the request's timeout, and when the body fails.
    for (policy, has_length, timeout, expected) in [
        (quick(), true, None, Some(10)),
        (quick(), false, None, None),
        (quick().attempt_timeout(secs(3)), true, None, Some(3)),
        (quick().attempt_timeout(secs(3)), false, None, None),
        (quick(), true, Some(secs(9000)), None),
        (idle(60), true, None, Some(60)),
        (idle(60), false, None, Some(60)),
        (idle(60), false, Some(secs(9000)), Some(60)),
        (quick().idle_timeout(Duration::MAX), true, None, None),
    ] {
        let client = in_memory(under(policy), move |_| async move {
            let headers: Headers<'_> = if has_length {
                &[("content-length", "1024")]
            } else {
                &[]
            };
            response(200, headers).map(|_| paced([(3600, 1)]))
        });
        let request = timeout
            .into_iter()
            .fold(client.get(URL), RequestBuilder::timeout);
        let began = Instant::now();
        let error = request.send().await.unwrap().bytes().await.err();
        assert!(error.iter().all(reqwest::Error::is_timeout));
        let failed = error.map(|_| began.elapsed().as_secs());
        assert_eq!(failed, expected, "{policy:?} {has_length} {timeout:?}");
    }
}

#[test]
fn a_zero_idle_timeout_is_refused() {
    let problem = Policy::http()
        .idle_timeout(Duration::ZERO)
        .try_build()
        .unwrap_err();
    assert!(
        problem.to_string().contains("a zero `idle_timeout`"),
        "{problem}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_deadline_header_is_never_zero() {
    let policy = quick().deadline(Duration::from_micros(400));
    let fake = Fake::new(under(policy).send_deadline(), |_| response(200, &[]));
    fake.get().await.unwrap();
    assert_eq!(fake.header("x-deadline-ms"), ["1"]);
}

/// A server that takes these seconds over its requests, and when each of them arrived.
fn taking(seconds: &'static [u64]) -> (ClientWithMiddleware, Arc<Mutex<Vec<u64>>>) {
    let (began, arrivals) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let log = arrivals.clone();
    let client = in_memory(Resilience::new(), move |_| {
        let mut log = log.lock().unwrap();
        let takes = secs(seconds[log.len()]);
        log.push(began.elapsed().as_secs());
        async move { (sleep(takes).await, Response::new("".into())).1 }
    });
    (client, arrivals)
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_runs_on_beside_its_copies() {
    for (seconds, took, arrived) in [
        ([12, 12].as_slice(), 12, [0, 10].as_slice()),
        (&[29, 29, 29], 29, &[0, 10, 20]),
        (&[99, 1], 11, &[0, 10]),
        (&[99, 99, 1], 21, &[0, 10, 20]),
    ] {
        let ((client, arrivals), began) = (taking(seconds), Instant::now());
        assert_eq!(client.get(URL).send().await.unwrap().status(), 200);
        assert_eq!(began.elapsed(), secs(took));
        assert_eq!(*arrivals.lock().unwrap(), arrived);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_write_is_sent_once_although_it_could_be_repeated() {
    let (client, arrivals) = taking(&[29; 3]);
    for request in [client.put(URL), client.delete(URL)] {
        assert_eq!(request.send().await.unwrap().status(), 200);
    }
    assert_eq!(*arrivals.lock().unwrap(), [0, 29]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_write_with_a_key_outlasts_the_conflict_of_its_copy() {
    let client = in_memory(Resilience::new(), |_| async {
        match nresilience::Attempt::current().unwrap().number() {
            1 => (sleep(secs(15)).await, response(201, &[])).1,
            _ => response(409, &[]),
        }
        .map(Into::into)
    });
    let post = client.post(URL).header("idempotency-key", "7");
    let response = post.send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.attempt_count()),
        (201, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_that_is_sheddable_has_no_copy() {
    let policy = nresilience::Policy::http().ambient_criticality(true);
    let sent = Arc::new(Mutex::new(0));
    let count = sent.clone();
    let client = in_memory(Resilience::new().policy(policy.build()), move |_| {
        *count.lock().unwrap() += 1;
        async { (sleep(secs(25)).await, Response::new("".into())).1 }
    });
    let read = nresilience::Criticality::Sheddable.scope(client.get(URL).send());
    assert_eq!(read.await.unwrap().status(), 200);
    assert_eq!(*sent.lock().unwrap(), 1);
}
