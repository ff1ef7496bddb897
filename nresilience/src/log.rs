//! The record of a call's attempts.

use std::time::Duration;

use crate::Verdict;

/// How many of the first attempts are kept, and how many of the latest.
const KEPT: usize = 32;

/// One attempt of a call.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct AttemptRecord {
    pub(crate) number: u32,
    pub(crate) verdict: Verdict,
    pub(crate) delay: Duration,
    pub(crate) duration: Duration,
    pub(crate) hedge: bool,
    pub(crate) discarded: bool,
}

impl AttemptRecord {
    /// A hedge has no `delay`.
    pub(crate) fn new(
        number: u32,
        verdict: Verdict,
        delay: Option<Duration>,
        duration: Duration,
    ) -> Self {
        Self {
            number,
            verdict,
            delay: delay.unwrap_or_default(),
            duration,
            hedge: delay.is_none(),
            discarded: false,
        }
    }

    /// Its number, from 1, in the order in which attempts started.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Its verdict. A [discarded](Self::is_discarded) attempt was never
    /// classified and reads as [`Verdict::refused`]: this process ended it.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The wait before it. Zero for the first attempt and for a hedge.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// How long its body ran. For an attempt that never reached its body, how
    /// long the step that ended it took.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Whether it started beside another attempt.
    pub fn is_hedge(&self) -> bool {
        self.hedge
    }

    /// Whether it was dropped because another copy won, or reached work that must not happen twice.
    pub fn is_discarded(&self) -> bool {
        self.discarded
    }
}

/// Records in order of their numbers. One record needs no allocation.
#[derive(Clone, Debug, Default)]
pub(crate) enum Log {
    #[default]
    Empty,
    One(AttemptRecord),
    Many(Vec<AttemptRecord>),
}

impl Log {
    pub(crate) fn push(&mut self, record: AttemptRecord) {
        if let Self::One(first) = *self {
            let mut records = Vec::with_capacity(4);
            records.push(first);
            *self = Self::Many(records);
        }
        let Self::Many(records) = self else {
            *self = Self::One(record);
            return;
        };
        if records.len() == 2 * KEPT {
            records.remove(KEPT);
        }
        let place = records.partition_point(|earlier| earlier.number < record.number);
        records.insert(place, record);
    }

    /// Forgets the latest record.
    pub(crate) fn pop(&mut self) {
        match self {
            Self::Many(records) => drop(records.pop()),
            _ => *self = Self::Empty,
        }
    }

    pub(crate) fn records(&self) -> &[AttemptRecord] {
        match self {
            Self::Empty => &[],
            Self::One(record) => std::slice::from_ref(record),
            Self::Many(records) => records,
        }
    }
}
