//! `register_error!` with a function, and `#[classify(otherwise = ...)]`.

use std::error::Error as StdError;
use std::io;
use std::str::ParseBoolError;
use std::sync::Arc;

use nresilience::{Classify, Error, Failure, Policy, Verdict, resilient};

use crate::{reset, with_proof};

const UNSENT: Verdict = Verdict::TRANSIENT.not_carried_out();

#[derive(Debug, thiserror::Error)]
#[error("the SDK failed")]
struct SdkError(Verdict);

#[derive(Debug, thiserror::Error)]
#[error("unknown to the library")]
struct Unknown(#[source] Option<Box<dyn StdError + Send + Sync>>);

#[derive(Debug, thiserror::Error)]
#[error("the pool failed")]
struct PoolError(#[source] Error);

/// It is no `std::error::Error`.
#[derive(Debug)]
struct Code(u16);

mod elsewhere {
    use super::*;

    nresilience::register_error!(SdkError, with = |error| error.0);
    nresilience::register_error!(PoolError, with = |_| Verdict::PERMANENT);
    nresilience::register_error!(Code, with = by_code);
    nresilience::register_error!(ParseBoolError, with = instead);

    fn by_code(code: &Code) -> Verdict {
        if code.0 >= 500 {
            Verdict::TRANSIENT
        } else {
            Verdict::PERMANENT
        }
    }

    fn instead(error: &ParseBoolError) -> Verdict {
        assert_eq!(error.verdict(), Verdict::PERMANENT);
        Verdict::TRANSIENT
    }
}

#[test]
fn a_registered_type_is_found_when_erased() {
    let error = || SdkError(UNSENT);
    let verdicts = [
        anyhow::Error::new(error()).context("uploading").verdict(),
        anyhow::Error::new(Arc::new(error())).verdict(),
        eyre::Report::new(error()).wrap_err("uploading").verdict(),
        Box::<dyn StdError>::from(Unknown(Some(error().into()))).verdict(),
        io::Error::other(error()).verdict(),
    ];
    assert_eq!(verdicts.map(with_proof), [with_proof(UNSENT); 5]);
    assert_eq!(
        anyhow::Error::new(SdkError(Verdict::OK)).verdict(),
        Verdict::PERMANENT
    );
}

#[test]
fn an_erased_error_is_found_behind_a_pointer() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("busy")]
    #[transient]
    struct Busy<const SHARD: u8>;
    nresilience::register_error!(Busy<1>);

    #[derive(Debug, thiserror::Error, Classify)]
    #[error("moving")]
    #[transient]
    struct Moving;

    fn behind_each<E: StdError + Send + Sync + 'static>(error: fn() -> E) -> [Verdict; 3] {
        [
            anyhow::Error::new(Box::new(error())).verdict(),
            eyre::Report::new(Arc::new(error())).verdict(),
            io::Error::other(Arc::new(error())).verdict(),
        ]
    }
    let transient = [Verdict::TRANSIENT; 3];
    assert_eq!(behind_each(|| Moving), transient);
    assert_eq!(behind_each(|| Busy::<1>), transient);
    assert_eq!(behind_each(|| SdkError(UNSENT)), transient);
    assert_eq!(behind_each(|| ureq::Error::HostNotFound), transient);
    assert_eq!(
        behind_each(|| std::sync::mpsc::RecvTimeoutError::Timeout),
        transient
    );
}

#[test]
fn a_report_that_is_made_from_a_box_has_its_verdict() {
    let boxed = || Box::<dyn StdError + Send + Sync>::from(reset());
    let verdicts = [
        anyhow::anyhow!(boxed()).verdict(),
        anyhow::Error::from_boxed(boxed())
            .context("uploading")
            .verdict(),
        eyre::eyre!(boxed()).wrap_err("uploading").verdict(),
        anyhow::Error::new(reset())
            .context(Box::<dyn StdError + Send + Sync>::from("a note"))
            .verdict(),
    ];
    assert_eq!(verdicts, [Verdict::TRANSIENT; 4]);
}

#[test]
fn a_registered_type_needs_no_mark_in_a_derived_type() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("failed")]
    enum AppError {
        Source(#[from] SdkError),
        Boxed(#[source] Box<SdkError>),
        Optional { source: Option<Arc<SdkError>> },
        Field(SdkError),
        Code(Code),
    }
    let error = || SdkError(UNSENT);
    let source = Some(error().into());
    let errors = [
        AppError::Source(error()),
        AppError::Boxed(error().into()),
        AppError::Optional { source },
        AppError::Field(error()),
    ];
    assert_eq!(
        errors.map(|e| with_proof(e.verdict())),
        [with_proof(UNSENT); 4]
    );
    assert_eq!(AppError::Code(Code(503)).verdict(), Verdict::TRANSIENT);
    assert_eq!(
        AppError::Source(SdkError(Verdict::OK)).verdict(),
        Verdict::PERMANENT
    );
}

#[tokio::test(start_paused = true)]
async fn a_function_may_return_a_registered_type() {
    #[resilient(attempts = 5)]
    async fn call(code: &mut u16) -> Result<(), Failure<Code>> {
        *code -= 1;
        Err(Code(*code))?
    }
    assert_eq!(call(&mut 502).await.unwrap_err().attempt_count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_function_replaces_a_built_in_verdict_and_may_ask_for_it() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("failed")]
    struct AppError(#[from] ParseBoolError);

    #[resilient]
    async fn parse() -> Result<bool, Failure<ParseBoolError>> {
        Ok("x".parse()?)
    }

    let error = || "x".parse::<bool>().unwrap_err();
    assert_eq!(AppError(error()).verdict(), Verdict::TRANSIENT);
    assert_eq!(anyhow::Error::new(error()).verdict(), Verdict::TRANSIENT);
    assert_eq!(parse().await.unwrap_err().attempt_count(), 3);
    let policy = Policy::builder().build();
    let failure = policy
        .run(|| async { "x".parse::<bool>() })
        .await
        .unwrap_err();
    assert_eq!(
        (failure.attempt_count(), failure.verdict()),
        (3, Verdict::TRANSIENT)
    );
}

#[tokio::test(start_paused = true)]
async fn no_function_hides_a_refusal() {
    async fn refuse() -> Result<(), PoolError> {
        Err(PoolError(Error::refused("pool", None)))
    }
    #[resilient(attempts = 1)]
    async fn call() -> Result<(), Failure<PoolError>> {
        Ok(refuse().await?)
    }
    let policy = Policy::builder().attempts(1).build();
    let run = policy.run(refuse).classify(|_| Verdict::PERMANENT);
    for failure in [call().await.unwrap_err(), run.await.unwrap_err()] {
        assert_eq!(failure.attempts()[0].verdict(), Verdict::refused());
    }
}

#[test]
fn otherwise_covers_only_sources_without_a_verdict() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[classify(otherwise = throttled)]
    #[error("failed")]
    enum AppError {
        Io(#[from] io::Error),
        Sdk(#[from] SdkError),
        Unknown(#[from] Unknown),
        Erased(#[from] anyhow::Error),
        #[transient]
        Marked(#[source] Unknown),
        Message(String),
        Unit,
    }
    let number = "x".parse::<u8>().unwrap_err();
    for (error, verdict) in [
        (AppError::Io(reset()), Verdict::TRANSIENT),
        (
            AppError::Io(io::ErrorKind::NotFound.into()),
            Verdict::PERMANENT,
        ),
        (SdkError(Verdict::PERMANENT).into(), Verdict::PERMANENT),
        (Unknown(None).into(), Verdict::throttled()),
        (Unknown(Some(reset().into())).into(), Verdict::TRANSIENT),
        (anyhow::anyhow!("text").into(), Verdict::throttled()),
        (anyhow::Error::new(number).into(), Verdict::PERMANENT),
        (AppError::Marked(Unknown(None)), Verdict::TRANSIENT),
        (AppError::Message(String::new()), Verdict::PERMANENT),
        (AppError::Unit, Verdict::PERMANENT),
    ] {
        assert_eq!(error.verdict(), verdict, "{error:?}");
    }
}

#[test]
fn otherwise_covers_generic_and_borrowed_sources() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[classify(otherwise = transient)]
    #[error("failed")]
    enum Layered<E> {
        Inner(#[source] E),
    }
    assert_eq!(Layered::Inner(Unknown(None)).verdict(), Verdict::TRANSIENT);
    assert_eq!(
        Layered::Inner(SdkError(Verdict::throttled())).verdict(),
        Verdict::throttled()
    );

    #[derive(Classify)]
    #[classify(otherwise = transient)]
    struct Bounded<E: Classify> {
        source: E,
    }
    let source = anyhow::Error::new(SdkError(Verdict::PERMANENT));
    assert_eq!(Bounded { source }.verdict(), Verdict::PERMANENT);

    #[derive(Classify)]
    #[classify(otherwise = transient)]
    struct Borrowed<'a> {
        source: &'a Unknown,
    }
    assert_eq!(
        Borrowed {
            source: &Unknown(None)
        }
        .verdict(),
        Verdict::TRANSIENT
    );
}
