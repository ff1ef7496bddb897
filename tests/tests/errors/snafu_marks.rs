//! The derive beside snafu's.

use std::io;

use nresilience::{Classify, Error, ErrorKind, Verdict, resilient};
use snafu::{ResultExt, Snafu};

use crate::reset;

#[derive(Debug, Snafu)]
struct Unknown;

#[derive(Debug, Snafu, Classify)]
enum FileError {
    #[snafu(display("cannot open {path}"))]
    Open { path: String, source: io::Error },
    Read {
        path: String,
        #[snafu(source)]
        error: io::Error,
    },
    Write {
        #[snafu(source(false))]
        source: String,
        #[snafu(source(from(io::Error, Box::new)))]
        cause: Box<io::Error>,
    },
    Copy {
        #[snafu(source(false))]
        source: io::Error,
        target: String,
    },
    Parse {
        line: u32,
        #[snafu(source(true))]
        error: Unknown,
    },
    #[snafu(transparent)]
    Resilience { source: Error },
    #[snafu(whatever, display("{message}"))]
    Whatever {
        message: String,
        #[snafu(source(from(Box<dyn std::error::Error + Send + Sync>, Some)))]
        source: Option<Box<dyn std::error::Error + Send + Sync>>,
    },
}

#[derive(Debug, Snafu, Classify)]
#[snafu(source(from(FileError, Box::new)))]
struct Opaque(Box<FileError>);

#[test]
fn each_mark_names_the_source() {
    let failed = || Err::<(), _>(reset());
    let transient: [Result<(), FileError>; 4] = [
        failed().context(OpenSnafu { path: "a" }),
        failed().context(ReadSnafu { path: "a" }),
        failed().context(WriteSnafu { source: "a" }),
        failed().whatever_context("reading"),
    ];
    for error in transient.map(Result::unwrap_err) {
        assert_eq!(error.verdict(), Verdict::TRANSIENT, "{error:?}");
        assert_eq!(Opaque::from(error).verdict(), Verdict::TRANSIENT);
    }
    let copy = CopySnafu {
        source: reset(),
        target: "b",
    }
    .build();
    assert_eq!(copy.verdict(), Verdict::PERMANENT);
    let parse = Err::<(), _>(Unknown).context(ParseSnafu { line: 1_u32 });
    assert_eq!(parse.unwrap_err().verdict(), Verdict::PERMANENT);
}

#[tokio::test(start_paused = true)]
async fn a_marked_source_is_retried_and_a_timeout_is_found() {
    #[resilient]
    async fn read(runs: &mut u32) -> Result<(), FileError> {
        *runs += 1;
        match *runs {
            1 => Err(reset()).context(ReadSnafu { path: "a" }),
            _ => std::future::pending().await,
        }
    }
    let mut runs = 0;
    let error = read(&mut runs).await.unwrap_err();
    assert_eq!(
        (runs, Error::find(&error).unwrap().kind()),
        (3, ErrorKind::DeadlineExceeded)
    );
}
