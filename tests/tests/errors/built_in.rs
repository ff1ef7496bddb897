//! The errors of std, tokio, `serde_json` and eyre.

use std::future::pending;
use std::io::{self, Read};
use std::sync::{Arc, mpsc};

use eyre::WrapErr;
use nresilience::{Classify, Error, ErrorKind, Policy, Verdict, resilient};
use serde_json::Value;

use crate::reset;

#[derive(Debug, thiserror::Error, Classify)]
enum AppError {
    #[error(transparent)]
    Number(#[from] std::num::ParseIntError),
    #[error("not text")]
    Text(#[from] std::string::FromUtf8Error),
    #[error("no setting")]
    Setting(#[from] std::env::VarError),
    #[error("a task failed")]
    Task(#[from] tokio::task::JoinError),
    #[error("the worker is gone")]
    Worker(#[from] tokio::sync::mpsc::error::SendError<u32>),
    #[error("no answer")]
    Answer(#[from] mpsc::RecvTimeoutError),
    #[error("bad JSON")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Other(#[from] eyre::Report),
}

#[tokio::test]
async fn an_applications_enum_needs_no_marks() {
    let aborted = tokio::spawn(pending::<()>());
    aborted.abort();
    let panicked = tokio::spawn(async { std::panic::resume_unwind(Box::new(())) });
    let permanent: [AppError; 10] = [
        "x".parse::<u8>().unwrap_err().into(),
        String::from_utf8(vec![0xff]).unwrap_err().into(),
        std::env::VarError::NotPresent.into(),
        aborted.await.unwrap_err().into(),
        panicked.await.map(|(): ()| ()).unwrap_err().into(),
        tokio::sync::mpsc::error::SendError(1).into(),
        mpsc::RecvTimeoutError::Disconnected.into(),
        serde_json::from_str::<Value>("{").unwrap_err().into(),
        serde_json::from_str::<u8>("true").unwrap_err().into(),
        eyre::eyre!("no such user").into(),
    ];
    for error in permanent {
        assert_eq!(error.verdict(), Verdict::PERMANENT, "{error:?}");
    }
    let transient: [AppError; 2] = [
        mpsc::RecvTimeoutError::Timeout.into(),
        eyre::Report::new(reset()).wrap_err("reading").into(),
    ];
    for error in transient {
        assert_eq!(error.verdict(), Verdict::TRANSIENT, "{error:?}");
    }
}

#[test]
fn erased_errors_of_std_are_found() {
    let timeout = anyhow::Error::new(mpsc::RecvTimeoutError::Timeout).context("waiting");
    assert_eq!(timeout.verdict(), Verdict::TRANSIENT);
    assert_eq!(
        anyhow::Error::new(Arc::new(reset())).verdict(),
        Verdict::TRANSIENT
    );
    assert_eq!(
        anyhow::Error::new(Box::new(reset())).verdict(),
        Verdict::TRANSIENT
    );

    let cut = io::Error::new(io::ErrorKind::UnexpectedEof, "x".parse::<u8>().unwrap_err());
    assert_eq!(cut.verdict(), Verdict::TRANSIENT);
}

#[test]
fn json_has_the_verdict_of_its_reader() {
    struct Failing(io::ErrorKind);
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(self.0.into())
        }
    }
    for (kind, verdict) in [
        (io::ErrorKind::ConnectionReset, Verdict::TRANSIENT),
        (io::ErrorKind::PermissionDenied, Verdict::PERMANENT),
    ] {
        let error = serde_json::from_reader::<_, Value>(b"[1,".chain(Failing(kind))).unwrap_err();
        assert_eq!(error.verdict(), verdict);
        assert_eq!(anyhow::Error::new(error).verdict(), verdict);
    }
}

#[tokio::test(start_paused = true)]
async fn a_function_may_return_eyres_result() {
    #[resilient]
    async fn read(runs: &mut u32) -> eyre::Result<()> {
        *runs += 1;
        match *runs {
            1 => Err(reset()).wrap_err("reading"),
            _ => pending().await,
        }
    }
    let mut runs = 0;
    let report = read(&mut runs).await.wrap_err("loading").unwrap_err();
    assert_eq!(runs, 3);
    assert_eq!(
        Error::find(&report).unwrap().kind(),
        ErrorKind::DeadlineExceeded
    );
}

#[tokio::test(start_paused = true)]
async fn no_classifier_hides_a_refusal_inside_eyre() {
    let policy = Policy::builder().attempts(1).build();
    let refuse = || async { Err::<(), _>(eyre::Report::new(Error::refused("lock", None))) };
    let call = policy.run(refuse).classify(|_| Verdict::PERMANENT);
    let failure = call.await.unwrap_err();
    assert_eq!(failure.attempts()[0].verdict(), Verdict::refused());
}
