//! The wait for permits, under the attempt's bounds.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{Permits, Weighted};
use crate::attempt::nesting;
use crate::limit::{self, Caller};
use crate::machine::Wait;
use crate::timestamp::Timestamp;
use crate::{Error, attempt, time};

type Waiting<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

/// The future of an attempt's permits. It allocates only to wait in a queue or for a store.
#[must_use = "futures do nothing unless awaited"]
pub struct Acquire<'a, L> {
    claims: L,
    waiting: Option<Waiting<'a>>,
}

impl<'a, const N: usize> Acquire<'a, [Weighted<'a>; N]> {
    #[inline]
    pub(crate) fn new(mut claims: [Weighted<'a>; N]) -> Self {
        // Two claims on one limiter would each wait for the other's permits.
        for later in 1..N {
            let same =
                |earlier: &usize| std::ptr::eq(claims[*earlier].limiter, claims[later].limiter);
            if let Some(earlier) = (0..later).find(same) {
                let weight = std::mem::take(&mut claims[later].weight);
                claims[earlier].weight = claims[earlier].weight.saturating_add(weight);
            }
        }
        Self {
            claims,
            waiting: None,
        }
    }
}

impl<'a, const N: usize> Future for Acquire<'a, [Weighted<'a>; N]> {
    type Output = Result<Permits<[Weighted<'a>; N]>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.waiting.is_none() {
            self.waiting = begin(&self.claims, Timestamp::NEVER)?;
        }
        if let Some(waiting) = &mut self.waiting {
            ready!(waiting.as_mut().poll(cx))?;
        }
        Poll::Ready(Ok(Permits::new(self.claims)))
    }
}

/// Takes every claim, or refuses, or gives the wait for them. That ends by `end`, as
/// well as by the bounds of the attempt.
#[inline]
pub(super) fn begin<'a>(
    claims: &[Weighted<'a>],
    end: Timestamp,
) -> Result<Option<Waiting<'a>>, Error> {
    let taken = limit::try_take(claims, || attempt::call_deadline().min(end))?;
    Ok((!taken).then(|| wait(claims, end)))
}

#[inline(never)]
fn wait<'a>(claims: &[Weighted<'a>], end: Timestamp) -> Waiting<'a> {
    let caller = Caller {
        queue_deadline: attempt::queue_deadline().min(end),
        is_last_chance: attempt::is_last_chance(),
        deadline: attempt::call_deadline().min(end),
        #[cfg(feature = "redis")]
        report: |notice| Box::pin(attempt::notice::post(notice)),
    };
    let (claims, waited) = (claims.to_vec(), Waited::begin());
    Box::pin(async move {
        let _waited = waited;
        limit::wait(claims, caller).await
    })
}

/// Tells the enclosing attempts of a wait, however it ends.
struct Waited;

impl Waited {
    fn begin() -> Self {
        nesting::note(Wait::Begins(time::now()));
        Self
    }
}

impl Drop for Waited {
    fn drop(&mut self) {
        nesting::note(Wait::Ends(time::now()));
    }
}

/// Takes `claim`, waiting no later than `end`.
#[cfg(feature = "tower")]
pub(crate) async fn acquire_by(
    claim: Weighted<'_>,
    end: Timestamp,
) -> Result<Permits<[Weighted<'_>; 1]>, Error> {
    if let Some(waiting) = begin(&[claim], end)? {
        waiting.await?;
    }
    Ok(Permits::new([claim]))
}
