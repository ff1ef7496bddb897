//! The one place where a configuration reaches a policy.
//!
//! A revision is the settings that a configuration gave a policy. Without the
//! `config` feature the types here are empty, so no caller needs a `cfg`.

#[cfg(not(feature = "config"))]
mod absent;
#[cfg(feature = "config")]
mod present;

use std::ops::Deref;

#[cfg(not(feature = "config"))]
pub(super) use absent::{RevisionRef, Revisions};
#[cfg(feature = "config")]
pub(super) use present::{RevisionRef, Revisions};

use super::{Policy, Settings};

/// The settings of a policy as they stood at one moment.
pub(crate) struct InForce<'p> {
    written: &'p Settings,
    revision: RevisionRef,
}

impl InForce<'_> {
    /// Each `key = value` that a configuration set, in order.
    pub(crate) fn entries(&self) -> &[String] {
        self.revision.entries()
    }
}

impl Deref for InForce<'_> {
    type Target = Settings;

    #[inline]
    fn deref(&self) -> &Settings {
        self.revision.settings().unwrap_or(self.written)
    }
}

impl Policy {
    /// The settings for a call that starts now.
    #[inline]
    pub(crate) fn settings(&self) -> InForce<'_> {
        InForce {
            written: &self.written,
            revision: self.shared().revisions.current(),
        }
    }
}
