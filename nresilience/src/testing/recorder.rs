//! Keeping events, to assert on them afterwards.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::sandbox::SandboxState;
use crate::sync::lock;
use crate::{EventKind, Verdict, time};

/// The events in a sandbox, in order, from [`Sandbox::record`](super::Sandbox::record).
///
/// ```
/// use nresilience::testing::{Sandbox, Script};
/// use nresilience::{Policy, Verdict};
///
/// static STOCK: Policy = Policy::http().name("stock").build();
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let events = Sandbox::start().no_delays().record().of("stock");
/// let script = Script::new().fail(Verdict::TRANSIENT).succeed(());
/// STOCK.run(|| script.play()).await.unwrap();
///
/// assert_eq!(events.names(), ["Attempt", "Retrying", "Attempt", "Finished"]);
/// assert_eq!(events.verdicts(), [Verdict::TRANSIENT, Verdict::OK]);
/// # }
/// ```
#[derive(Clone)]
pub struct Recorder {
    log: Arc<Mutex<Vec<Recorded>>>,
    policy: Option<String>,
}

/// An [`Event`](crate::Event) that a [`Recorder`] kept.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Recorded {
    at: Duration,
    policy: String,
    host: Option<String>,
    limiter: Option<String>,
    kind: EventKind,
    error: Option<String>,
}

impl Recorder {
    pub(super) fn listening_to(sandbox: &SandboxState) -> Self {
        let (log, began) = (Arc::new(Mutex::new(Vec::new())), time::now());
        let wanted = Arc::downgrade(&log);
        sandbox.listen(move |event| {
            let Some(log) = wanted.upgrade() else { return };
            let recorded = Recorded {
                at: time::now().since(began),
                policy: event.policy().to_owned(),
                host: event.host().map(str::to_owned),
                limiter: event.limiter().map(str::to_owned),
                kind: event.kind(),
                error: event.error_text().map(ToString::to_string),
            };
            lock(&log).push(recorded);
        });
        Self { log, policy: None }
    }

    /// A view of the same recording that shows only the policy called `name`.
    #[must_use]
    pub fn of(&self, name: impl Into<String>) -> Self {
        Self {
            log: self.log.clone(),
            policy: Some(name.into()),
        }
    }

    /// The events so far.
    pub fn events(&self) -> Vec<Recorded> {
        self.pick(|event| Some(event.clone()))
    }

    /// The name of each event's [`EventKind`] variant, such as `"BreakerOpened"`.
    pub fn names(&self) -> Vec<String> {
        self.pick(|event| {
            let text = format!("{:?}", event.kind);
            text.split([' ', '(']).next().map(str::to_owned)
        })
    }

    /// The verdict of each attempt.
    pub fn verdicts(&self) -> Vec<Verdict> {
        self.pick(|event| match event.kind {
            EventKind::Attempt { verdict, .. } => Some(verdict),
            _ => None,
        })
    }

    /// The delay before each retry.
    pub fn delays(&self) -> Vec<Duration> {
        self.pick(|event| match event.kind {
            EventKind::Retrying { delay, .. } => Some(delay),
            _ => None,
        })
    }

    /// Forgets the events that it shows.
    pub fn clear(&self) {
        lock(&self.log).retain(|event| !self.shows(event));
    }

    fn shows(&self, event: &Recorded) -> bool {
        (self.policy.as_ref()).is_none_or(|policy| *policy == event.policy)
    }

    fn pick<T>(&self, pick: impl Fn(&Recorded) -> Option<T>) -> Vec<T> {
        let log = lock(&self.log);
        let shown = log.iter().filter(|event| self.shows(event));
        shown.filter_map(pick).collect()
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.events()).finish()
    }
}

impl Recorded {
    /// The time since recording began, on tokio's clock.
    pub fn at(&self) -> Duration {
        self.at
    }

    /// The name of the policy.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    /// As [`Event::host`](crate::Event::host).
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    /// As [`Event::limiter`](crate::Event::limiter).
    pub fn limiter(&self) -> Option<&str> {
        self.limiter.as_deref()
    }

    /// What happened.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The text of the error that the event is about, where there is one.
    pub fn error_text(&self) -> Option<&str> {
        self.error.as_deref()
    }
}
