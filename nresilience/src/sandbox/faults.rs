//! Failures and delays that a test adds to a real dependency.

use std::num::NonZeroU16;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::SandboxRef;
use crate::error::Cause;
use crate::time::{self, Sleep};
use crate::{Error, Verdict};

/// Failures and delays for a share of a policy's attempts, given to
/// [`Sandbox::inject`](crate::testing::Sandbox::inject).
///
/// They happen where the body would start: after `admit`, with the permits held
/// and the attempt's timeout running. A delay comes first. A failure replaces
/// the body with an [`Error`] of kind [`Injected`](crate::ErrorKind::Injected),
/// which the breaker and the budget take as they would the dependency's own.
///
/// ```
/// use nresilience::testing::{Faults, Sandbox};
/// use nresilience::{Policy, StopReason, Verdict};
/// use std::io;
///
/// static STOCK: Policy = Policy::http().name("stock").build();
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// Sandbox::start().inject("stock", Faults::new().fail(1.0, Verdict::TRANSIENT));
/// let failure = STOCK.run(|| async { io::Result::Ok(3) }).await.unwrap_err();
/// assert_eq!(failure.reason(), StopReason::AttemptsExhausted);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Faults {
    failure: Option<(f64, Verdict)>,
    delay: Option<(f64, Duration)>,
    seed: u64,
}

impl Faults {
    /// No faults.
    pub const fn new() -> Self {
        Self {
            failure: None,
            delay: None,
            seed: 0,
        }
    }

    /// Fails this share of attempts, with `verdict`.
    ///
    /// # Panics
    ///
    /// If `share` is not from 0 to 1, or `verdict` is Ok.
    #[track_caller]
    pub const fn fail(mut self, share: f64, verdict: Verdict) -> Self {
        assert!(
            !verdict.is_ok(),
            "a fault cannot have the verdict Ok: use `Verdict::TRANSIENT`, say"
        );
        self.failure = Some((checked(share), verdict));
        self
    }

    /// Delays this share of attempts. [`Duration::MAX`] hangs them.
    ///
    /// # Panics
    ///
    /// If `share` is not from 0 to 1.
    #[track_caller]
    pub const fn delay(mut self, share: f64, by: Duration) -> Self {
        self.delay = Some((checked(share), by));
        self
    }

    /// Chooses which attempts are hit. One seed always hits the same. Default: 0.
    pub const fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }
}

#[track_caller]
const fn checked(share: f64) -> f64 {
    assert!(
        share >= 0.0 && share <= 1.0,
        "a share of attempts must be from 0 to 1: for 10%, write 0.1"
    );
    share
}

/// The faults of the policies of one name.
pub(crate) struct Rule {
    pub(super) policy: String,
    faults: Faults,
    random: fastrand::Rng,
}

impl Rule {
    pub(crate) fn new(policy: String, faults: Faults) -> Self {
        Self {
            policy,
            faults,
            random: fastrand::Rng::with_seed(faults.seed),
        }
    }

    /// Two draws whatever is set, so that adding a delay moves no failure.
    pub(super) fn draw(&mut self) -> (Option<Duration>, Option<Verdict>) {
        fn hit<T>(fault: Option<(f64, T)>, draw: f64) -> Option<T> {
            fault.and_then(|(share, fault)| (draw < share).then_some(fault))
        }
        (
            hit(self.faults.delay, self.random.f64()),
            hit(self.faults.failure, self.random.f64()),
        )
    }
}

/// The faults of the current attempt: a future that is ready at once if it has
/// none, and stays ready when it has finished.
#[must_use = "futures do nothing unless awaited"]
pub struct Injection(Option<Box<Drawn>>);

struct Drawn {
    delay: Option<Sleep>,
    failure: Option<Verdict>,
}

/// The number of the rule for an attempt, if there is one. It is small enough
/// to fit the padding of the attempt's state.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FaultRule(pub(super) Option<NonZeroU16>);

impl FaultRule {
    pub(crate) const NONE: Self = Self(None);

    #[inline]
    pub(crate) fn draw(self) -> Injection {
        Injection(self.0.and_then(Drawn::new))
    }
}

impl Drawn {
    #[cold]
    fn new(rule: NonZeroU16) -> Option<Box<Self>> {
        let (delay, failure) = SandboxRef::current().0?.draw(rule)?;
        let delay = delay.map(|delay| time::sleep_until(time::now().plus(delay)));
        Some(Box::new(Self { delay, failure }))
    }
}

impl Future for Injection {
    type Output = Result<(), Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(delay) = self.0.as_mut().and_then(|drawn| drawn.delay.as_mut()) {
            ready!(Pin::new(delay).poll(cx));
        }
        Poll::Ready(match self.0.take().and_then(|drawn| drawn.failure) {
            Some(verdict) => Err(injected(verdict)),
            None => Ok(()),
        })
    }
}

#[cold]
fn injected(verdict: Verdict) -> Error {
    Error::new(Cause::Injected(verdict))
}
