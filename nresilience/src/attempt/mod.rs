//! What a task knows without being told: its criticality, its deadline, and
//! the attempt that it is in.
//!
//! It is one thread-local, set for the length of each poll and restored after,
//! which is how a task-local works. tokio's would need a second copy of its
//! value in every future, and a `RefCell` check on every call.

mod attempt;
mod deadline;
mod entry;
mod frame;
#[cfg(feature = "redis")]
pub(crate) mod notice;
pub(crate) mod permit;
mod scope;

use std::cell::Cell;

pub use attempt::Attempt;
pub use deadline::Deadline;
pub(crate) use entry::{Saved, leave_outermost, within};
pub(crate) use frame::{Frame, Marks, Phase};
pub use scope::{Scoped, inherit};

use crate::Criticality;
use crate::elapsed::Elapsed;
use crate::time::Stopwatch;
use crate::timestamp::Timestamp;

struct Ambient {
    criticality: Cell<Criticality>,
    /// The nearest deadline of a scope.
    scope: Cell<Timestamp>,
    /// The nearest bound of the attempts around the current one.
    enclosing: Cell<Timestamp>,
    /// That of the innermost call. It is stopped outside one, and then `frame` is stale.
    watch: Cell<Stopwatch>,
    frame: Cell<Frame>,
}

thread_local! {
    static AMBIENT: Ambient = const {
        Ambient {
            criticality: Cell::new(Criticality::Critical),
            scope: Cell::new(Timestamp::NEVER),
            enclosing: Cell::new(Timestamp::NEVER),
            watch: Cell::new(Stopwatch::STOPPED),
            frame: Cell::new(Frame::OUTSIDE),
        }
    };
}

/// Not `AMBIENT.with`, which the compiler often fails to inline.
#[inline]
fn with<R>(action: impl FnOnce(&Ambient) -> R) -> R {
    match AMBIENT.try_with(action) {
        Ok(result) => result,
        Err(_) => unreachable!("a thread-local without a destructor is never destroyed"),
    }
}

/// The deadlines that the current code is under.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inherited {
    /// From a scope or the wire. A cut by it says nothing about a dependency.
    pub(crate) scope: Timestamp,
    /// From the attempts that the code runs in.
    pub(crate) attempt: Timestamp,
}

pub(crate) fn inherited() -> Inherited {
    with(|ambient| Inherited {
        scope: ambient.scope.get(),
        attempt: ambient.enclosing.get().min(moment_of(Frame::end)),
    })
}

#[inline]
fn watch() -> Stopwatch {
    with(|ambient| ambient.watch.get())
}

#[inline]
pub(crate) fn is_in_attempt() -> bool {
    watch().is_running()
}

/// The innermost attempt, or [`Frame::OUTSIDE`].
#[inline]
pub(crate) fn frame() -> Frame {
    match is_in_attempt() {
        true => with(|ambient| ambient.frame.get()),
        false => Frame::OUTSIDE,
    }
}

/// One of the times of the innermost attempt.
pub(crate) fn moment_of(time: fn(&Frame) -> Elapsed) -> Timestamp {
    watch().timestamp(time(&frame()))
}

/// The marks of the innermost attempt.
#[inline]
pub(crate) fn marks() -> Marks {
    with(|ambient| ambient.frame.get().marks).when(is_in_attempt())
}

#[inline]
fn change_frame(change: impl FnOnce(&mut Frame)) {
    with(|ambient| {
        let mut frame = ambient.frame.get();
        change(&mut frame);
        ambient.frame.set(frame);
    });
}

/// Moves the innermost attempt on to `phase`. The clock is read only if the last phase waited.
#[inline]
pub(crate) fn advance(phase: Phase) {
    if marks().has(Marks::WAITED) {
        restart();
    }
    change_frame(|frame| frame.advance(phase));
}

#[cold]
fn restart() {
    let now = watch().now();
    change_frame(|frame| frame.restart(now));
}

#[inline]
fn change_marks(remove: Marks, insert: Marks) {
    change_frame(|frame| {
        frame.marks.remove(remove);
        frame.marks.insert(insert);
    });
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

/// Tells the current task, or the thread outside any task, from others.
pub(crate) fn task_id() -> u64 {
    match tokio::task::try_id() {
        Some(task) => crate::policy::keyed::hash(&task),
        None => crate::policy::keyed::hash(&std::thread::current().id()),
    }
}

/// When a wait for permits must end.
pub(crate) fn queue_deadline() -> Timestamp {
    moment_of(Frame::end)
}

/// When the innermost call must end.
pub(crate) fn call_deadline() -> Timestamp {
    moment_of(|frame| frame.deadline)
}

/// Whether the work is being dropped for a timeout that counts against its dependency.
pub(crate) fn is_timed_out() -> bool {
    marks().has(Marks::TIMED_OUT)
}

/// Tells the attempts around a body that it has waited in this process.
pub(crate) fn add_wait(_waited: std::time::Duration) {}
