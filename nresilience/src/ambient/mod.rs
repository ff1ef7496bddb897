//! What a task knows without being told: its criticality, its deadline, and
//! the attempt that it is in.
//!
//! It is one thread-local, set for the length of each poll and restored after,
//! which is how a task-local works. tokio's would need a second copy of its
//! value in every future, and a `RefCell` check on every call.

mod attempt;
mod deadline;
mod frame;
#[cfg(feature = "redis")]
pub(crate) mod notice;
mod scope;

use std::cell::Cell;

pub use attempt::Attempt;
pub use deadline::Deadline;
use frame::FrameCell;
pub(crate) use frame::{Frame, Marks, Phase};
pub use scope::{Scoped, inherit};

use crate::moment::Moment;
use crate::{Criticality, clock};

struct Ambient {
    criticality: Cell<Criticality>,
    /// The nearest deadline of a scope.
    scope: Cell<Moment>,
    /// The nearest bound of the attempts around the current one.
    enclosing: Cell<Moment>,
    frame: FrameCell,
}

thread_local! {
    static AMBIENT: Ambient = const {
        Ambient {
            criticality: Cell::new(Criticality::Critical),
            scope: Cell::new(Moment::NEVER),
            enclosing: Cell::new(Moment::NEVER),
            frame: FrameCell::new(),
        }
    };
}

/// The deadlines that the current code is under.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inherited {
    /// From a scope or the wire. A cut by it says nothing about a dependency.
    pub(crate) scope: Moment,
    /// From the attempts that the code runs in.
    pub(crate) attempt: Moment,
}

pub(crate) fn inherited() -> Inherited {
    AMBIENT.with(|ambient| Inherited {
        scope: ambient.scope.get(),
        attempt: ambient.enclosing.get().min(ambient.frame.get().end()),
    })
}

/// The innermost attempt, or [`Frame::OUTSIDE`].
#[inline]
pub(crate) fn frame() -> Frame {
    AMBIENT.with(|ambient| ambient.frame.get())
}

/// Moves the innermost attempt on to `phase`.
#[inline]
pub(crate) fn advance(phase: Phase) {
    AMBIENT.with(|ambient| ambient.frame.advance(phase, clock::now));
}

#[inline]
fn change_marks(remove: Marks, insert: Marks) {
    AMBIENT.with(|ambient| ambient.frame.change_marks(remove, insert));
}

/// Tells the innermost attempt something.
#[inline]
pub(crate) fn mark(marks: Marks) {
    change_marks(Marks::NONE, marks);
}

/// Takes back what [`mark`] said.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn unmark(marks: Marks) {
    change_marks(marks, Marks::NONE);
}

/// Tells the innermost attempt how a call inside it ended. Only the last call
/// to finish counts as spent or expired.
#[inline]
pub(crate) fn call_finished(marks: Marks) {
    change_marks(Marks::SPENT.with(Marks::EXPIRED), marks);
}

/// A fallback made good the call that just failed.
pub fn recovered() {
    call_finished(Marks::NONE);
}

/// The attempt around the innermost one, and the nearest bound of those around that.
///
/// It is the caller's local, not a field of [`Entered`]: moving it costs as much as reading the clock.
#[derive(Default)]
pub(crate) struct Saved(Option<(Frame, Moment)>);

/// Makes `frame` the innermost attempt until the guard is dropped, and then
/// writes back how far it has come.
#[inline]
pub(crate) fn enter<'a>(frame: &'a mut Frame, saved: &'a mut Saved) -> Entered<'a> {
    AMBIENT.with(|ambient| {
        if ambient.frame.is_in_attempt() {
            let (outer, enclosing) = (ambient.frame.get(), ambient.enclosing.get());
            ambient.enclosing.set(enclosing.min(outer.end()));
            saved.0 = Some((outer, enclosing));
        }
        ambient.frame.set(frame);
    });
    Entered { frame, saved }
}

pub(crate) struct Entered<'a> {
    frame: &'a mut Frame,
    saved: &'a Saved,
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        leave(self.frame, self.saved);
    }
}

#[inline(never)]
fn leave(frame: &mut Frame, saved: &Saved) {
    AMBIENT.with(|ambient| {
        ambient.frame.get_progress(frame);
        match &saved.0 {
            None => ambient.frame.leave(),
            Some((outer, enclosing)) => {
                ambient.frame.set(outer);
                ambient.enclosing.set(*enclosing);
            }
        }
    });
}
