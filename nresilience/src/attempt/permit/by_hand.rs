//! Taking a permit without a policy.

use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::{Acquire, OwnedPermit, Permits};
use crate::timestamp::Timestamp;
use crate::{Error, Limiter, Weighted, time};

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
        OwnedPermit::acquire(self).await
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
pub struct Permit<'a>(Permits<[Weighted<'a>; 1]>);

impl Permit<'_> {
    /// Leaves it to the caller to release it, and says when it was granted.
    pub(super) fn forget(self) -> Timestamp {
        ManuallyDrop::new(self).0.granted
    }
}

impl fmt::Debug for Permit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permit").field(&self.0.claims[0]).finish()
    }
}

struct AcquireOne<'a>(Acquire<'a, [Weighted<'a>; 1]>);

impl<'a> Future for AcquireOne<'a> {
    type Output = Result<Permit<'a>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map_ok(|mut permits| {
            permits.measured = true;
            Permit(permits)
        })
    }
}
