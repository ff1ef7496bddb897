//! What a breaker is told about an attempt, and what it answers.

use std::time::Duration;

/// Who asks to be admitted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    /// Tells its task, or its thread outside any task, from others.
    pub(crate) task: u64,
    /// The ticket of a probe of this breaker that it runs inside.
    pub(crate) inside_probe: Option<Ticket>,
    /// Whether it will wait out a rejection, which then shortens no break.
    pub(crate) waits: bool,
}

/// What an attempt showed of the dependency, with the time that its body took.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Evidence {
    Answered(Duration),
    /// It answered, in a time that may have been this process's doing.
    AnsweredUntimed,
    Failed(Duration),
    Nothing,
}

impl Evidence {
    pub(super) fn sample(self) -> Option<Sample> {
        let (failed, duration) = match self {
            Self::Answered(duration) => (false, Some(duration)),
            Self::AnsweredUntimed => (false, None),
            Self::Failed(duration) => (true, Some(duration)),
            Self::Nothing => return None,
        };
        Some(Sample { failed, duration })
    }
}

/// An attempt that says something about the dependency.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) failed: bool,
    pub(super) duration: Option<Duration>,
}

/// An admission. It names its probe, or else the state that gave it, so that a
/// result from an earlier state is ignored.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Ticket(pub(crate) u32);

impl Ticket {
    const PROBE: u32 = 1 << 31;

    /// For an attempt that has nothing to show, or no breaker to show it to.
    pub(crate) const SPENT: Self = Self(0);

    pub(super) const fn of_generation(generation: u32) -> Self {
        Self(generation & !Self::PROBE)
    }

    pub(super) const fn of_probe(number: u32) -> Self {
        Self(number | Self::PROBE)
    }

    /// Whether the attempt is a probe, or a part of one.
    #[inline]
    pub(crate) fn is_probe(self) -> bool {
        self.0 & Self::PROBE != 0
    }
}

/// The breaker does not admit the attempt.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Rejection {
    pub(crate) isolated: bool,
    /// The rest of the break, if one is running.
    pub(crate) retry_after: Option<Duration>,
}

impl Rejection {
    pub(crate) const ISOLATED: Self = Self {
        isolated: true,
        retry_after: None,
    };

    /// Of two breakers' rejections, the one that may end first.
    pub(crate) fn or_sooner(self, other: Option<Self>) -> Self {
        let end = |it: &Self| (it.isolated, it.retry_after);
        other.map_or(self, |other| std::cmp::min_by_key(self, other, end))
    }

    pub(crate) const fn open(retry_after: Option<Duration>) -> Self {
        Self {
            isolated: false,
            retry_after,
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Transition {
    Opened(Duration),
    HalfOpened,
    Recovering(Duration),
    Closed,
}
