//! The future of a call, and the futures of its attempts.
//!
//! All of this is compiled again for each annotated function. So it does no more
//! than start, poll and drop, and does without closures and combinators.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::driver::Cancel;
use super::errors::Retrying;
use super::failover::Targets;
use super::fast_path::{Stage, UntypedCall};
use super::hedges::{Hedges, Places};
use super::results::{Attempts, TypedCall};
use crate::Failure;
use crate::attempt::Outcome;
use crate::failure::Summary;
use crate::machine::BodyKind;
use crate::policy::Plan;
use crate::time::Timer;

/// The work of a call.
///
/// The future is a parameter, not an associated type: a projection in the fields
/// of a future makes rustc fail to prove `Send` for anything that borrows.
pub trait Operation<Fut, E> {
    /// Makes the future of one attempt.
    fn attempt(&mut self) -> Fut;

    /// Hears of a retry before its delay.
    fn retrying(&mut self, _error: Option<&E>, _delay: Duration) {}
}

impl<F: FnMut() -> Fut, Fut, E> Operation<Fut, E> for F {
    #[inline]
    fn attempt(&mut self) -> Fut {
        self()
    }
}

pin_project! {
    /// A call: the attempts of `operation`, under a plan.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Execution<'p, O, Fut, T, E, H: Places<Fut> = Hedges<Fut>> {
        #[pin]
        futures: Futures<O, Fut, H>,
        call: TypedCall<'p, T, E>,
        #[pin]
        timer: Timer,
    }

    impl<O, Fut, T, E, H: Places<Fut>> PinnedDrop for Execution<'_, O, Fut, T, E, H> {
        #[inline]
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            this.call.untyped.abandon(this.futures);
        }
    }
}

pin_project! {
    struct Futures<O, Fut, H> {
        #[pin]
        first: Option<Fut>,
        hedges: H,
        operation: O,
    }
}

impl<'p, O, Fut, T, E, H: Places<Fut>> Execution<'p, O, Fut, T, E, H> {
    /// As [`new`](Execution::new), with these places for its hedges.
    #[inline]
    pub(crate) fn with(call: UntypedCall<'p>, hedges: H, operation: O) -> Self {
        Self {
            call: TypedCall::new(call),
            timer: Timer::UNSET,
            futures: Futures {
                first: None,
                hedges,
                operation,
            },
        }
    }
}

impl<'p, O, Fut, T, E> Execution<'p, O, Fut, T, E> {
    /// A call that starts when it is first polled.
    #[inline]
    pub fn new(plan: Plan<'p>, body: BodyKind, has_fallback: bool, operation: O) -> Self {
        Self::with(
            UntypedCall::new(plan, body, has_fallback),
            Hedges::NONE,
            operation,
        )
    }

    /// A call that has not started, with the plan of this one and another operation.
    #[inline]
    pub(super) fn map<O2, Fut2>(
        mut self,
        map: impl FnOnce(&mut O) -> O2,
    ) -> Execution<'p, O2, Fut2, T, E> {
        let setup = &mut self.call.untyped.setup;
        let blank = Plan::new(setup.plan.policy);
        let plan = std::mem::replace(&mut setup.plan, blank);
        let operation = map(&mut self.futures.operation);
        let mut mapped = Execution::new(plan, setup.body, setup.has_fallback, operation);
        std::mem::swap(&mut mapped.call.untyped.stage, &mut self.call.untyped.stage);
        mapped
    }

    /// Makes a new call fail over between these targets.
    pub(super) fn fail_over(&mut self, targets: Targets) {
        self.call.untyped.stage = Stage::Failover(std::mem::ManuallyDrop::new(targets));
    }

    /// Moves the call, as far as it has come, to `operation`. `attempt` takes the
    /// place of the future of its only attempt in flight.
    #[cfg(feature = "macros")]
    pub(super) fn hand_on<O2, Fut2>(
        self: Pin<&mut Self>,
        attempt: Option<Fut2>,
        operation: O2,
    ) -> Execution<'p, O2, Fut2, T, E> {
        let call = self.project().call;
        let setup = &call.untyped.setup;
        let mut next = Execution::new(Plan::new(setup.plan.policy), setup.body, false, operation);
        std::mem::swap(call, &mut next.call);
        next.futures.first = attempt;
        next
    }

    /// Starts the call now, with `bounds` in place of its plan's. `subject` is for its spans.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn begin_within(
        self: Pin<&mut Self>,
        bounds: crate::settings::Bounds,
        subject: &dyn Fn() -> crate::telemetry::spans::Subject,
    ) {
        self.project().call.untyped.begin_within(bounds, subject);
    }

    pub(super) fn plan(&mut self) -> &mut Plan<'p> {
        &mut self.call.untyped.setup.plan
    }
}

impl<O, Fut, T, E> Execution<'_, O, Fut, T, E>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    /// Polls the call. If it ends in `Ok`, `report` receives its summary.
    #[inline]
    pub(crate) fn poll_reporting(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Result<T, Failure<E>>> {
        let this = self.project();
        this.call.poll(this.futures, this.timer, cx, report)
    }
}

impl<O, Fut, T, E, H: Places<Fut>> Future for Execution<'_, O, Fut, T, E, H>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    type Output = Result<T, Failure<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.call.poll(this.futures, this.timer, cx, None)
    }
}

impl<O, Fut, T, E, H: Places<Fut>> Attempts<T, E> for Futures<O, Fut, H>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, slot: usize, cx: &mut Context<'_>) -> Poll<Outcome<T, E>> {
        let this = self.project();
        let mut place = this.hedges.place(this.first, slot);
        if place.is_none() {
            start(place.as_mut(), this.operation);
        }
        match place.as_pin_mut() {
            Some(future) => future.poll(cx),
            None => Poll::Pending,
        }
    }
}

impl<O: Operation<Fut, E>, Fut, E, H: Places<Fut>> Retrying<E> for Futures<O, Fut, H> {
    fn retrying(self: Pin<&mut Self>, error: Option<&E>, delay: Duration) {
        self.project().operation.retrying(error, delay);
    }
}

impl<O, Fut, H: Places<Fut>> Cancel for Futures<O, Fut, H> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn cancel(self: Pin<&mut Self>, slot: usize) {
        let this = self.project();
        this.hedges.place(this.first, slot).set(None);
    }
}

/// A function of its own, so that in a debug build the copies of a large future
/// leave the stack before it is polled.
#[inline]
fn start<Fut, E>(mut place: Pin<&mut Option<Fut>>, operation: &mut impl Operation<Fut, E>) {
    place.set(Some(operation.attempt()));
}
