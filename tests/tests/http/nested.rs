//! The middleware inside an annotated function.

use nresilience::http::StatusError;
use nresilience::http::{RequestOptions, ResponseExt};
use nresilience::reqwest::ClientWithMiddleware;
use nresilience::{Breaker, BreakerState, Classify, Limiter, Policy, Verdict, resilient};

use crate::support::*;

#[derive(Debug, thiserror::Error, Classify)]
enum ApiError {
    #[error(transparent)]
    Send(#[from] nresilience::reqwest::MiddlewareError),
    #[error(transparent)]
    Read(#[from] reqwest::Error),
    #[error(transparent)]
    Status(#[from] StatusError),
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

#[resilient(policy = policy)]
async fn call(
    policy: &Policy,
    client: &ClientWithMiddleware,
    method: &str,
    url: &str,
) -> Result<String, ApiError> {
    let request = client.request(method.parse().unwrap(), url);
    Ok(request.send().await?.ensure_success()?.text().await?)
}

#[tokio::test]
async fn attempts_do_not_multiply() {
    let server = Server::replying([Reply::status(503)]).await;
    let (outer, client) = (
        quick().attempts(4).build(),
        client(under(quick().attempts(4))),
    );
    call(&outer, &client, "GET", &server.url).await.unwrap_err();
    assert_eq!(server.count(), 4);
}

#[tokio::test]
async fn a_post_is_sent_once_however_it_fails() {
    for reply in [
        Reply::hang_up(),
        Reply::status(500),
        Reply::with(503, &[("retry-after", "0.001")], ""),
        Reply::cut_body(),
    ] {
        let server = Server::replying([reply]).await;
        let (outer, client) = (quick().build(), client(under(quick())));
        let error = call(&outer, &client, "POST", &server.url)
            .await
            .unwrap_err();
        assert_ne!(error.verdict(), Verdict::PERMANENT);
        assert_eq!(server.count(), 1, "{error:?}");
    }
}

#[tokio::test]
async fn a_post_is_sent_once_whichever_attempt_times_out_first() {
    let stalls = [Reply::silence(), Reply::stalled_body()];
    let cases = stalls
        .iter()
        .flat_map(|reply| [(reply, 1, 60), (reply, 60, 1)]);
    let runs = cases.map(|(reply, outer, inner)| async move {
        let server = Server::replying([reply.clone()]).await;
        let outer = quick().attempt_timeout(secs(outer)).build();
        let client = client(under(quick().attempt_timeout(secs(inner))));
        let error = call(&outer, &client, "POST", &server.url)
            .await
            .unwrap_err();
        (error.verdict(), server.final_count().await)
    });
    let ends = futures_util::future::join_all(runs).await;
    assert_eq!(ends, [(Verdict::TRANSIENT, 1); 4]);
}

#[tokio::test]
async fn the_function_retries_a_get_whose_body_is_cut() {
    let server = Server::replying([Reply::cut_body(), Reply::with(200, &[], "whole")]).await;
    let (outer, client) = (quick().build(), client(under(quick())));
    assert_eq!(
        call(&outer, &client, "GET", &server.url).await.unwrap(),
        "whole"
    );
}

#[tokio::test]
async fn retry_nested_lets_the_function_repeat_a_post() {
    let server = Server::replying([Reply::status(500)]).await;
    let (outer, client) = (quick().retry_nested(true).build(), client(under(quick())));
    call(&outer, &client, "POST", &server.url)
        .await
        .unwrap_err();
    assert_eq!(server.count(), 3);
}

#[tokio::test]
async fn the_function_makes_a_stream_anew_where_that_is_safe() {
    for (method, status, expected) in [("PUT", 503, 3), ("POST", 429, 3), ("POST", 503, 1)] {
        let server = Server::replying([Reply::status(status)]).await;
        let (outer, client) = (quick().build(), client(under(quick())));
        let upload = || async {
            let request = client.request(method.parse().unwrap(), &server.url);
            let sent = request.body(crate::bodies::stream("abc")).send().await?;
            Ok::<_, ApiError>(sent.ensure_success()?)
        };
        outer.run(upload).await.unwrap_err();
        assert_eq!(server.count(), expected, "{method} {status}");
    }
}

#[tokio::test]
async fn the_middlewares_refusal_is_found_under_any_mark() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("the request failed")]
    #[transient]
    struct Marked(#[from] nresilience::reqwest::MiddlewareError);

    static FULL: Limiter = Limiter::concurrency(1);
    let _held = FULL.acquire().await.unwrap();
    let (closed, client) = (
        Closed::port(),
        client(under(quick().attempts(1)).limit(&FULL)),
    );
    let send = || client.get(&closed.url).send();
    let outer = quick()
        .breaker(Breaker::new().consecutive_failures(1))
        .build();

    let failure = outer
        .run(|| async { send().await.map_err(Marked) })
        .await
        .unwrap_err();
    assert_eq!(failure.attempts()[0].verdict(), Verdict::refused());
    assert!(!failure.may_have_run());
    let erased = || async { send().await.map_err(anyhow::Error::new) };
    let failure = outer
        .run(erased)
        .classify(|_| Verdict::TRANSIENT)
        .await
        .unwrap_err();
    assert_eq!(failure.attempts()[0].verdict(), Verdict::refused());
    assert_eq!(outer.status().breaker(), Some(BreakerState::Closed));
}

#[tokio::test]
async fn a_post_never_goes_out_under_a_second_minted_key() {
    for reply in [Reply::silence(), Reply::cut_body(), Reply::status(500)] {
        let server = Server::replying([reply]).await;
        let outer = quick().attempt_timeout(secs(1)).build();
        let client = client(under(quick().attempts(1)));
        let options = RequestOptions::new().mint_idempotency_key();
        let order = || async {
            let response = client
                .post(&server.url)
                .with_extension(options.clone())
                .send()
                .await?;
            Ok::<_, ApiError>(response.ensure_success()?.text().await?)
        };
        outer.run(order).await.unwrap_err();
        assert_eq!(server.final_count().await, 1);
    }
}

#[tokio::test]
async fn unrepeatable_work_is_retried_after_a_429_but_not_a_503() {
    for (status, requests) in [(429, 3), (503, 1)] {
        let server = Server::replying([Reply::with(status, &[("retry-after", "0.001")], "")]).await;
        let (policy, client) = (quick().repeatable_if_unsent().build(), bare());
        policy
            .run(|| client.post(&server.url).send())
            .classify_ok()
            .await
            .unwrap();
        assert_eq!(server.count(), requests);
    }
}
