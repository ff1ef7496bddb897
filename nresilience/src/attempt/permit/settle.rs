//! How a body reaches the grants of the attempts that it runs in.
//!
//! The grants belong to the attempt's future. For the length of each poll of its body they
//! move onto a thread-local stack, so that only a call with a limiter pays for this.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use smallvec::SmallVec;

use super::Held;
use crate::Limiter;
use crate::limit::Grant;

/// A grant, with the id of its limiter.
type Entry = (u64, Grant);

/// The innermost is the last. The first few are inline, so that a thread's first call does not allocate.
type Grants = SmallVec<[Entry; 4]>;

thread_local! {
    static GRANTS: RefCell<Grants> = const { RefCell::new(Grants::new_const()) };
}

/// No code of the user's runs in `action`. While a thread exits there is no stack.
#[inline]
fn with_grants<R>(action: impl FnOnce(&mut Grants) -> R) -> Option<R> {
    (GRANTS.try_with(|grants| action(&mut grants.borrow_mut()))).ok()
}

impl Limiter {
    /// In a body, corrects the weight that its attempt took from this limiter to `used`,
    /// down or up, once the real cost is known. Waiters get what that frees at once.
    ///
    /// ```
    /// use nresilience::{Limiter, Policy};
    /// use std::{io, time::Duration};
    ///
    /// static API: Policy = Policy::http().build();
    /// static TOKENS: Limiter = Limiter::per_window(90_000, Duration::from_secs(60));
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let complete = || async {
    ///     TOKENS.settle(800);
    ///     io::Result::Ok("A short answer.")
    /// };
    /// API.run(complete).limit(TOKENS.weight(4_600)).await.unwrap();
    /// assert_eq!(TOKENS.in_use(), 800);
    /// # }
    /// ```
    ///
    /// It corrects the grant of the innermost attempt that has one from this limiter, also
    /// from a task that was spawned with [`inherit`](crate::inherit). Each call replaces
    /// the one before. With no such grant, or a negative `used`, it changes nothing and logs
    /// that. A permit that was taken by hand has [its own](super::Permit::settle).
    pub fn settle(&self, used: impl TryInto<u64>) {
        let limiter = self.acting();
        let id = limiter.id();
        // Taken out, since settling wakes other tasks.
        let found = with_grants(|grants| {
            let index = grants.iter().rposition(|entry| entry.0 == id)?;
            Some((index, std::mem::replace(&mut grants[index].1, Grant::NONE)))
        });
        let Some((index, mut grant)) = found.flatten() else {
            return warn_of_no_grant(limiter);
        };
        grant.settle(limiter, used);
        with_grants(|grants| grants[index].1 = grant);
    }
}

/// Only the first is a warning, since one body may serve calls with and without the limiter.
#[cold]
#[cfg(feature = "tracing")]
fn warn_of_no_grant(limiter: &Limiter) {
    const MESSAGE: &str = "`settle` found no grant of this limiter: call it in the body of a call that has this `limit`, or in a task spawned there with `inherit`";
    static FIRST: std::sync::Once = std::sync::Once::new();
    let (limiter, mut is_first) = (limiter.title(), false);
    FIRST.call_once(|| is_first = true);
    match is_first {
        true => tracing::warn!(target: "nresilience", limiter, "{MESSAGE}"),
        false => tracing::debug!(target: "nresilience", limiter, "{MESSAGE}"),
    }
}

#[cfg(not(feature = "tracing"))]
fn warn_of_no_grant(_: &Limiter) {}

/// Runs `work` where [`Limiter::settle`] finds the grants of `permits`.
#[inline]
pub(crate) fn with_permits<R>(permits: &mut impl Held, work: impl FnOnce() -> R) -> R {
    struct Lent<'a, P: Held>(&'a mut P);

    impl<P: Held> Drop for Lent<'_, P> {
        #[inline(always)]
        fn drop(&mut self) {
            with_grants(|grants| {
                self.0.each(|_, grant| {
                    if let Some((_, lent)) = grants.pop() {
                        // What it replaces is `NONE`, which needs no dropping.
                        std::mem::forget(std::mem::replace(grant, lent));
                    }
                });
            });
        }
    }

    if permits.is_empty() {
        return work();
    }
    with_grants(|grants| {
        let depth = grants.len();
        permits.each(|limiter, grant| {
            grants.push((limiter.id(), std::mem::replace(grant, Grant::NONE)));
        });
        // Of two claims on one limiter, the first has the weight of both.
        grants[depth..].reverse();
    });
    let _lent = Lent(permits);
    work()
}

/// Polls and drops `body` where [`Limiter::settle`] finds the grants of `permits`.
#[inline]
pub fn holding<P: Held, F: Future>(permits: &mut P, body: F) -> Holding<'_, P, F> {
    let body = Some(body);
    Holding { permits, body }
}

pin_project! {
    /// The future of [`holding`].
    #[must_use = "futures do nothing unless awaited"]
    pub struct Holding<'a, P: Held, F> {
        permits: &'a mut P,
        #[pin]
        body: Option<F>,
    }

    impl<P: Held, F> PinnedDrop for Holding<'_, P, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.body.is_some() {
                with_permits(*this.permits, || this.body.set(None));
            }
        }
    }
}

#[cfg(feature = "macros")]
impl<P: Held, F> Holding<'_, P, F> {
    pub(crate) fn permits(self: Pin<&mut Self>) -> &mut P {
        self.project().permits
    }
}

impl<P: Held, F: Future> Future for Holding<'_, P, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        with_permits(*this.permits, || {
            let body = this.body.as_mut().as_pin_mut();
            let polled = body.map_or(Poll::Pending, |body| body.poll(cx));
            if polled.is_ready() {
                this.body.set(None);
            }
            polled
        })
    }
}

/// The grants that a spawned task can settle: the innermost of each limiter.
#[derive(Default)]
pub(crate) struct Inherited(Box<[Entry]>);

/// The grants of a task are on the stack until this is dropped.
pub(crate) struct Entered(Option<usize>);

impl Inherited {
    pub(crate) fn current() -> Self {
        let mut shared: Vec<Entry> = Vec::new();
        with_grants(|grants| {
            for (id, grant) in grants.iter_mut().rev() {
                if shared.iter().all(|inner| inner.0 != *id) {
                    shared.push((*id, grant.share()));
                }
            }
        });
        Self(shared.into())
    }

    pub(crate) fn enter(&self) -> Entered {
        let push = |grants: &mut Grants| {
            let depth = grants.len();
            grants.extend(self.0.iter().map(|(id, grant)| (*id, grant.handle())));
            depth
        };
        Entered((!self.0.is_empty()).then(|| with_grants(push)).flatten())
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(depth) = self.0 {
            with_grants(|grants| grants.truncate(depth));
        }
    }
}

impl std::fmt::Debug for Inherited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Inherited").finish_non_exhaustive()
    }
}
