//! [`Classify`] for the error of `serde_json`.

use std::error::Error as _;
use std::io;

use super::erased::{self, Erased};
use crate::{Classify, Verdict};

/// Permanent, also for a text that ends early, unless the reader or the writer failed. Then
/// it is the verdict of that `io::Error`'s kind. It never proves that work was not carried out.
impl Classify for serde_json::Error {
    fn verdict(&self) -> Verdict {
        let Some(kind) = self.io_error_kind() else {
            return Verdict::PERMANENT;
        };
        // It gives access to the `io::Error`'s sources, but not to that error itself.
        match self.source().and_then(erased::marker) {
            Some(ours) => ours.verdict(),
            None => io::Error::from(kind).verdict(),
        }
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }
}

crate::register_error!(serde_json::Error);
