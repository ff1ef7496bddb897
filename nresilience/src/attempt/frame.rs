//! What an attempt and the code inside it tell each other.

use crate::Verdict;
use crate::elapsed::Elapsed;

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
    /// Its own call may not retry it, whatever the verdict. To an enclosing
    /// attempt that is a call which declined to repeat its work.
    pub(crate) const FINAL: Self = Self(1 << 9);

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

    #[inline]
    pub(super) fn remove(&mut self, other: Self) {
        self.0 &= !other.0;
    }
}

/// An attempt. Its times are by the stopwatch of its call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    /// When the current phase began, to within the time of phases that never waited.
    pub(crate) started: Elapsed,
    /// Between the two that change, or the compiler would copy them as one, and the
    /// processor stall on a wide read of what was just written narrowly.
    pub(crate) deadline: Elapsed,
    pub(crate) timeout_at: Elapsed,
    pub(crate) previous: Option<Verdict>,
    /// From 1.
    pub(crate) number: u32,
    pub(crate) phase: Phase,
    pub(crate) marks: Marks,
    /// The faults that a sandbox injects before the body.
    pub(crate) faults: crate::sandbox::FaultRule,
}

impl Frame {
    /// Stands for no attempt at all.
    pub(crate) const OUTSIDE: Self = Self {
        started: Elapsed::START,
        timeout_at: Elapsed::NEVER,
        deadline: Elapsed::NEVER,
        previous: None,
        number: 0,
        phase: Phase::Body,
        marks: Marks::NONE,
        faults: crate::sandbox::FaultRule::NONE,
    };

    /// When the attempt is cut.
    #[inline]
    pub(crate) fn end(&self) -> Elapsed {
        match self.phase {
            Phase::Preparing => self.deadline,
            _ => self.deadline.min(self.timeout_at),
        }
    }

    /// Takes from a `later` copy what changes while an attempt runs.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, later: &Self) {
        (self.started, self.timeout_at) = (later.started, later.timeout_at);
        (self.phase, self.marks) = (later.phase, later.marks);
    }

    #[inline]
    pub(super) fn advance(&mut self, phase: Phase) {
        // What the hooks' own calls did says nothing about the next phase.
        self.marks = Marks::SHORTENED.when(self.marks.has(Marks::SHORTENED));
        self.phase = phase;
    }

    /// Ends a phase that waited.
    pub(super) fn restart(&mut self, now: Elapsed) {
        let waited = now.since(self.started);
        if self.phase == Phase::Preparing {
            self.timeout_at = self.timeout_at.plus(waited);
        } else if waited > self.end().since(now) {
            self.marks.insert(Marks::SHORTENED);
        }
        self.started = now;
    }
}
