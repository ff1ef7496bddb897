//! What stands for revisions without the `config` feature.

use crate::policy::Settings;
use crate::settings::Overrides;

pub(crate) struct Revisions;

impl Revisions {
    pub(crate) const fn new() -> Self {
        Self
    }

    #[inline]
    pub(crate) fn current(&self) -> RevisionRef {
        RevisionRef
    }
}

#[derive(Clone)]
pub(crate) struct RevisionRef;

impl RevisionRef {
    #[inline]
    pub(crate) fn settings(&self) -> Option<&Settings> {
        None
    }

    #[inline]
    pub(crate) fn per_call_keys(&self) -> Option<&Overrides> {
        None
    }

    pub(crate) fn entries(&self) -> &[String] {
        &[]
    }
}
