//! Which requests are sent again.

use http::{Method, Request};
use nresilience::http::{RequestOptions, ResponseExt};
use nresilience::reqwest::ErrorExt;
use nresilience::{ErrorKind, Hedge, Limiter, Verdict};

use crate::support::*;

/// How often a request arrives at a server that always gives one answer.
async fn copies(request: http::request::Builder, status: u16, headers: Headers<'static>) -> usize {
    let fake = Fake::new(under(quick()), move |_| response(status, headers));
    assert_eq!(fake.send(request).await.unwrap().status(), status);
    fake.count()
}

fn post() -> http::request::Builder {
    Request::post("http://api.test/")
}

#[tokio::test(start_paused = true)]
async fn only_idempotent_methods_are_retried_after_a_503() {
    for method in [
        "GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "PUT", "DELETE",
    ] {
        assert_eq!(copies(post().method(method), 503, &[]).await, 3, "{method}");
    }
    for method in ["POST", "PATCH", "CONNECT", "PURGE"] {
        assert_eq!(copies(post().method(method), 503, &[]).await, 1, "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_conditional_write_is_retried_only_if_it_was_not_carried_out() {
    for condition in ["if-match", "if-none-match", "if-unmodified-since"] {
        let request = |method| post().method(method).header(condition, "*");
        for method in ["PUT", "DELETE"] {
            assert_eq!(
                copies(request(method), 503, &[]).await,
                1,
                "{method} {condition}"
            );
            assert_eq!(
                copies(request(method), 429, &[]).await,
                3,
                "{method} {condition}"
            );
            let keyed = request(method).header("idempotency-key", "k");
            assert_eq!(copies(keyed, 503, &[]).await, 3, "{method} {condition}");
        }
        assert_eq!(copies(request("GET"), 503, &[]).await, 3, "{condition}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_post_is_retried_only_if_it_was_not_carried_out() {
    const WAIT: Headers<'_> = &[("retry-after", "1")];
    assert_eq!(copies(post(), 429, &[]).await, 3);
    assert_eq!(copies(post(), 529, WAIT).await, 3);
    assert_eq!(copies(post(), 500, &[("x-should-retry", "true")]).await, 1);
    assert_eq!(
        copies(post(), 500, &[("stripe-should-retry", "true")]).await,
        1
    );
    assert_eq!(copies(post(), 429, &[("x-should-retry", "false")]).await, 1);
    assert_eq!(copies(post(), 503, WAIT).await, 1);
    assert_eq!(copies(post(), 403, WAIT).await, 3);
    assert_eq!(copies(post(), 408, &[]).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_request_can_say_otherwise() {
    let (options, get) = (RequestOptions::new, || post().method(Method::GET));
    let own = std::sync::Arc::new(quick().attempts(5).build());
    for (request, status, expected) in [
        (post().header("idempotency-key", "k"), 503, 3),
        (post().header("idempotency-key", " "), 503, 1),
        (post().extension(options().repeatable(true)), 503, 3),
        (get().extension(options().repeatable(false)), 503, 1),
        (get().extension(options().repeatable(false)), 429, 3),
        (get().extension(options().one_attempt()), 429, 1),
        (get().extension(options().policy(own.clone())), 503, 5),
        (post().extension(options().policy(own)), 503, 1),
    ] {
        let shown = format!("{request:?}");
        assert_eq!(copies(request, status, &[]).await, expected, "{shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_not_repeatable_holds_for_a_get() {
    let unavailable = |_| response(503, &[("retry-after", "1")]);
    let fake = Fake::new(under(quick().repeatable(false)), unavailable);
    fake.get().await.unwrap();
    assert_eq!(fake.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_minted_key_is_the_same_for_all_attempts_and_new_for_each_request() {
    let fake = Fake::new(under(quick().attempts(2)), |_| response(502, &[]));
    let minting = || post().extension(RequestOptions::new().mint_idempotency_key());
    for request in [
        minting(),
        minting(),
        minting().header("idempotency-key", "mine"),
    ] {
        fake.send(request).await.unwrap();
    }
    let keys = fake.header("idempotency-key");
    assert!(
        keys[0] == keys[1] && keys[1] != keys[2] && keys[2] == keys[3],
        "{keys:?}"
    );
    assert_eq!(keys[4..], ["mine", "mine"]);
    let groups: Vec<_> = keys[0].split('-').collect();
    assert_eq!(
        groups.iter().map(|g| g.len()).collect::<Vec<_>>(),
        [8, 4, 4, 4, 12]
    );
    assert!(groups[2].starts_with('4') && groups[3].starts_with(['8', '9', 'a', 'b']));
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_a_throttle_only_for_a_second_copy_with_a_key() {
    let keyed = || post().header("idempotency-key", "k");
    let script = |index| response([502, 409, 201][index], &[("retry-after", "2")]);
    let fake = Fake::new(under(quick()), script);
    assert_eq!(fake.send(keyed()).await.unwrap().status(), 201);
    assert_eq!(fake.arrivals(), [0, 2000, 4000]);

    let fake = Fake::new(under(quick()), script);
    assert_eq!(fake.get().await.unwrap().status(), 409);

    // The second attempt sends the first copy.
    let limited = under(quick()).limit(Limiter::per_second(1));
    let fake = Fake::new(limited, |_| response(409, &[]));
    assert_eq!(fake.send(keyed()).await.unwrap().attempt_count(), 1);
    assert_eq!(fake.send(keyed()).await.unwrap().attempt_count(), 2);
    assert_eq!(fake.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_get_is_hedged_and_a_post_is_not() {
    for (method, expected) in [(Method::GET, 2), (Method::POST, 1)] {
        let latency = |index| if index == 200 { secs(5) } else { ms(20) };
        let script = move |index, _| (latency(index), response(200, &[]));
        let fake = Fake::slow(under(quick().hedge(Hedge::new())), script);
        for _ in 0..200 {
            fake.get().await.unwrap();
        }
        let response = fake.send(post().method(method)).await.unwrap();
        assert_eq!(
            (response.attempt_count(), fake.count() - 200),
            (expected, expected as usize)
        );
    }
}

#[tokio::test]
async fn a_post_that_the_server_takes_and_drops_is_sent_once_unless_it_has_a_key() {
    let server = Server::replying([Reply::hang_up()]).await;
    let order = || client(under(quick())).post(&server.url).body("3 bolts");
    let error = order().send().await.unwrap_err();
    assert_eq!(nresilience::Classify::verdict(&error), Verdict::TRANSIENT);
    assert_eq!(server.count(), 1);

    order()
        .header("idempotency-key", "k")
        .send()
        .await
        .unwrap_err();
    let bodies: Vec<_> = server.seen().into_iter().map(Request::into_body).collect();
    assert_eq!(bodies, ["3 bolts"; 4]);
}

#[tokio::test]
async fn a_post_that_the_server_takes_and_stalls_on_is_sent_once() {
    let server = Server::replying([Reply::silence()]).await;
    let client = client(under(quick().attempt_timeout(secs(1))));
    let error = client.post(&server.url).send().await.unwrap_err();
    let error = error.library_error().unwrap();
    assert_eq!(
        (error.kind(), error.may_have_run()),
        (ErrorKind::AttemptTimeout, true)
    );
    assert_eq!(server.final_count().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_post_with_a_key_is_retried_after_a_stall() {
    let script = |index, _| {
        (
            if index == 0 { secs(60) } else { ms(1) },
            response(201, &[]),
        )
    };
    let fake = Fake::slow(under(quick()), script);
    fake.send(post().header("idempotency-key", "k"))
        .await
        .unwrap();
    assert_eq!(fake.arrivals(), [0, 10_000]);
}

#[tokio::test]
async fn a_post_is_retried_after_a_failed_connect_or_a_429() {
    for body in [None, Some(""), Some("3 bolts")] {
        let (policy, events) = overheard(quick());
        let client = client(nresilience::http::Resilience::new().policy(policy));
        let post = |url: &str| match body {
            Some(body) => client.post(url).body(body).send(),
            None => client.post(url).send(),
        };
        let closed = Closed::port();
        assert!(post(&closed.url).await.unwrap_err().is_connect());
        let last = events.lock().unwrap().pop().unwrap();
        assert!(last.contains("attempt_count: 3"), "{last}");

        let server = Server::replying([Reply::status(429), Reply::status(201)]).await;
        let url = format!("{}/orders?a=b#c", server.url);
        assert_eq!(post(&url).await.unwrap().status(), 201);
        assert_eq!(server.seen()[1].body(), body.unwrap_or_default());
    }
}

/// The server serves the POST and stops, so the GET that follows cannot connect.
#[tokio::test]
async fn a_post_is_not_retried_when_the_connect_after_its_redirect_fails() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    for body in ["", "3 bolts"] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            drop(listener);
            let mut request = Vec::new();
            while !request.ends_with(format!("\r\n\r\n{body}").as_bytes()) {
                request.push(stream.read_u8().await.unwrap());
            }
            let reply = "HTTP/1.1 303 \r\nlocation: /done\r\nconnection: close\r\n\r\n";
            stream.write_all(reply.as_bytes()).await.unwrap();
            // An open connection keeps the port from being given to another test.
            stream
        };
        let (policy, events) = overheard(quick());
        let client = client(nresilience::http::Resilience::new().policy(policy));
        let post = client.post(format!("http://{address}/")).body(body).send();
        let (result, _stream) = tokio::join!(post, serve);
        assert!(result.unwrap_err().is_connect());
        let last = events.lock().unwrap().pop().unwrap();
        assert!(last.contains("attempt_count: 1"), "{last}");
    }
}

#[tokio::test]
async fn a_post_still_follows_a_307_with_its_body() {
    let moved = Reply::with(307, &[("location", "/v2")], "");
    let server = Server::replying([moved, Reply::status(201)]).await;
    let post = client(under(quick())).post(&server.url).body("3 bolts");
    assert_eq!(post.send().await.unwrap().url().path(), "/v2");
    assert_eq!(server.seen()[1].body(), "3 bolts");
}
