//! Telling attempts, from any task, that their work is moving.

use std::sync::Arc;

use super::context::Entry;
use super::nesting;
use crate::timestamp::Timestamp;

/// The attempts that some work is a part of.
///
/// It wakes nobody: a call looks at the progress of an attempt before it cuts it.
pub(crate) struct ProgressHandle(Vec<Arc<Entry>>);

impl ProgressHandle {
    /// Every attempt that this code runs in.
    pub(crate) fn current() -> Self {
        Self(nesting::share_attempts())
    }

    /// Makes the bounds of their presets count from `until`, which may lie ahead.
    pub(crate) fn report(&self, until: Timestamp) {
        for attempt in &self.0 {
            if let Some(shared) = &attempt.shared {
                shared.add_progress(attempt.frame.attempt.number, until);
            }
        }
    }
}
