//! What a program of long work has besides: waits, progress, failover, streams and their settings.

use std::sync::Arc;
use std::time::Duration;

use nresilience_tests::{ms, secs};

use super::{Generator, Work};
use crate::dependency::{Condition, Reply};
use crate::scenario::{
    AMPLE, Extra, Form, Kind, Limit, LimiterSettings, MOST_TARGETS, Preset, Repeatable, Step,
};

#[derive(Default)]
pub(super) struct Mix {
    /// The share of policies that wait.
    waiting: f64,
    /// Whether those may be `"batch"` or `"forever"`.
    pub(super) presets: bool,
    /// The share of steps that are calls of another form than plain.
    forms: f64,
    /// Whether it is mostly unrepeatable calls inside calls that resume, on unsteady dependencies.
    pub(super) writes: bool,
}

impl Generator {
    pub(super) fn long_mix(&mut self) -> Mix {
        if self.work == Work::Short {
            return Mix::default();
        }
        let waiting = self.pick(&[0.0, 0.4, 1.0]);
        let forms = self.pick(&[if waiting > 0.0 { 0.0 } else { 0.5 }, 0.25, 0.5]);
        let writes = self.one_in(5);
        Mix {
            writes,
            waiting,
            presets: waiting > 0.0 && self.rng.bool(),
            forms: if writes { 0.7 } else { forms },
        }
    }

    /// A step of about `size` parts that short work does not have, or else `None`.
    pub(super) fn long_step(&mut self, size: u32) -> Option<Arc<Step>> {
        if size > 1 && self.one_in(16) {
            let (after, length) = (self.pick(&[3, 50, 400]), self.pick(&[300, 2500]));
            let (after, length, child) = (ms(after), ms(length), self.step(size - 1));
            return Some(self.node(Kind::SetAside { after, length }, vec![child]));
        }
        if self.rng.f64() >= self.long.forms {
            return None;
        }
        let innermost = size == 1 && self.rng.bool() && !self.long.writes;
        let mut call = self.call(innermost);
        call.form = match self.rng.u8(..3) {
            0 => Form::Staged,
            1 if self.long.writes => Form::Staged,
            1 => Form::Failover,
            _ => Form::Stream {
                resumes: !self.one_in(3),
                pause: ms(self.pick(&[0, 0, 20, 200])),
            },
        };
        // Only the attribute has a fallback, and it is not used for these.
        if call.form != Form::Staged {
            call.extra.take_if(|extra| *extra == Extra::Fallback);
        }
        let count = self.rng.usize(2..=MOST_TARGETS) + usize::from(call.is_stream());
        let child = |_| match (size - 1).div_ceil(count as u32) {
            _ if innermost || self.one_in(4) => self.send(),
            0 | 1 => self.small_step(),
            size => self.step(size),
        };
        let children = (0..count).map(child).collect();
        Some(self.node(Kind::Call(call), children))
    }

    /// A call that sends one message, often in a task that runs beside a message that can fail.
    fn small_step(&mut self) -> Arc<Step> {
        let (send, call) = (self.send(), self.call(true));
        let call = self.node(Kind::Call(call), vec![send]);
        if !self.one_in(if self.long.writes { 2 } else { 4 }) {
            return call;
        }
        let (delay, awaited) = (ms(self.pick(&[0, 60, 150, 400])), self.one_in(3));
        let task = self.node(Kind::Spawn { delay, awaited }, vec![call]);
        if awaited {
            return task;
        }
        let send = self.send();
        self.node(Kind::Sequence, vec![task, send])
    }

    /// An outage seldom comes between one stage or item and the next, but these errors do.
    pub(super) fn unsteady_condition(&mut self) -> Condition {
        if self.one_in(3) && !self.long.writes {
            let (pushback, unsent) = (Some(ms(self.pick(&[300, 2000]))), self.rng.bool());
            return Condition::Down(Reply::Throttled { pushback, unsent });
        }
        let (not_found, errors) = (0.0, self.pick(&[0.3, 0.6]));
        Condition::Up { not_found, errors }
    }

    /// No healthy body takes as long as `timeout`.
    pub(super) fn add_long_settings(&mut self, index: usize, timeout: Duration) {
        let mut policy = self.policies[index];
        policy.waits = self.rng.f64() < self.long.waiting;
        if policy.waits && self.one_in(3) {
            // With so few, any attempt that a wait used up would show.
            (policy.attempts, policy.copies) = (1, 1);
        } else if policy.waits && self.long.presets && !self.one_in(4) {
            (policy.preset, policy.attempts) =
                self.pick(&[(Preset::Batch, 25), (Preset::Forever, u32::MAX)]);
        }
        // Only a call that does not wait hands its rejections to the waiter around it.
        if self.seed % 10 == 9 {
            policy = self.policies[index];
            policy.waits = index == 0;
        }
        let resets = policy.attempts > 1 && policy.repeatable == Repeatable::Always;
        policy.reset_after = (resets && self.one_in(4)).then_some(timeout / self.pick(&[2, 20]));
        policy.max_pushback = self.one_in(3).then_some(secs(1));
        policy.idle_timeout = self.rng.bool().then_some(timeout);
        self.policies[index] = policy;
    }

    pub(super) fn vary_limiter(&mut self, mut limiter: LimiterSettings) -> LimiterSettings {
        limiter.per_key = self.one_in(3);
        match self.rng.u8(..6) {
            0 => limiter.limit = Limit::AdaptiveConcurrency,
            1 | 2 => limiter.limit = Limit::AdaptiveRate,
            3 => {
                limiter.limit = Limit::PerSecond(self.pick(&[20, 100]));
                limiter.queue = self.pick(&[None, Some(AMPLE)]);
                limiter.settles = Some(self.pick(&[0, 1, 4]));
            }
            _ => {}
        }
        limiter
    }
}
