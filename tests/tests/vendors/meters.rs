//! The ways in which a server counts requests.

use std::collections::{HashMap, VecDeque};

/// So much in so many seconds.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// A window that begins at each multiple of its length.
    Aligned(u32, f64),
    /// A window that begins with its first request.
    Fixed(u32, f64),
    Sliding(u32, f64),
    /// A token bucket.
    Refilling(u32, f64),
}

/// A counter, after a request.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub(crate) allowed: bool,
    pub(crate) limit: u32,
    pub(crate) remaining: u32,
    /// The seconds until the window ends, its oldest request leaves it, or the bucket is full.
    pub(crate) reset: f64,
    /// The seconds until a request that was not allowed would be.
    pub(crate) wait: f64,
}

#[derive(Clone, Default)]
struct Meter {
    used: f64,
    /// The end of the window, or when the bucket was last looked at.
    at: f64,
    log: VecDeque<f64>,
}

/// A server's counters, by name, and its clock.
#[derive(Clone, Default)]
pub(crate) struct Meters {
    meters: HashMap<String, Meter>,
    pub(crate) now: f64,
}

impl Meters {
    pub(crate) fn charge(&mut self, name: String, rule: Rule, cost: u32) -> Count {
        use Rule::*;
        let (meter, now, cost) = (
            self.meters.entry(name).or_default(),
            self.now,
            f64::from(cost),
        );
        let (Aligned(limit, period)
        | Fixed(limit, period)
        | Sliding(limit, period)
        | Refilling(limit, period)) = rule;
        let rate = f64::from(limit) / period;
        match rule {
            Aligned(..) if now >= meter.at => {
                (meter.used, meter.at) = (0.0, ((now / period).floor() + 1.0) * period);
            }
            Fixed(..) if now >= meter.at => (meter.used, meter.at) = (0.0, now + period),
            Aligned(..) | Fixed(..) => {}
            Sliding(..) => {
                meter.log.retain(|sent| sent + period > now);
                meter.used = meter.log.len() as f64;
            }
            Refilling(..) => {
                (meter.used, meter.at) = ((meter.used - (now - meter.at) * rate).max(0.0), now);
            }
        }
        let short = meter.used + cost - f64::from(limit);
        let allowed = short < 1e-6;
        if allowed {
            meter.used += cost;
            meter.log.extend(matches!(rule, Sliding(..)).then_some(now));
        }
        let (reset, wait) = match rule {
            Aligned(..) | Fixed(..) => (meter.at - now, meter.at - now),
            Sliding(..) => (meter.log[0] + period - now, meter.log[0] + period - now),
            Refilling(..) => (meter.used / rate, short.max(0.0) / rate),
        };
        Count {
            allowed,
            limit,
            remaining: (f64::from(limit) - meter.used + 1e-6) as u32,
            reset,
            wait,
        }
    }

    /// Charges both counters, or neither if one is short.
    pub(crate) fn charge_both(&mut self, both: [(String, Rule, u32); 2]) -> [Count; 2] {
        let mut trial = self.clone();
        let tried = (both.clone()).map(|(name, rule, cost)| trial.charge(name, rule, cost));
        if tried.iter().all(|count| count.allowed) {
            *self = trial;
            return tried;
        }
        let untouched = both.map(|(name, rule, _)| self.charge(name, rule, 0));
        [0, 1].map(|index| match tried[index].allowed {
            true => untouched[index],
            false => tried[index],
        })
    }
}
