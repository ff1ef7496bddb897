//! Running a future under a criticality or a deadline.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::{Inherited, with};
use crate::Criticality;
use crate::timestamp::Timestamp;

impl Criticality {
    /// The level of the innermost scope, or `Critical` outside any.
    #[inline]
    pub fn current() -> Self {
        with(|ambient| ambient.criticality.get())
    }

    /// Runs `future`, and everything that it awaits, at this level. A task that
    /// it spawns needs [`inherit`].
    pub fn scope<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        let unbounded = Inherited {
            scope: Timestamp::NEVER,
            attempt: Timestamp::NEVER,
        };
        Scoped::new(Some(self), unbounded, future)
    }
}

/// Carries the current criticality and deadline into a future that will run elsewhere.
///
/// ```
/// use nresilience::{Criticality, inherit};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let backfill = async { tokio::spawn(inherit(async { Criticality::current() })).await };
/// assert_eq!(Criticality::Sheddable.scope(backfill).await.unwrap(), Criticality::Sheddable);
/// # }
/// ```
pub fn inherit<F: IntoFuture>(future: F) -> Scoped<F::IntoFuture> {
    Scoped::new(Some(Criticality::current()), super::inherited(), future)
}

pin_project! {
    /// The future of [`Criticality::scope`], [`Deadline::scope`](crate::Deadline::scope)
    /// and [`inherit`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Scoped<F> {
        criticality: Option<Criticality>,
        deadlines: Inherited,
        #[pin]
        future: F,
    }
}

impl<F> Scoped<F> {
    pub(super) fn new(
        criticality: Option<Criticality>,
        deadlines: Inherited,
        future: impl IntoFuture<IntoFuture = F>,
    ) -> Self {
        Self {
            criticality,
            deadlines,
            future: future.into_future(),
        }
    }

    /// Scopes the future that `make` gives, and the call of `make` too.
    #[cfg(feature = "tower")]
    pub(crate) fn around(
        criticality: Option<Criticality>,
        deadline: Option<super::Deadline>,
        make: impl FnOnce() -> F,
    ) -> Self {
        let deadlines = Inherited {
            scope: deadline.map_or(Timestamp::NEVER, |deadline| deadline.0),
            attempt: Timestamp::NEVER,
        };
        let _outer = Outer::leave_for(criticality, deadlines);
        Self {
            criticality,
            deadlines,
            future: make(),
        }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _outer = Outer::leave_for(*this.criticality, *this.deadlines);
        this.future.poll(cx)
    }
}

/// The values outside a scope, which come back when this is dropped.
struct Outer {
    criticality: Criticality,
    scope: Timestamp,
    enclosing: Timestamp,
}

impl Outer {
    fn leave_for(criticality: Option<Criticality>, deadlines: Inherited) -> Self {
        with(|ambient| {
            let outer = Self {
                criticality: ambient.criticality.get(),
                scope: ambient.scope.get(),
                enclosing: ambient.enclosing.get(),
            };
            ambient
                .criticality
                .set(criticality.unwrap_or(outer.criticality));
            ambient.scope.set(outer.scope.min(deadlines.scope));
            ambient
                .enclosing
                .set(outer.enclosing.min(deadlines.attempt));
            outer
        })
    }
}

impl Drop for Outer {
    fn drop(&mut self) {
        with(|ambient| {
            ambient.criticality.set(self.criticality);
            ambient.scope.set(self.scope);
            ambient.enclosing.set(self.enclosing);
        });
    }
}
