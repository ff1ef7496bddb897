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
pub(crate) use frame::{Frame, Marks, Phase};
pub use scope::{Scoped, inherit};

use crate::Criticality;
use crate::moment::Moment;

struct Ambient {
    criticality: Cell<Criticality>,
    /// The nearest deadline of a scope.
    scope: Cell<Moment>,
    /// The nearest bound of the attempts around the current one.
    enclosing: Cell<Moment>,
    frame: Cell<Frame>,
}

thread_local! {
    static AMBIENT: Ambient = const {
        Ambient {
            criticality: Cell::new(Criticality::Critical),
            scope: Cell::new(Moment::NEVER),
            enclosing: Cell::new(Moment::NEVER),
            frame: Cell::new(Frame::OUTSIDE),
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

#[inline]
pub(crate) fn update(change: impl FnOnce(&mut Frame)) {
    AMBIENT.with(|ambient| {
        let mut frame = ambient.frame.get();
        change(&mut frame);
        ambient.frame.set(frame);
    });
}

/// Tells the innermost attempt something.
#[inline]
pub(crate) fn mark(marks: Marks) {
    update(|frame| frame.marks.insert(marks));
}

/// Tells the innermost attempt how a call inside it ended. Only the last call
/// to finish counts as spent or expired.
#[inline]
pub(crate) fn call_finished(marks: Marks) {
    update(|frame| {
        frame.marks.remove(Marks::SPENT.with(Marks::EXPIRED));
        frame.marks.insert(marks);
    });
}

/// A fallback made good the call that just failed.
pub fn recovered() {
    call_finished(Marks::NONE);
}

/// Makes `frame` the innermost attempt until the guard is dropped, and then
/// writes back what was changed in it.
#[inline]
pub(crate) fn enter(frame: &mut Frame) -> Entered<'_> {
    let (outer, enclosing) = AMBIENT.with(|ambient| {
        let outer = ambient.frame.replace(*frame);
        let enclosing = ambient.enclosing.get();
        ambient.enclosing.set(enclosing.min(outer.end()));
        (outer, enclosing)
    });
    Entered {
        frame,
        outer,
        enclosing,
    }
}

pub(crate) struct Entered<'a> {
    frame: &'a mut Frame,
    outer: Frame,
    enclosing: Moment,
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        AMBIENT.with(|ambient| {
            *self.frame = ambient.frame.replace(self.outer);
            ambient.enclosing.set(self.enclosing);
        });
    }
}
