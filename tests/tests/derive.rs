//! `#[derive(Classify)]`.

#![deny(warnings, clippy::pedantic)]

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, io};

use anyhow::Context;
use nresilience::{Classify, Policy, Verdict};

const LEASE: Duration = Duration::from_secs(7);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

#[derive(Debug, thiserror::Error, Classify)]
#[error("marked")]
enum Marked {
    #[transient]
    Restarting,
    #[throttled]
    Busy,
    #[refused]
    Shed,
    #[permanent]
    Gone(#[source] io::Error),
    NotFound,
    Invalid(String),
    #[refused(retry_after = "200ms")]
    Held,
    #[refused(retry_after = LEASE)]
    Leased,
    #[throttled]
    Wait(u8, #[retry_after] Duration),
    #[throttled]
    MaybeWait {
        #[retry_after]
        wait: Option<Duration>,
    },
    #[throttled(retry_after = "1m30s")]
    WaitOrDefault(#[retry_after] Option<Duration>),
}

#[test]
fn each_mark_gives_its_verdict() {
    assert_eq!(Marked::Restarting.verdict(), Verdict::TRANSIENT);
    assert_eq!(Marked::Busy.verdict(), Verdict::throttled());
    assert_eq!(Marked::Shed.verdict(), Verdict::refused());
    assert_eq!(Marked::Gone(reset()).verdict(), Verdict::PERMANENT);
    assert_eq!(Marked::NotFound.verdict(), Verdict::PERMANENT);
    assert_eq!(Marked::Invalid("x".into()).verdict(), Verdict::PERMANENT);
}

#[test]
fn the_pushback_comes_from_the_field_or_else_the_mark() {
    let throttled = |millis| Verdict::throttled().after(ms(millis));
    assert_eq!(Marked::Held.verdict(), Verdict::refused().after(ms(200)));
    assert_eq!(Marked::Leased.verdict(), Verdict::refused().after(LEASE));
    assert_eq!(Marked::Wait(0, ms(5)).verdict(), throttled(5));
    let wait = Some(ms(6));
    assert_eq!(Marked::MaybeWait { wait }.verdict(), throttled(6));
    let unknown = Marked::MaybeWait { wait: None };
    assert_eq!(unknown.verdict(), Verdict::throttled());
    assert_eq!(Marked::WaitOrDefault(wait).verdict(), throttled(6));
    assert_eq!(Marked::WaitOrDefault(None).verdict(), throttled(90_000));
}

#[derive(Clone, Copy, Debug, Classify)]
#[transient(not_carried_out)]
enum Proof {
    NoRoute,
    #[transient]
    Reset,
    #[throttled(not_carried_out)]
    TurnedAway,
    #[throttled(not_carried_out, retry_after = "2s")]
    Closed(#[retry_after] Option<Duration>),
}

#[tokio::test(start_paused = true)]
async fn not_carried_out_is_proof_and_keeps_the_rest_of_the_verdict() {
    let throttled = |millis| Verdict::throttled().after(ms(millis));
    for (error, verdict, attempts) in [
        (Proof::NoRoute, Verdict::TRANSIENT, 3),
        (Proof::Reset, Verdict::TRANSIENT, 1),
        (Proof::TurnedAway, Verdict::throttled(), 3),
        (Proof::Closed(None), throttled(2_000), 3),
        (Proof::Closed(Some(ms(5))), throttled(5), 3),
    ] {
        assert_eq!(error.verdict(), verdict);
        let policy = Policy::builder().repeatable_if_unsent().build();
        let failure = policy.run(|| async { Err::<(), _>(error) }).await;
        assert_eq!(failure.unwrap_err().attempt_count(), attempts, "{error:?}");
    }
}

#[derive(Debug, thiserror::Error, Classify)]
enum Wrapping {
    #[error("from")]
    From(#[from] io::Error),
    #[error("source")]
    Source(u8, #[source] Marked),
    #[error("named")]
    Named { path: String, source: io::Error },
    #[error(transparent)]
    Transparent(Marked),
    #[error("optional")]
    Optional { source: Option<io::Error> },
    #[error("boxed")]
    Boxed(#[source] Box<dyn StdError + Send + Sync>),
    #[error(transparent)]
    Anyhow(anyhow::Error),
    #[error("only field")]
    Only(Marked),
    #[error("two fields")]
    Two(Marked, u8),
    #[error("recursive")]
    Recursive(#[source] Box<Self>),
}

#[test]
fn an_unmarked_variant_asks_what_it_wraps() {
    let transient = [
        Wrapping::From(reset()),
        Wrapping::Source(0, Marked::Restarting),
        Wrapping::Named {
            path: String::new(),
            source: reset(),
        },
        Wrapping::Transparent(Marked::Restarting),
        Wrapping::Optional {
            source: Some(reset()),
        },
        Wrapping::Boxed(Box::new(Marked::Restarting)),
        Wrapping::Anyhow(Marked::Restarting.into()),
        Wrapping::Only(Marked::Restarting),
        Wrapping::Recursive(Box::new(reset().into())),
    ];
    for error in transient {
        assert_eq!(error.verdict(), Verdict::TRANSIENT, "{error:?}");
    }
    let absent = Wrapping::Optional { source: None };
    assert_eq!(absent.verdict(), Verdict::PERMANENT);
    let no_source = Wrapping::Two(Marked::Restarting, 0);
    assert_eq!(no_source.verdict(), Verdict::PERMANENT);
}

#[test]
fn a_mark_on_the_enum_is_the_default() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("flaky")]
    #[throttled(retry_after = "1s")]
    enum Flaky {
        Plain,
        Foreign(#[from] fmt::Error),
        Told(#[retry_after] Duration),
        #[permanent]
        Denied,
    }
    let after = |millis| Verdict::throttled().after(ms(millis));
    assert_eq!(Flaky::Plain.verdict(), after(1_000));
    assert_eq!(Flaky::Foreign(fmt::Error).verdict(), after(1_000));
    assert_eq!(Flaky::Told(ms(3)).verdict(), after(3));
    assert_eq!(Flaky::Denied.verdict(), Verdict::PERMANENT);
}

#[test]
fn structs_follow_the_same_rules() {
    #[derive(Classify)]
    #[transient]
    struct Unit;
    #[derive(Classify)]
    struct Unmarked;
    #[derive(Classify)]
    struct Newtype(Unit);
    #[derive(Classify)]
    #[refused]
    struct Full {
        #[retry_after]
        wait: Duration,
    }
    #[derive(Classify)]
    enum Never {}

    assert_eq!(Unmarked.verdict(), Verdict::PERMANENT);
    assert_eq!(Newtype(Unit).verdict(), Verdict::TRANSIENT);
    let full = Full { wait: ms(9) };
    assert_eq!(full.verdict(), Verdict::refused().after(ms(9)));
    assert_eq!(None::<Never>.map(|never| never.verdict()), None);
}

#[test]
#[expect(clippy::trivially_copy_pass_by_ref, reason = "fields are borrowed")]
fn with_takes_the_fields_or_the_whole_value() {
    #[derive(Classify)]
    enum Reply {
        #[classify(with = by_code)]
        Status(u16),
        #[classify(with = by_quota)]
        Quota { left: u32, resets: Duration },
        #[classify(with = Self::by_self)]
        Text(&'static str),
    }
    fn by_code(code: &u16) -> Verdict {
        match code {
            500.. => Verdict::TRANSIENT,
            _ => Verdict::PERMANENT,
        }
    }
    fn by_quota(left: &u32, resets: &Duration) -> Verdict {
        Verdict::throttled().after(*resets / (left + 1))
    }
    impl Reply {
        fn by_self(&self) -> Verdict {
            match self {
                Self::Text("fine") => Verdict::OK,
                _ => Verdict::PERMANENT,
            }
        }
    }

    assert_eq!(Reply::Status(503).verdict(), Verdict::TRANSIENT);
    assert_eq!(Reply::Status(404).verdict(), Verdict::PERMANENT);
    let (left, resets) = (1, ms(80));
    let quota = Reply::Quota { left, resets };
    assert_eq!(quota.verdict(), Verdict::throttled().after(ms(40)));
    assert_eq!(Reply::Text("fine").verdict(), Verdict::OK);
}

#[test]
fn a_derived_error_is_found_inside_erased_errors() {
    let held = Verdict::refused().after(ms(200));
    let context = Err::<(), _>(Marked::Held).context("a").context("b");
    assert_eq!(context.unwrap_err().verdict(), held);
    assert_eq!(Box::<dyn StdError>::from(Marked::Held).verdict(), held);
    assert_eq!(io::Error::other(Marked::Held).verdict(), held);
    let deep = anyhow::Error::new(io::Error::other(Wrapping::Transparent(Marked::Held)));
    assert_eq!(deep.verdict(), held);
}

#[derive(Debug, thiserror::Error, Classify)]
enum Generic<E> {
    #[error("inner")]
    Inner(#[source] E),
    #[error("busy")]
    #[throttled]
    Busy,
}

nresilience::register_error!(Generic<Marked>);

#[test]
fn a_generic_type_is_bounded_by_its_source_and_registered_by_hand() {
    assert_eq!(Generic::Inner(reset()).verdict(), Verdict::TRANSIENT);
    let registered = anyhow::Error::new(Generic::<Marked>::Busy);
    assert_eq!(registered.verdict(), Verdict::throttled());
    let unregistered = anyhow::Error::new(Generic::<io::Error>::Busy);
    assert_eq!(unregistered.verdict(), Verdict::PERMANENT);
}

#[test]
fn a_type_with_only_lifetimes_needs_no_registering() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("{0}")]
    #[transient]
    struct Borrowed<'a>(&'a str);

    let erased = anyhow::Error::new(Borrowed("x"));
    assert_eq!(erased.verdict(), Verdict::TRANSIENT);
}

#[test]
fn a_macro_may_write_the_derive_and_rename_the_crate() {
    mod platform {
        pub(crate) use nresilience as retries;
    }
    macro_rules! error {
        ($name:ident, $(#[$mark:meta])* $source:ty, $wait:expr) => {
            #[derive(Classify)]
            #[classify(crate = platform::retries)]
            enum $name {
                $(#[$mark])*
                Marked,
                Wraps { source: $source },
                #[throttled(retry_after = $wait)]
                Waits,
            }
        };
    }
    error!(
        Written,
        #[transient]
        Option<io::Error>,
        "2s"
    );

    assert_eq!(Written::Marked.verdict(), Verdict::TRANSIENT);
    let source = Some(reset());
    assert_eq!(Written::Wraps { source }.verdict(), Verdict::TRANSIENT);
    assert_eq!(Written::Waits.verdict().retry_after(), Some(ms(2_000)));
}
