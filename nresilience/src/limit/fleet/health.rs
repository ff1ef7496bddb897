//! Whether a store is answering, and the news of a change.

use std::pin::Pin;
use std::time::Instant;

use super::RECHECK;
use crate::EventKind;

/// An event about a limiter.
#[derive(Clone, PartialEq)]
pub(crate) struct Notice {
    pub(crate) kind: EventKind,
    pub(crate) limiter: String,
    pub(crate) error: Option<String>,
}

/// Gives a notice to the caller's listeners.
pub(crate) type Report = fn(Notice) -> Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Default)]
pub(super) struct Health {
    outage: Option<Outage>,
    /// Whether the latest notice said that the limiter fell back.
    announced: bool,
}

struct Outage {
    error: String,
    /// `None` while a probe is out.
    probe_at: Option<Instant>,
}

impl Health {
    pub(super) fn is_out(&self) -> bool {
        self.outage.is_some()
    }

    pub(super) fn fail(&mut self, error: String) {
        let probe_at = Some(Instant::now() + RECHECK);
        self.outage.get_or_insert(Outage { error, probe_at });
    }

    /// Whether a probe is due. If so, the caller must send it.
    pub(super) fn start_probe(&mut self) -> bool {
        let is_due = |at: &mut Instant| *at <= Instant::now();
        (self.outage.as_mut()).is_some_and(|outage| outage.probe_at.take_if(is_due).is_some())
    }

    pub(super) fn end_probe(&mut self, answered: bool) {
        self.outage.take_if(|_| answered);
        if let Some(outage) = &mut self.outage {
            outage.probe_at = Some(Instant::now() + RECHECK);
        }
    }

    /// A notice, if the limiter has fallen back or rejoined since the last.
    pub(super) fn news(&mut self, limiter: &str) -> Option<Notice> {
        let out = self.is_out();
        (std::mem::replace(&mut self.announced, out) != out).then(|| Notice {
            kind: match out {
                true => EventKind::LimiterFellBack {},
                false => EventKind::LimiterRejoined {},
            },
            limiter: limiter.to_owned(),
            error: self.outage.as_ref().map(|outage| outage.error.clone()),
        })
    }
}
