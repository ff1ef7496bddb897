//! Taking a permit without a policy.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use super::{Acquire, OwnedPermit};
use crate::limit::Grant;
use crate::sync::{lock, unpoisoned};
use crate::{Error, Limiter, Verdict, Weighted, attempt, time};

impl Limiter {
    /// Takes one permit, waiting for it only if there is a [`queue`](Self::queue).
    ///
    /// ```
    /// use nresilience::{ErrorKind, Limiter};
    ///
    /// static EXPORTS: Limiter = Limiter::concurrency(1);
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let permit = EXPORTS.acquire().await.unwrap();
    /// assert_eq!(EXPORTS.acquire().await.unwrap_err().kind(), ErrorKind::Refused);
    /// drop(permit);
    /// assert!(EXPORTS.acquire().await.is_ok());
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// A refusal, with the time until a permit where that is known.
    #[inline]
    pub fn acquire(&self) -> impl Future<Output = Result<Permit<'_>, Error>> + Send {
        self.weight(1).acquire()
    }

    /// As [`acquire`](Self::acquire), but it blocks the thread while it waits. It needs
    /// no runtime, and is not for async code.
    ///
    /// ```
    /// use nresilience::Limiter;
    ///
    /// static UPLOADS: Limiter = Limiter::per_second(100).burst(1).queue(8);
    ///
    /// for _ in 0..3 {
    ///     let _permit = UPLOADS.acquire_blocking()?;
    /// }
    /// # Ok::<(), nresilience::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A refusal, with the time until a permit where that is known.
    pub fn acquire_blocking(&self) -> Result<Permit<'_>, Error> {
        self.weight(1).acquire_blocking()
    }

    /// As [`acquire`](Self::acquire), for a permit that keeps the limiter alive, and
    /// so can move into a task or a stream. That of a `static` limiter can anyway.
    ///
    /// # Errors
    ///
    /// A refusal, with the time until a permit where that is known.
    pub async fn acquire_owned(self: Arc<Self>) -> Result<OwnedPermit, Error> {
        OwnedPermit::acquire(self, 1).await
    }

    /// As [`acquire_owned`](Self::acquire_owned), for a [`weight`](Self::weight).
    ///
    /// # Errors
    ///
    /// A refusal, or a permanent error if the weight can never fit.
    pub fn acquire_many_owned<W: TryInto<u64>>(
        self: Arc<Self>,
        weight: W,
    ) -> impl Future<Output = Result<OwnedPermit, Error>> + Send + use<W> {
        let weight = self.weight(weight).weight;
        OwnedPermit::acquire(self, weight)
    }
}

impl<'a> Weighted<'a> {
    /// As [`Limiter::acquire`], for this weight.
    ///
    /// # Errors
    ///
    /// A refusal, or a permanent error if the weight can never fit.
    #[inline]
    pub fn acquire(self) -> impl Future<Output = Result<Permit<'a>, Error>> + Send {
        AcquireOne(Acquire::new([self]))
    }

    /// As [`Limiter::acquire_blocking`], for this weight.
    ///
    /// # Errors
    ///
    /// A refusal, or a permanent error if the weight can never fit.
    pub fn acquire_blocking(self) -> Result<Permit<'a>, Error> {
        time::block_on(self.acquire())
    }
}

/// Permission to do one piece of work, from [`Limiter::acquire`].
///
/// Hold it for as long as the work runs. A concurrency limiter gets it back when
/// it is dropped, and an adaptive one takes that time as the work's latency.
#[must_use = "a concurrency permit goes back as soon as it is dropped"]
pub struct Permit<'a> {
    limiter: &'a Limiter,
    grant: Mutex<Grant>,
}

impl Permit<'_> {
    /// Corrects its weight to `used`, down or up, as [`Limiter::settle`] does in a body.
    ///
    /// ```
    /// use nresilience::Limiter;
    /// use std::time::Duration;
    ///
    /// static TOKENS: Limiter = Limiter::per_window(90_000, Duration::from_secs(60));
    ///
    /// let permit = TOKENS.weight(4_600).acquire_blocking()?;
    /// permit.settle(800);
    /// assert_eq!(TOKENS.in_use(), 800);
    /// # Ok::<(), nresilience::Error>(())
    /// ```
    pub fn settle(&self, used: impl TryInto<u64>) {
        lock(&self.grant).settle(self.limiter, used);
    }

    /// Ends the work with its verdict, where dropping the permit says that it succeeded.
    ///
    /// An [`adaptive_rate`](Limiter::adaptive_rate) learns of a throttle in this way, and a
    /// weight comes back if the verdict [proves the request unsent](Verdict::proves_unsent).
    pub fn finish(self, verdict: Verdict) {
        lock(&self.grant).report(self.limiter, verdict);
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        end(self.limiter, &mut self.grant);
    }
}

/// Ends a permit that was taken by hand.
#[inline]
pub(super) fn end(limiter: &Limiter, grant: &mut Mutex<Grant>) {
    unpoisoned(grant.get_mut()).end(limiter, Some(Verdict::OK), attempt::is_timed_out);
}

impl fmt::Debug for Permit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permit").field(self.limiter).finish()
    }
}

struct AcquireOne<'a>(Acquire<'a, [Weighted<'a>; 1]>);

impl<'a> Future for AcquireOne<'a> {
    type Output = Result<Permit<'a>, Error>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let [Weighted { limiter, .. }] = self.0.claims();
        self.0.poll_grants(cx, |[grant]| Permit {
            limiter,
            grant: Mutex::new(grant),
        })
    }
}
