//! The one rule of repeating: what work leaves behind, and what that forbids.

use std::time::Duration;

use crate::timestamp::Timestamp;
use crate::{Safeguard, Verdict};

/// What may have been done to a dependency.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Effect {
    None,
    /// Work that may be done again.
    Repeatable,
    /// Work that only `retry_nested` repeats.
    Once,
    /// Work that nothing repeats.
    Committed,
}

impl Effect {
    pub(super) fn activity(self) -> Option<Activity> {
        (self == Self::Once).then_some(Activity::Writing)
    }
}

/// How calls have failed.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Retries {
    Left,
    /// One gave up with a refusal of its caller's own type, which cannot be told
    /// from a refusal of the body around it.
    Refused,
    /// One reached its dependency, and its retries were used up or denied.
    Spent,
}

impl Retries {
    pub(crate) fn spent_if(spent: bool) -> Self {
        if spent { Self::Spent } else { Self::Left }
    }
}

/// What is going on inside an attempt. Only one attempt of a call may hold each.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Activity {
    Writing,
    #[allow(dead_code, reason = "only a database commits")]
    Committing,
    Retrying,
}

/// One end of a wait in this process, which is not time spent on a dependency.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Wait {
    Begins(Timestamp),
    Ends(Timestamp),
}

/// Where the waits that are going on are counted, after the activities.
const WAITS: usize = 3;

/// What the calls inside an attempt have done. Merging does not depend on order.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(Rust, packed(2))] // It is in every future, where padding would cost a word.
pub(crate) struct Footprint {
    pub(crate) effect: Effect,
    pub(crate) retries: Retries,
    /// The milliseconds in which any [`Wait`] was going on. While one is, the time at
    /// which it began has been taken off, and that of its end not yet added.
    waited: i32,
    /// How many of each [`Activity`], and of waits, are going on. A count that saturates stays so.
    active: [u16; 4],
}

impl Default for Footprint {
    fn default() -> Self {
        Self::NONE
    }
}

impl Footprint {
    pub(crate) const NONE: Self = Self::of(Effect::None, Retries::Left);

    #[inline(always)]
    pub(crate) const fn of(effect: Effect, retries: Retries) -> Self {
        Self {
            effect,
            retries,
            waited: 0,
            active: [0, 0, 0, 0],
        }
    }

    /// Waits that overlap count once.
    pub(crate) fn note(&mut self, wait: Wait) {
        let waits = self.active[WAITS];
        (self.active[WAITS], self.waited) = match wait {
            Wait::Begins(now) if waits == 0 => (1, self.waited.wrapping_sub(millis(now))),
            Wait::Ends(now) if waits == 1 => (0, self.waited.wrapping_add(millis(now))),
            Wait::Begins(_) => (waits.saturating_add(1), self.waited),
            Wait::Ends(_) => (waits.saturating_sub(1), self.waited),
        };
    }

    pub(crate) fn waited(self, now: Timestamp) -> Duration {
        let open = if self.is_waiting() { millis(now) } else { 0 };
        // Threads can tell of their waits out of order.
        Duration::from_millis(self.waited.wrapping_add(open).try_into().unwrap_or(0))
    }

    pub(crate) fn is_waiting(self) -> bool {
        self.active[WAITS] > 0
    }

    /// Its attempt goes on to the next step. A hook runs anew for each attempt by
    /// contract, so what it has done does not hold back its own call.
    pub(crate) fn begin_step(&mut self, now: Timestamp) {
        self.effect = Effect::None;
        self.waited = match self.is_waiting() {
            true => millis(now).wrapping_neg(),
            false => 0,
        };
    }

    #[must_use]
    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            effect: self.effect.max(other.effect),
            retries: self.retries.max(other.retries),
            waited: self.waited.wrapping_add(other.waited),
            active: [0, 1, 2, 3].map(|kind| self.active[kind].saturating_add(other.active[kind])),
        }
    }

    pub(crate) fn begin(&mut self, activity: Activity) {
        let count = &mut self.active[activity as usize];
        *count = count.saturating_add(1);
    }

    pub(crate) fn end(&mut self, activity: Activity) {
        let count = &mut self.active[activity as usize];
        *count = count.saturating_sub(u16::from(*count < u16::MAX));
    }

    pub(crate) fn is_active(self) -> bool {
        self.active != [0; 4]
    }

    /// Its effect and its retries, if all that is going on turns out for the worst.
    #[must_use]
    pub(crate) fn at_worst(self) -> Self {
        let [writing, committing, retrying, _] = self.active.map(|count| count > 0);
        let effect = match (committing, writing) {
            (true, _) => Effect::Committed,
            (_, true) => Effect::Once,
            _ => Effect::None,
        };
        Self::of(
            self.effect.max(effect),
            self.retries.max(Retries::spent_if(retrying)),
        )
    }

    /// Whether it keeps every other attempt of the same call from `activity`.
    pub(crate) fn excludes(self, activity: Activity, retry_nested: bool) -> bool {
        let Self {
            effect, retries, ..
        } = self.at_worst();
        match activity {
            Activity::Retrying => retries == Retries::Spent && !retry_nested,
            _ => effect == Effect::Committed || (effect == Effect::Once && !retry_nested),
        }
    }

    pub(crate) fn excludes_any(self, retry_nested: bool) -> bool {
        self.safeguard(Verdict::TRANSIENT, retry_nested).is_some()
    }

    /// Why an attempt that holds this, and ended in `verdict`, may not be followed by another.
    pub(crate) fn safeguard(self, verdict: Verdict, retry_nested: bool) -> Option<Safeguard> {
        if self.excludes(Activity::Writing, retry_nested) {
            Some(Safeguard::NestedWork)
        } else if self.excludes(Activity::Retrying, retry_nested) {
            Some(Safeguard::NestedRetries)
        } else {
            (verdict.is_self_imposed() && verdict.is_local() && !retry_nested)
                .then_some(Safeguard::NestedRefusal)
        }
    }

    /// Whether `verdict` proves that a body with this inside it did nothing. A
    /// verdict speaks only of the step that failed, and not of calls before it.
    pub(crate) fn is_undone_by(self, verdict: Verdict) -> bool {
        verdict.proves_unsent() && self.at_worst().effect == Effect::None
    }
}

/// `time` in milliseconds that wrap, which is enough to take differences.
fn millis(time: Timestamp) -> i32 {
    time.0.div_euclid(1_000_000) as i32
}
