//! Bodies that are made anew for each attempt.

use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http_body_util::BodyExt;
use nresilience::http::{RequestOptions, Resilience, ResponseExt};
use nresilience::reqwest::reqwest_middleware::ClientBuilder;
use nresilience::tower::{Body, HttpLayer};
use nresilience::{Breaker, Classify, Verdict};
use reqwest::multipart::Form;
use tempfile::NamedTempFile;
use tokio::fs::File;
use tokio::time::Instant;
use tower::{Layer, ServiceExt};

use crate::support::*;

/// A file of several chunks, its path and its text.
fn file() -> (NamedTempFile, PathBuf, String) {
    let (file, text) = (
        NamedTempFile::new().unwrap(),
        (0..50_000).map(|n| format!("{n},")).collect::<String>(),
    );
    std::fs::write(&file, &text).unwrap();
    let path = file.path().to_owned();
    (file, path, text)
}

async fn one_503() -> Server {
    Server::replying([Reply::status(503), Reply::status(200)]).await
}

fn bodies(server: &Server) -> Vec<String> {
    server
        .seen()
        .into_iter()
        .map(http::Request::into_body)
        .collect()
}

#[tokio::test]
async fn a_file_that_gets_one_503_is_sent_again_whole() {
    let ((_file, path, text), server) = (file(), one_503().await);
    let options = RequestOptions::new().body_from(move || File::open(path));
    let put = client(Resilience::new())
        .put(&server.url)
        .with_extension(options);
    assert_eq!(put.send().await.unwrap().status(), 200);
    assert_eq!(
        server.header("content-length"),
        vec![Some(text.len().to_string()); 2]
    );
    assert_eq!(bodies(&server), [text.clone(), text]);
}

#[tokio::test]
async fn a_form_that_gets_one_503_is_sent_again_whole_under_its_new_boundary() {
    let by_hand = ClientBuilder::new(bare()).with(Resilience::new()).build();
    for (client, has_length) in [(client(Resilience::new()), true), (by_hand, false)] {
        let ((_file, path, text), server) = (file(), one_503().await);
        let form = async move || Form::new().text("name", "bolts").file("list", &path).await;
        let options = RequestOptions::new().mint_idempotency_key().body_from(form);
        // A form that the request has is replaced, with its headers.
        let post = client
            .post(&server.url)
            .multipart(Form::new().text("old", "old"));
        assert_eq!(
            post.with_extension(options)
                .send()
                .await
                .unwrap()
                .attempt_count(),
            2
        );

        for request in server.seen() {
            let (headers, body) = (request.headers(), request.body());
            let [content_type] = Vec::from_iter(headers.get_all("content-type"))[..] else {
                panic!("{headers:?}");
            };
            let boundary = content_type
                .to_str()
                .unwrap()
                .strip_prefix("multipart/form-data; boundary=")
                .unwrap();
            assert!(body.starts_with(&format!("--{boundary}\r\n")) && body.contains("bolts"));
            assert!(body.ends_with(&format!("{text}\r\n--{boundary}--\r\n")));
            assert_eq!(headers.contains_key("content-length"), has_length);
        }
    }
}

#[tokio::test]
async fn the_closure_may_be_plain_fallible_or_async() {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, "abc").unwrap();
    let [a, b, c, d] = [(); 4].map(|()| file.path().to_owned());
    let (new, bytes) = (RequestOptions::new, b"abc".to_vec());
    for options in [
        new().body_from(|| "abc"),
        new().body_from(|| String::from("abc")),
        new().body_from(move || bytes.clone()),
        new().body_from(|| reqwest::Body::from("abc")),
        new().body_from(|| async { reqwest::Body::from("abc") }),
        new().body_from(|| async { anyhow::Ok(axum::body::Body::from("abc")) }),
        new().body_from(|| {
            reqwest::Body::wrap_stream(futures_util::stream::iter(["a", "bc"].map(io::Result::Ok)))
        }),
        new().body_from(move || std::fs::File::open(&a)),
        new().body_from(move || std::fs::read(&b).map(reqwest::Body::from)),
        new().body_from(move || async move {
            Ok::<_, io::Error>(reqwest::Body::from(File::open(c).await?))
        }),
        new().body_from(async move || File::open(&d).await),
    ] {
        let server = one_503().await;
        let put = client(under(quick()))
            .put(&server.url)
            .with_extension(options);
        put.send().await.unwrap();
        assert_eq!(bodies(&server), ["abc", "abc"]);
    }
}

#[tokio::test]
async fn a_file_is_sent_from_its_position() {
    let ((_file, path, text), server) = (file(), one_503().await);
    for start in [100_000, text.len()] {
        let path = path.clone();
        let options = RequestOptions::new().body_from(move || {
            let mut file = std::fs::File::open(path)?;
            file.seek(io::SeekFrom::Start(start as u64)).map(|_| file)
        });
        client(under(quick()))
            .put(&server.url)
            .with_extension(options)
            .send()
            .await
            .unwrap();
        assert_eq!(bodies(&server).pop().unwrap(), text[start..]);
    }
}

#[tokio::test]
async fn a_post_is_still_sent_again_only_on_proof() {
    for (status, sent) in [(503, 1), (429, 2)] {
        let server = Server::replying([Reply::status(status), Reply::status(200)]).await;
        let options = RequestOptions::new().body_from(|| Form::new().text("a", "b"));
        client(under(quick()))
            .post(&server.url)
            .with_extension(options)
            .send()
            .await
            .unwrap();
        assert_eq!(server.count(), sent);
    }
}

#[tokio::test]
async fn a_body_that_cannot_be_made_is_not_sent_and_is_no_fault_of_the_server() {
    let server = Server::replying([Reply::status(200)]).await;
    let client = client(under(
        quick().breaker(Breaker::new().consecutive_failures(1)),
    ));
    for (kind, verdict, tries) in [
        (io::ErrorKind::NotFound, Verdict::PERMANENT, 1),
        (io::ErrorKind::TimedOut, Verdict::TRANSIENT, 3),
    ] {
        let made = Arc::new(AtomicUsize::new(0));
        let count = made.clone();
        let options = RequestOptions::new().body_from(move || {
            count.fetch_add(1, Ordering::Relaxed);
            Err::<String, _>(io::Error::new(kind, "no disk"))
        });
        let error = client
            .post(&server.url)
            .with_extension(options)
            .send()
            .await
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "the body of the request could not be made: no disk"
        );
        assert_eq!(
            (error.verdict(), made.load(Ordering::Relaxed)),
            (verdict, tries)
        );
    }
    client.get(&server.url).send().await.unwrap();
    assert_eq!(server.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_layer_sends_a_slow_stream_again_and_gives_each_attempt_its_time() {
    let sent = Arc::new(AtomicUsize::new(0));
    let server = tower::service_fn(move |request: http::Request<Body<String>>| {
        let status = [503, 200][sent.fetch_add(1, Ordering::Relaxed)];
        async move {
            assert_eq!(
                request
                    .into_body()
                    .collect()
                    .await
                    .unwrap()
                    .to_bytes()
                    .len(),
                640 << 10
            );
            io::Result::Ok(response(status, &[]))
        }
    });
    let options = RequestOptions::new().body_from(|| paced([(5, 32); 20]));
    let put = http::Request::put("http://api.test/")
        .extension(options)
        .body(String::new());
    let began = Instant::now();
    let response = HttpLayer::new(under(quick()))
        .layer(server)
        .oneshot(put.unwrap())
        .await;
    assert_eq!(
        (response.unwrap().status().as_u16(), began.elapsed()),
        (200, secs(200))
    );
}
