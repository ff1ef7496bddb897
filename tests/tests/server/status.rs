//! `tonic::Status`: its verdict, and library errors as one.

use std::error::Error as StdError;
use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use http::HeaderValue;
use nresilience::{
    Breaker, BreakerState, Classify, Error, Policy, Verdict, VerdictKind, resilient,
};
use tokio::time::Instant;
use tonic::{Code, ConnectError, Status, TimeoutExpired};

use crate::{errors, ms};

fn pushing_back(code: Code, value: &str) -> Status {
    let mut status = Status::new(code, "");
    let value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
    status
        .metadata_mut()
        .as_mut()
        .insert("grpc-retry-pushback-ms", value);
    status
}

/// `status` as a peer receives it.
fn received(status: Status) -> Status {
    Status::from_header_map(status.into_http::<()>().headers()).unwrap()
}

#[test]
fn every_code_has_its_verdict() {
    for code in (0..=16).map(Code::from_i32) {
        let verdict = match code {
            Code::Unavailable | Code::DeadlineExceeded => Verdict::TRANSIENT,
            Code::ResourceExhausted => Verdict::throttled(),
            _ => Verdict::PERMANENT,
        };
        assert_eq!(
            Status::new(code, "transport error").verdict(),
            verdict,
            "{code:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn resource_exhausted_may_have_been_served() {
    let policy = Policy::builder().repeatable_if_unsent().build();
    let said = Status::resource_exhausted("");
    // Only a status that tonic made from a transport error has a source.
    let mut reset = said.clone();
    reset.set_source(Arc::new(io::Error::other("ENHANCE_YOUR_CALM")));
    for status in [said, reset] {
        assert_eq!(status.verdict().kind(), VerdictKind::Throttled);
        let failure = policy.run(|| ready(Err::<(), _>(status.clone()))).await;
        assert_eq!(failure.unwrap_err().attempt_count(), 1);
    }
}

#[test]
fn a_message_that_is_too_large_is_permanent() {
    let verdict = |message| Status::resource_exhausted(message).verdict();
    for message in [
        "grpc: received message larger than max (4977817 vs. 4194304)",
        "trying to send message larger than max (9 vs. 8)",
        "SERVER: Received message larger than max (6291555 vs. 4194304)",
        "gRPC message exceeds maximum size 4194304: 4194305",
        "Received message exceeds the maximum configured message size.",
        "Error decompressing: size limit, of 8 bytes, exceeded while decompressing message",
    ] {
        assert_eq!(verdict(message), Verdict::PERMANENT, "{message}");
    }
    let quoting = "too many searches for 'received message larger than max'";
    assert_eq!(verdict(quoting), Verdict::throttled());
}

#[test]
fn a_connector_is_judged_by_how_its_message_begins() {
    let verdict = |message: &str| ConnectError(message.into()).verdict();
    for message in [
        "invalid URL, scheme is missing",
        "invalid dns name",
        "error:0A000086:SSL routines:tls_post_process_server_certificate:certificate verify failed:x.c:1:",
        "The certificate was not trusted.",
    ] {
        assert_eq!(verdict(message), Verdict::PERMANENT, "{message}");
    }
    for message in ["certificate is down", "no socket at /run/invalid dns name"] {
        assert_eq!(verdict(message), Verdict::TRANSIENT, "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn unavailable_with_a_negative_pushback_is_a_failure_that_is_not_retried() {
    for (code, state) in [
        (Code::Unavailable, BreakerState::Open),
        (Code::ResourceExhausted, BreakerState::Closed),
    ] {
        let breaker = Breaker::new().consecutive_failures(1);
        let policy = Policy::builder().breaker(breaker).build();
        let call = policy.run(|| ready(Err::<(), _>(pushing_back(code, "-1"))));
        assert_eq!(call.await.unwrap_err().attempt_count(), 1);
        assert_eq!(policy.status().breaker(), Some(state));
    }
}

#[test]
fn pushbacks() {
    let verdict = |code, value: &str| pushing_back(code, value).verdict();
    assert_eq!(
        verdict(Code::Unavailable, "250"),
        Verdict::TRANSIENT.after(ms(250))
    );
    assert_eq!(
        verdict(Code::ResourceExhausted, "250"),
        Verdict::throttled().after(ms(250))
    );
    assert_eq!(
        verdict(Code::Unavailable, "0"),
        Verdict::TRANSIENT.after(ms(0))
    );
    assert_eq!(
        verdict(Code::Unavailable, &"9".repeat(100_000)),
        Verdict::TRANSIENT.after(Duration::MAX)
    );
    assert_eq!(verdict(Code::NotFound, "250"), Verdict::PERMANENT);
    for value in ["-1", "", "soon", "1.5", "1e999", "é"] {
        assert_eq!(
            verdict(Code::Unavailable, value),
            Verdict::PERMANENT,
            "{value}"
        );
        assert_eq!(
            verdict(Code::ResourceExhausted, value),
            Verdict::PERMANENT,
            "{value}"
        );
    }
}

#[test]
fn a_status_made_from_an_error_asks_that_error() {
    let verdict = |error: io::Error| Status::from_error(error.into()).verdict();
    assert_eq!(verdict(io::ErrorKind::TimedOut.into()), Verdict::TRANSIENT);
    assert_eq!(
        verdict(io::Error::other("no such column")),
        Verdict::PERMANENT
    );
    assert_eq!(
        verdict(errors::refused(Some(ms(5))).into()),
        Verdict::refused().after(ms(5))
    );
}

#[test]
fn tonics_errors_are_found_inside_others() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error(transparent)]
    struct Own(#[from] Status);

    let slow_down = || pushing_back(Code::ResourceExhausted, "40");
    let throttled = Verdict::throttled().after(ms(40));
    assert_eq!(Own(slow_down()).verdict(), throttled);
    assert_eq!(
        anyhow::Error::new(slow_down())
            .context("counting")
            .verdict(),
        throttled
    );
    assert_eq!(Box::<dyn StdError>::from(slow_down()).verdict(), throttled);
    assert_eq!(io::Error::other(slow_down()).verdict(), throttled);
    assert_eq!(
        anyhow::Error::new(TimeoutExpired(())).verdict(),
        Verdict::TRANSIENT
    );
    assert_eq!(
        anyhow::Error::new(ConnectError("no route".into())).verdict(),
        Verdict::TRANSIENT
    );
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_error_has_its_code_and_leaks_nothing() {
    let open = errors::breaker_open().await;
    let rest_of_break = ms(open
        .retry_after()
        .unwrap()
        .as_nanos()
        .div_ceil(1_000_000)
        .try_into()
        .unwrap());
    let throttled = Verdict::throttled();
    for (error, code, at_the_peer) in [
        (
            errors::attempt_timeout().await,
            Code::DeadlineExceeded,
            Verdict::TRANSIENT,
        ),
        (
            errors::deadline().await,
            Code::DeadlineExceeded,
            Verdict::TRANSIENT,
        ),
        (
            open,
            Code::Unavailable,
            Verdict::TRANSIENT.after(rest_of_break),
        ),
        (errors::refused(None), Code::ResourceExhausted, throttled),
        (
            errors::refused(Some(Duration::from_micros(1200))),
            Code::ResourceExhausted,
            throttled.after(ms(2)),
        ),
        (
            errors::refused(Some(Duration::MAX)),
            Code::ResourceExhausted,
            throttled.after(ms(2_147_483_647)),
        ),
        (
            errors::refused_after_running().await,
            Code::Unavailable,
            Verdict::TRANSIENT.after(ms(200)),
        ),
        (
            errors::not_admitted(throttled.after(ms(30))).await,
            Code::ResourceExhausted,
            throttled.after(ms(30)),
        ),
        (
            errors::not_admitted(Verdict::TRANSIENT).await,
            Code::Unavailable,
            Verdict::TRANSIENT,
        ),
        (
            errors::not_admitted(Verdict::PERMANENT).await,
            Code::Internal,
            Verdict::PERMANENT,
        ),
        (
            errors::overweight().await,
            Code::Internal,
            Verdict::PERMANENT,
        ),
    ] {
        let status = Status::from(error.clone());
        assert_eq!(status.verdict(), error.verdict(), "{error}");
        assert_eq!(
            status
                .source()
                .unwrap()
                .downcast_ref::<Error>()
                .unwrap()
                .kind(),
            error.kind()
        );
        let status = received(status);
        assert_eq!(
            (status.code(), status.verdict()),
            (code, at_the_peer),
            "{error}"
        );
        assert!(!format!("{status:?}").contains(errors::SECRET));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_inside_a_status_is_no_evidence_whatever_the_classifier_says() {
    let policy = Policy::builder()
        .breaker(Breaker::new().consecutive_failures(1))
        .build();
    let refused = || Status::from(errors::refused(Some(ms(200))));
    let tokens = policy.status().budget_tokens();

    let plain = policy
        .run(|| ready(Err::<(), _>(refused())))
        .classify(|_| Verdict::TRANSIENT);
    let wrapped = policy
        .run(|| {
            ready(Err::<(), _>(
                anyhow::Error::new(refused()).context("counting"),
            ))
        })
        .classify(|_| Verdict::TRANSIENT);
    let logs = [
        plain.await.unwrap_err().attempts().to_vec(),
        wrapped.await.unwrap_err().attempts().to_vec(),
    ];
    for log in logs {
        let verdicts: Vec<_> = log.iter().map(|attempt| attempt.verdict()).collect();
        assert_eq!(verdicts, [Verdict::refused().after(ms(200)); 3]);
    }
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
    assert_eq!(policy.status().budget_tokens(), tokens);
}

#[tokio::test(start_paused = true)]
async fn an_annotated_function_returns_a_status() {
    #[resilient(deadline = "5s")]
    async fn count(calls: &AtomicU32) -> Result<u32, Status> {
        match calls.fetch_add(1, SeqCst) {
            0 => Err(pushing_back(Code::Unavailable, "1500")),
            1 => Ok(7),
            _ => std::future::pending().await,
        }
    }

    let (calls, began) = (AtomicU32::new(0), Instant::now());
    assert_eq!(
        (count(&calls).await.unwrap(), began.elapsed()),
        (7, ms(1500))
    );
    assert_eq!(
        count(&calls).await.unwrap_err().code(),
        Code::DeadlineExceeded
    );
}
