//! A server with a rate limit that it does not publish.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

const SECOND: Duration = Duration::from_secs(1);

/// How a server counts the requests of a second.
#[derive(Clone, Copy, Debug)]
pub enum Counting {
    /// A token bucket that holds one second's worth.
    Bucket,
    /// A count that starts again each second.
    Fixed,
    /// The requests of the last second.
    Sliding,
}

impl Counting {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Bucket, Self::Fixed, Self::Sliding];
}

/// Accepts so many requests a second, and counts the rest.
#[derive(Debug)]
pub struct Throttling {
    counting: Counting,
    /// When its first window began.
    origin: Instant,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    limit: u32,
    level: f64,
    updated: Duration,
    recent: VecDeque<Duration>,
    accepted: u32,
    throttled: u32,
}

#[expect(clippy::missing_panics_doc, reason = "a panic here is a failed test")]
impl Throttling {
    /// One that is `phase` into a window.
    pub fn new(counting: Counting, limit: u32, phase: Duration) -> Self {
        Self {
            counting,
            origin: Instant::now() - phase,
            state: Mutex::new(State {
                limit,
                ..State::default()
            }),
        }
    }

    /// Changes its limit.
    pub fn set_limit(&self, limit: u32) {
        let mut state = self.state.lock().unwrap();
        (state.limit, state.level) = (limit, state.level.min(limit.into()));
    }

    /// Whether it accepts a request that arrives now.
    pub fn accepts(&self) -> bool {
        let (mut state, now) = (self.state.lock().unwrap(), self.origin.elapsed());
        let (limit, then) = (f64::from(state.limit), state.updated);
        while state
            .recent
            .pop_front_if(|at| *at + SECOND <= now)
            .is_some()
        {}
        state.updated = now;
        state.level = match self.counting {
            Counting::Bucket => (state.level - limit * now.abs_diff(then).as_secs_f64()).max(0.0),
            Counting::Fixed if now.as_secs() == then.as_secs() => state.level,
            Counting::Fixed => 0.0,
            Counting::Sliding => state.recent.len() as f64,
        };
        let accepts = state.level + 1.0 <= limit;
        if accepts {
            (state.level, state.accepted) = (state.level + 1.0, state.accepted + 1);
            state.recent.push_back(now);
        } else {
            state.throttled += 1;
        }
        accepts
    }

    /// How many it has accepted and throttled since this was last asked.
    pub fn take_counts(&self) -> (u32, u32) {
        let State {
            accepted,
            throttled,
            ..
        } = &mut *self.state.lock().unwrap();
        (std::mem::take(accepted), std::mem::take(throttled))
    }
}
