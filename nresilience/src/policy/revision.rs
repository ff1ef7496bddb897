//! The settings that configurations have given a policy.
//!
//! A call borrows its settings until it ends, and counting those borrows would
//! cost every call a shared write. So a revision lives as long as its policy,
//! and one that is applied again is found, not made again.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Policy, Settings};
use crate::settings::Layer;

const AS_WRITTEN: usize = usize::MAX;

pub(crate) struct Revision {
    pub(super) settings: Settings,
    /// Each `key = value` of the configuration, in order. They identify the revision.
    pub(crate) entries: Vec<String>,
}

pub(super) struct Revisions {
    active: AtomicUsize,
    all: OnceLock<Box<boxcar::Vec<Box<Revision>>>>,
}

impl Revisions {
    pub(super) const fn new() -> Self {
        Self {
            active: AtomicUsize::new(AS_WRITTEN),
            all: OnceLock::new(),
        }
    }

    #[inline(never)]
    fn get(&self, index: usize) -> Option<&Revision> {
        self.all.get()?.get(index).map(|revision| &**revision)
    }
}

impl Policy {
    /// The revision in force, unless the policy is as the code wrote it.
    #[inline]
    pub(crate) fn revision(&self) -> Option<&Revision> {
        let revisions = &self.shared().live.revisions;
        match revisions.active.load(Ordering::Acquire) {
            AS_WRITTEN => None,
            index => revisions.get(index),
        }
    }

    /// The settings in the code.
    pub(crate) fn written(&self) -> &Layer {
        &self.written.layer
    }

    /// The policy whose `control` this one shares, if it does.
    pub(crate) fn lender(&self, control: &str) -> Option<&Self> {
        match control {
            "breaker" => self.breaker_owner,
            "budget" => self.budget_owner,
            _ => None,
        }
    }

    /// Lays `configured` over the code's settings, in place of any earlier revision.
    pub(crate) fn revise(&self, configured: &Layer, entries: &[String]) {
        let revisions = &self.shared().live.revisions;
        if entries.is_empty() {
            return revisions.active.store(AS_WRITTEN, Ordering::Release);
        }
        let all = revisions.all.get_or_init(Box::default);
        let known = all.iter().find(|(_, known)| known.entries == entries);
        let index = known.map(|(index, _)| index).unwrap_or_else(|| {
            let settings = Settings::new(self.written(), Some(configured));
            let entries = entries.to_vec();
            all.push(Box::new(Revision { settings, entries }))
        });
        revisions.active.store(index, Ordering::Release);
    }
}
