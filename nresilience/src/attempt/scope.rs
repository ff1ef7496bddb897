//! Running code under a criticality or a deadline, or inside the attempts that spawned it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::context::{self, Ambient, Enclosing, Entry};
use super::nesting;
use super::permit::settle;
use crate::Criticality;
use crate::timestamp::Timestamp;

impl Criticality {
    /// The level of the innermost scope, or `Critical` outside any.
    #[inline]
    pub fn current() -> Self {
        context::with(|context| context.ambient.get().criticality)
    }

    /// Runs `future`, and everything that it awaits, at this level. A task that
    /// it spawns needs [`inherit`].
    pub fn scope<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        Scope::new(Some(self), Timestamp::NEVER).around(future)
    }

    /// As [`scope`](Self::scope), for code that blocks. A thread that it spawns
    /// needs [`inherit_blocking`].
    pub fn scope_blocking<R>(self, work: impl FnOnce() -> R) -> R {
        Scope::new(Some(self), Timestamp::NEVER).run(work)
    }
}

/// Carries the current criticality, deadline and attempts into a future that will run elsewhere.
///
/// The calls that it makes count as nested in the attempts that `inherit` is called
/// in, even after those have ended. So their retries are not multiplied, and of the
/// tasks that different attempts spawn, only one attempt's may do unrepeatable work.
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
    Scope::current().around(future)
}

/// As [`inherit`], for a closure that another thread will run.
///
/// ```
/// use nresilience::{Criticality, inherit_blocking};
/// use std::thread;
///
/// let backfill = || thread::spawn(inherit_blocking(Criticality::current)).join().unwrap();
/// assert_eq!(Criticality::Sheddable.scope_blocking(backfill), Criticality::Sheddable);
/// ```
pub fn inherit_blocking<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let scope = Scope::current();
    move || scope.run(work)
}

pin_project! {
    /// The future of [`Criticality::scope`], [`Deadline::scope`](crate::Deadline::scope)
    /// and [`inherit`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct Scoped<F> {
        scope: Scope,
        // Gone only while it is dropped, which the calls in it tell their attempts of.
        #[pin]
        future: Option<F>,
    }

    impl<F> PinnedDrop for Scoped<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if !this.scope.attempts.is_empty() {
                this.scope.run(|| this.future.set(None));
            }
        }
    }
}

#[cfg(feature = "tower")]
impl<F: Future> Scoped<F> {
    /// Scopes the future that `make` gives, and the call of `make` too.
    pub(crate) fn around(
        criticality: Option<Criticality>,
        deadline: Option<super::Deadline>,
        make: impl FnOnce() -> F,
    ) -> Self {
        let scope = Scope::new(criticality, deadline.map_or(Timestamp::NEVER, |it| it.0));
        let future = scope.run(make);
        scope.around(future)
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let future = this.future.as_pin_mut();
        (this.scope).run(|| future.map_or(Poll::Pending, |future| future.poll(cx)))
    }
}

/// What a scope adds to the context.
#[derive(Debug)]
pub(super) struct Scope {
    sets_criticality: bool,
    ambient: Ambient,
    attempts: Box<[Arc<Entry>]>,
    grants: settle::Inherited,
}

impl Scope {
    pub(super) fn new(criticality: Option<Criticality>, deadline: Timestamp) -> Self {
        Self {
            sets_criticality: criticality.is_some(),
            ambient: Ambient {
                criticality: criticality.unwrap_or_default(),
                deadline,
                ..Ambient::NONE
            },
            attempts: Box::default(),
            grants: settle::Inherited::default(),
        }
    }

    /// It adds only `attempt`.
    #[cfg(any(feature = "tower", feature = "testing"))]
    pub(super) fn inside(attempt: Entry) -> Self {
        Self {
            attempts: Box::new([Arc::new(attempt)]),
            ..Self::new(None, Timestamp::NEVER)
        }
    }

    fn current() -> Self {
        let (deadline, attempt) = nesting::deadlines();
        Self {
            sets_criticality: true,
            ambient: Ambient {
                criticality: Criticality::current(),
                deadline,
                deadline_is_callers: context::deadline_is_callers(),
                attempt,
            },
            attempts: nesting::share_attempts().into(),
            grants: settle::Inherited::current(),
        }
    }

    pub(super) fn around<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        Scoped {
            scope: self,
            future: Some(future.into_future()),
        }
    }

    pub(super) fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let _outside = (self.enter(), self.grants.enter());
        work()
    }

    fn enter(&self) -> Outside {
        let outer = context::with(|context| context.ambient.get());
        let own = self.ambient;
        let ambient = Ambient {
            criticality: if self.sets_criticality {
                own.criticality
            } else {
                outer.criticality
            },
            deadline: own.deadline.min(outer.deadline),
            deadline_is_callers: match own.deadline < outer.deadline {
                true => own.deadline_is_callers,
                false => outer.deadline_is_callers,
            },
            attempt: own.attempt.min(outer.attempt),
        };
        context::with(|context| context.ambient.set(ambient));
        let depth = (!self.attempts.is_empty()).then(|| self.add_attempts());
        Outside {
            ambient: outer,
            depth,
        }
    }

    /// Adds those whose calls the code is not in already, and says how many there were before.
    fn add_attempts(&self) -> usize {
        context::with_nested(|nested| {
            let depth = nested.enclosing.len();
            for attempt in &self.attempts {
                let call = attempt.shared.as_ref().map(Arc::as_ptr);
                let outer = nested.enclosing[..depth]
                    .iter()
                    .map(|it| &it.entry().shared);
                if !outer
                    .chain([&nested.shared])
                    .any(|it| it.as_ref().map(Arc::as_ptr) == call)
                {
                    nested.enclosing.push(Enclosing::Inherited(attempt.clone()));
                }
            }
            depth
        })
    }
}

/// The context outside a scope, which comes back when this is dropped.
struct Outside {
    ambient: Ambient,
    depth: Option<usize>,
}

impl Drop for Outside {
    fn drop(&mut self) {
        context::with(|context| context.ambient.set(self.ambient));
        if let Some(depth) = self.depth {
            context::with_nested(|nested| nested.enclosing.truncate(depth));
        }
    }
}
