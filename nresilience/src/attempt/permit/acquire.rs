//! The wait for permits, under the attempt's bounds.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{Permits, Weighted};
use crate::attempt::{context, nesting};
use crate::control::timeout::Step;
use crate::limit::{self, Caller, Grant};
use crate::machine::Wait;
use crate::timestamp::Timestamp;
use crate::{Error, attempt, time};

type Waiting<'a> = Pin<Box<dyn Future<Output = Result<Vec<Grant>, Error>> + Send + 'a>>;

/// The future of an attempt's permits. It allocates only to wait in a queue or for a store.
#[must_use = "futures do nothing unless awaited"]
pub struct Acquire<'a, L> {
    claims: L,
    waiting: Option<Waiting<'a>>,
}

impl<'a, const N: usize> Acquire<'a, [Weighted<'a>; N]> {
    #[inline]
    pub(crate) fn new(claims: [Weighted<'a>; N]) -> Self {
        let mut claims = claims.map(with_key_of_call);
        // Two claims on one count would each wait for the other's permits.
        for later in 1..N {
            let count = |claim: &Weighted<'_>| (std::ptr::from_ref(claim.limiter), claim.key);
            let same = |earlier: &usize| count(&claims[*earlier]) == count(&claims[later]);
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

    /// `hold` makes the result, so that in the usual case the grant never passes through memory.
    #[inline(always)]
    pub(super) fn poll_grants<R>(
        &mut self,
        cx: &mut Context<'_>,
        hold: impl FnOnce([Grant; N]) -> R,
    ) -> Poll<Result<R, Error>> {
        if let ([claim], None) = (&self.claims[..], &self.waiting)
            && let Some(grant) = limit::take_one(claim)
        {
            let mut grants = [Grant::NONE; N];
            grants[0] = grant;
            return Poll::Ready(Ok(hold(grants)));
        }
        self.poll_any(cx).map_ok(hold)
    }

    #[inline(never)]
    fn poll_any(&mut self, cx: &mut Context<'_>) -> Poll<Result<[Grant; N], Error>> {
        let mut grants = [Grant::NONE; N];
        if self.waiting.is_none() {
            self.waiting = begin(&self.claims, &mut grants, Timestamp::NEVER)?;
        }
        if let Some(waiting) = &mut self.waiting {
            let taken = ready!(waiting.as_mut().poll(cx))?;
            for (place, grant) in grants.iter_mut().zip(taken) {
                *place = grant;
            }
        }
        Poll::Ready(Ok(grants))
    }

    #[inline]
    pub(super) fn claims(&self) -> [Weighted<'a>; N] {
        self.claims
    }
}

impl<'a, const N: usize> Future for Acquire<'a, [Weighted<'a>; N]> {
    type Output = Result<Permits<[Weighted<'a>; N]>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let claims = self.claims;
        self.poll_grants(cx, |grants| Permits { claims, grants })
    }
}

/// Gives a claim on a limiter that is `per_key` the key of the innermost call, unless it has one.
#[inline]
pub(super) fn with_key_of_call(mut claim: Weighted<'_>) -> Weighted<'_> {
    if claim.limiter.is_per_key() && claim.key.is_none() {
        claim.key = context::with_innermost(|frame| frame.as_ref()?.key);
    }
    claim
}

/// Takes every claim into `grants`, or refuses, or gives the wait for them. That ends by
/// `end`, as well as by the bounds of the attempt.
#[inline]
pub(super) fn begin<'a>(
    claims: &[Weighted<'a>],
    grants: &mut [Grant],
    end: Timestamp,
) -> Result<Option<Waiting<'a>>, Error> {
    let deadline = || attempt::call_deadline().min(end);
    let taken = limit::try_take(claims, grants, always_queues, deadline)?;
    Ok((!taken).then(|| wait(claims, end)))
}

/// Whether the claims are the `limit` of a call that waits for rejections.
fn always_queues() -> bool {
    attempt::waits_for_rejection()
        && context::innermost().is_some_and(|frame| frame.attempt.time.step == Step::Queue)
}

#[inline(never)]
fn wait<'a>(claims: &[Weighted<'a>], end: Timestamp) -> Waiting<'a> {
    let caller = Caller {
        queue_deadline: attempt::queue_deadline().min(end),
        is_last_chance: attempt::is_last_chance(),
        deadline: attempt::call_deadline().min(end),
        always_queues: always_queues(),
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
    let (claims, mut grants) = ([claim], [Grant::NONE]);
    if let Some(waiting) = begin(&claims, &mut grants, end)? {
        grants[0] = waiting.await?.remove(0);
    }
    Ok(Permits { claims, grants })
}
