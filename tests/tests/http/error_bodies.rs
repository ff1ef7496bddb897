//! What a `StatusError` keeps of a failed response.

use futures_util::stream;
use nresilience::http::ResponseExt;
use nresilience::{Classify, Verdict};

use crate::support::*;

#[tokio::test]
async fn the_error_keeps_the_headers_and_the_start_of_the_body_and_prints_neither() {
    let headers = [("x-request-id", "req-77"), ("retry-after", "7")];
    let server = Server::replying([Reply::with(429, &headers, "slow down, secret")]).await;
    let request = bare().get(&server.url);
    let task = tokio::spawn(async {
        request
            .send()
            .await
            .unwrap()
            .ensure_success_with_body(9)
            .await
    });
    let error = task.await.unwrap().unwrap_err();

    assert_eq!(error.body(), b"slow down");
    assert_eq!(error.headers()["x-request-id"], "req-77");
    assert_eq!(error.verdict(), Verdict::throttled().after(secs(7)));
    let printed = format!("{error} {error:?} {error:#?}");
    assert!(
        !printed.contains("slow") && !printed.contains("req-77"),
        "{printed}"
    );
}

#[test]
fn without_a_body_it_still_has_the_headers() {
    let error = response(404, &[("x-id", "1")])
        .ensure_success()
        .unwrap_err();
    assert_eq!(error.headers()["x-id"], "1");
    assert_eq!(error.body(), b"");
    assert_eq!(error, response(404, &[]).ensure_success().unwrap_err());
}

#[tokio::test]
async fn a_success_is_not_read() {
    let server = Server::replying([Reply::with(200, &[], "all of it")]).await;
    let response = bare().get(&server.url).send().await.unwrap();
    let response = response.ensure_success_with_body(2).await.unwrap();
    assert_eq!(response.text().await.unwrap(), "all of it");
}

#[tokio::test]
async fn a_body_that_is_cut_or_endless_still_gives_the_status() {
    let cut = "HTTP/1.1 400 \r\ncontent-length: 100\r\n\r\npart";
    let server = Server::replying([Reply::Close(cut.into())]).await;
    let cut = bare().get(&server.url).send().await.unwrap();
    let error = cut.ensure_success_with_body(usize::MAX).await.unwrap_err();
    assert_eq!((error.status().as_u16(), error.body()), (400, &b"part"[..]));

    let endless = stream::repeat_with(|| std::io::Result::Ok("abc"));
    let endless = response(500, &[]).map(|_| reqwest::Body::wrap_stream(endless));
    let error = endless.ensure_success_with_body(7).await.unwrap_err();
    assert_eq!(error.body(), b"abcabca");
}

#[tokio::test(start_paused = true)]
async fn a_body_that_stalls_does_not_cost_the_status() {
    let stalling = || {
        http::Response::builder()
            .status(400)
            .body(paced([(0, 3), (3600, 1)]))
            .unwrap()
    };
    let (result, took) = nresilience_tests::timed(stalling().ensure_success_with_body(4096)).await;
    assert_eq!(
        (result.unwrap_err().body().len(), took),
        (3 << 10, secs(10))
    );

    let policy = nresilience::Policy::http().build();
    let call = policy.run(|| async { stalling().ensure_success_with_body(4096).await.map(drop) });
    let (result, took) = nresilience_tests::timed(call).await;
    assert_eq!(
        (result.unwrap_err().verdict(), took),
        (Verdict::PERMANENT, secs(5))
    );
}
