//! What the attempts of a stream share with its consumer.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crate::Verdict;
use crate::attempt::permit::Held;
use crate::policy::Plan;
use crate::settings::finite;
use crate::sync::lock;

/// Room for one message. It wakes nobody, since the consumer is who polls the attempt.
pub(crate) struct Handover<T>(Arc<Shared<T>>);

struct Shared<T> {
    message: Mutex<Option<Message<T>>>,
    idle_timeout: OnceLock<Option<Duration>>,
}

pub(super) enum Message<T> {
    Opened,
    Item(T),
}

impl<T> Handover<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Shared {
            message: Mutex::new(None),
            idle_timeout: OnceLock::new(),
        }))
    }

    /// Takes the `idle_timeout` of the call's plan.
    pub(crate) fn follow(&self, plan: &Plan<'_>) {
        (self.0.idle_timeout).get_or_init(|| finite(plan.idle_timeout()));
    }

    pub(super) fn idle_timeout(&self) -> Option<Duration> {
        *self.0.idle_timeout.get()?
    }

    pub(super) fn is_full(&self) -> bool {
        lock(&self.0.message).is_some()
    }

    /// An item is the attempt's success, as far as its limiters are concerned. What follows
    /// takes as long as the consumer likes, and cannot prove that nothing was sent.
    pub(crate) fn report_item(&self, permits: &mut impl Held) {
        if !permits.is_empty() && matches!(*lock(&self.0.message), Some(Message::Item(_))) {
            permits.report(Verdict::OK);
        }
    }

    pub(super) fn put(&self, message: Message<T>) {
        *lock(&self.0.message) = Some(message);
    }

    pub(super) fn take(&self) -> Option<Message<T>> {
        lock(&self.0.message).take()
    }
}

impl<T> Clone for Handover<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
