//! Error types as programs have them: from other crates, and in each style.

#![cfg(feature = "errors")]

mod built_in;
mod question_mark;
mod registered;
mod snafu_marks;
mod ureq_client;

use std::io;

use nresilience::Verdict;

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

/// A verdict and its proof, which equality ignores.
fn with_proof(verdict: Verdict) -> (Verdict, bool) {
    (verdict, verdict.proves_unsent())
}
