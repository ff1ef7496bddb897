//! How a dependency answers over time.

use std::time::Duration;

use fastrand::Rng;
use nresilience::Verdict;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dependency {
    pub(crate) latency: Duration,
    /// Whether latency varies, with one answer in eight slow enough to hedge.
    pub(crate) varies: bool,
    /// Each condition lasts from its time until the next. Before the first it is healthy.
    pub(crate) timeline: Vec<(Duration, Condition)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Condition {
    /// It works, but for these shares of 404s and of transient errors.
    Up { not_found: f64, errors: f64 },
    /// Every message fails with this.
    Down(Reply),
    /// Every message hangs until the next condition, and then fails.
    Hanging,
}

pub(crate) const HEALTHY: Condition = Condition::Up {
    not_found: 0.0,
    errors: 0.0,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reply {
    Ok,
    NotFound,
    /// A transient error, after which the work may have been carried out.
    Reset,
    /// A transient error that proves that it was not.
    ConnectFailed,
    Throttled {
        pushback: Option<Duration>,
        unsent: bool,
    },
}

impl Reply {
    pub(crate) fn verdict(self) -> Verdict {
        let verdict = match self {
            Self::Ok => Verdict::OK,
            Self::NotFound => Verdict::PERMANENT,
            Self::Reset | Self::ConnectFailed => Verdict::TRANSIENT,
            Self::Throttled { pushback, .. } => Verdict::throttled().after_any(pushback),
        };
        match self.is_carried_out() {
            true => verdict,
            false => verdict.not_carried_out(),
        }
    }

    pub(crate) fn is_carried_out(self) -> bool {
        !matches!(
            self,
            Self::ConnectFailed | Self::Throttled { unsent: true, .. }
        )
    }

    pub(crate) fn is_answer(self) -> bool {
        matches!(self, Self::Ok | Self::NotFound)
    }
}

const SLOW: u32 = 8;

impl Dependency {
    pub(crate) fn slowest(&self) -> Duration {
        self.latency * if self.varies { SLOW } else { 1 }
    }

    /// The reply to a message that has been sent `repeats` times before, and how long it takes.
    ///
    /// Both runs of a scenario get the same first reply to a message. A repeat is never
    /// slower than the first, and does not find what the first would not have found.
    pub(crate) fn reply(&self, now: Duration, message: u64, repeats: u32) -> (Reply, Duration) {
        let mut rng = Rng::with_seed(message);
        let lookup = rng.f64();
        let (mut luck, mut latency) = (0.0, self.slowest());
        for _ in 0..=repeats {
            luck = rng.f64();
            if self.varies && rng.u32(..SLOW) != 0 {
                latency = latency.min(self.latency * rng.u32(0..=2));
            }
        }
        let next = self.timeline.partition_point(|&(from, _)| from <= now);
        let condition = next.checked_sub(1).map_or(HEALTHY, |i| self.timeline[i].1);
        match condition {
            Condition::Up { errors, .. } if luck < errors / 2.0 => (Reply::ConnectFailed, latency),
            Condition::Up { errors, .. } if luck < errors => (Reply::Reset, latency),
            Condition::Up { not_found, .. } if lookup < not_found => (Reply::NotFound, latency),
            Condition::Up { .. } => (Reply::Ok, latency),
            Condition::Down(Reply::ConnectFailed) => (Reply::ConnectFailed, latency / 10),
            Condition::Down(reply) => (reply, latency),
            Condition::Hanging => (Reply::Reset, self.timeline[next].0 - now),
        }
    }
}
