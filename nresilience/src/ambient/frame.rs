//! What an attempt and the code inside it tell each other.

use std::cell::Cell;

use crate::Verdict;
use crate::moment::{Moment, nanos};

/// How far an attempt has come.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Phase {
    /// In `before_attempt`, which only the deadline bounds.
    Preparing,
    /// In `admit`.
    Admitting,
    /// Asking its limiters.
    Queued,
    /// In its body. An attempt without hooks starts here.
    Body,
}

/// A set of facts about an attempt.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Marks(u16);

impl Marks {
    pub(crate) const NONE: Self = Self(0);
    /// A call inside it may have reached its dependency.
    pub(crate) const RAN: Self = Self(1);
    /// The last call inside it failed after it had retried, been rejected or
    /// declined to repeat its work.
    pub(crate) const SPENT: Self = Self(1 << 1);
    /// The last call inside it ran into the deadline of a scope.
    pub(crate) const EXPIRED: Self = Self(1 << 2);
    /// Its work may have been done and must not be done again, whatever the verdict.
    pub(crate) const UNREPEATABLE: Self = Self(1 << 3);
    /// It has waited on a call that was retrying or must not be repeated, so it
    /// may be neither hedged nor cut early.
    pub(crate) const ENTANGLED: Self = Self(1 << 4);
    /// It has been suspended in its current phase, which is not the body.
    pub(crate) const WAITED: Self = Self(1 << 5);
    /// `admit` or a queue used more than half its time, so a timeout is not
    /// the dependency's doing.
    pub(crate) const SHORTENED: Self = Self(1 << 6);
    /// It is being dropped for a timeout that counts against what it waits for.
    pub(crate) const TIMED_OUT: Self = Self(1 << 7);
    /// A call inside it, not only the last, failed after work that it would not
    /// repeat may have been done. `retry_nested` overrules it.
    pub(crate) const DECLINED: Self = Self(1 << 8);

    /// An attempt with any of these is not retried, unless `retry_nested` allows it.
    pub(crate) const NESTED: Self = Self::SPENT.with(Self::DECLINED);
    /// An attempt with any of these is neither hedged nor cut early.
    pub(crate) const LEAVE_ALONE: Self =
        Self::NESTED.with(Self::UNREPEATABLE).with(Self::ENTANGLED);

    #[inline]
    pub(crate) const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(crate) const fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// Those that hold for every enclosing attempt too, however the call ends.
    #[inline]
    pub(crate) const fn lasting(self) -> Self {
        Self(self.0 & Self::UNREPEATABLE.with(Self::DECLINED).0)
    }

    /// Whether any of `other` is set.
    #[inline]
    pub(crate) const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub(crate) fn insert(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    /// When the current phase began, to within the time of phases that never waited.
    pub(crate) started: Moment,
    pub(crate) timeout_at: Moment,
    pub(crate) deadline: Moment,
    pub(crate) previous: Option<Verdict>,
    /// From 1.
    pub(crate) number: u32,
    pub(crate) phase: Phase,
    pub(crate) marks: Marks,
    /// The faults that a sandbox injects before the body.
    #[cfg(feature = "testing")]
    pub(crate) faults: Option<std::num::NonZeroU16>,
}

impl Frame {
    /// Stands for no attempt at all.
    pub(crate) const OUTSIDE: Self = Self {
        started: Moment::LONG_AGO,
        timeout_at: Moment::NEVER,
        deadline: Moment::NEVER,
        previous: None,
        number: 0,
        phase: Phase::Body,
        marks: Marks::NONE,
        #[cfg(feature = "testing")]
        faults: None,
    };

    /// When the attempt is cut.
    #[inline]
    pub(crate) fn end(&self) -> Moment {
        match self.phase {
            Phase::Preparing => self.deadline,
            _ => self.deadline.min(self.timeout_at),
        }
    }

    /// Ends a phase that waited.
    fn restart(&mut self, now: Moment) {
        let waited = now.since(self.started);
        if self.phase == Phase::Preparing {
            self.timeout_at = self.timeout_at.plus_nanos(nanos(waited));
        } else if waited > self.end().since(now) {
            self.marks.insert(Marks::SHORTENED);
        }
        self.started = now;
    }
}

/// The innermost frame of a thread.
///
/// Each field is a cell of its own, and no two that are neighbours in a
/// [`Frame`] are neighbours here. Otherwise the compiler copies several at once,
/// and the processor stalls on each wide read of what was just written narrowly.
#[repr(C)]
pub(super) struct FrameCell {
    started: Cell<Moment>,
    number: Cell<u32>,
    timeout_at: Cell<Moment>,
    phase: Cell<Phase>,
    deadline: Cell<Moment>,
    marks: Cell<Marks>,
    previous: Cell<Option<Verdict>>,
    #[cfg(feature = "testing")]
    faults: Cell<Option<std::num::NonZeroU16>>,
}

impl FrameCell {
    pub(super) const fn new() -> Self {
        let outside = Frame::OUTSIDE;
        Self {
            started: Cell::new(outside.started),
            number: Cell::new(outside.number),
            timeout_at: Cell::new(outside.timeout_at),
            phase: Cell::new(outside.phase),
            deadline: Cell::new(outside.deadline),
            marks: Cell::new(outside.marks),
            previous: Cell::new(outside.previous),
            #[cfg(feature = "testing")]
            faults: Cell::new(outside.faults),
        }
    }

    #[inline]
    pub(super) fn is_in_attempt(&self) -> bool {
        self.number.get() > 0
    }

    /// Outside an attempt the other cells are stale, and nothing reads them.
    #[inline]
    pub(super) fn leave(&self) {
        self.number.set(0);
    }

    #[inline]
    pub(super) fn get(&self) -> Frame {
        let mut frame = Frame::OUTSIDE;
        if self.is_in_attempt() {
            frame.number = self.number.get();
            frame.deadline = self.deadline.get();
            frame.previous = self.previous.get();
            #[cfg(feature = "testing")]
            {
                frame.faults = self.faults.get();
            }
            self.get_progress(&mut frame);
        }
        frame
    }

    #[inline]
    pub(super) fn set(&self, frame: &Frame) {
        self.number.set(frame.number);
        self.deadline.set(frame.deadline);
        self.previous.set(frame.previous);
        #[cfg(feature = "testing")]
        self.faults.set(frame.faults);
        self.set_progress(frame);
    }

    #[inline]
    pub(super) fn change_marks(&self, remove: Marks, insert: Marks) {
        self.marks
            .set(Marks(self.marks.get().0 & !remove.0).with(insert));
    }

    /// Moves on to `phase`. The clock is read only if the last phase waited.
    #[inline]
    pub(super) fn advance(&self, phase: Phase, now: fn() -> Moment) {
        if self.marks.get().has(Marks::WAITED) {
            self.restart(now());
        }
        // What the hooks' own calls did says nothing about the next phase.
        self.marks
            .set(Marks(self.marks.get().0 & Marks::SHORTENED.0));
        self.phase.set(phase);
    }

    #[cold]
    fn restart(&self, now: Moment) {
        let mut frame = self.get();
        frame.restart(now);
        self.set_progress(&frame);
    }

    /// Reads the fields that change while an attempt runs.
    #[inline]
    pub(super) fn get_progress(&self, frame: &mut Frame) {
        frame.started = self.started.get();
        frame.timeout_at = self.timeout_at.get();
        frame.phase = self.phase.get();
        frame.marks = self.marks.get();
    }

    #[inline]
    fn set_progress(&self, frame: &Frame) {
        self.started.set(frame.started);
        self.timeout_at.set(frame.timeout_at);
        self.phase.set(frame.phase);
        self.marks.set(frame.marks);
    }
}
