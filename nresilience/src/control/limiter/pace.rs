//! A rate that follows a server's throttles.
//!
//! It changes once a round, by the share of that round's permits that the server
//! accepted. So it measures the server, and the number of throttles that arrive
//! together does not matter.

use std::time::Duration;

use crate::timestamp::Timestamp;

/// A round lasts this long, which is the window of most servers.
const ROUND: Duration = Duration::from_secs(1);
/// A round with fewer grants than this lasts twice as long, and its share is not trusted.
const FEW: u32 = 10;
/// The part of the accepted rate that is used after a throttle.
const MARGIN: f64 = 0.95;
/// A rise that is slow, and the rounds for which it stays so after a throttle. From then
/// on it doubles with each round.
const SLOW_RISE: f64 = 0.003;
const SLOW_ROUNDS: u32 = 10;
const GREATEST_RISE: f64 = 0.5;
/// A share of throttles that may have nothing to do with the rate.
const NOISE: f64 = 0.02;
/// In grants of the usual weight, not in permits.
const LEAST_RATE: f64 = 0.1;
/// The seconds' worth of permits that can be taken at once.
const BURST: f64 = 0.02;

#[derive(Debug)]
pub(super) struct Pace {
    /// Permits a second. `None` until the first throttle.
    found: Option<f64>,
    /// Permits that are taken and not yet earned.
    owed: f64,
    updated: Timestamp,
    round: Round,
    /// The last two rounds before the first throttle, which give the first rate.
    unlimited: [Round; 2],
    first_throttle: Timestamp,
    /// Throttles of permits from before this have been acted on.
    lowered: Timestamp,
    rise: f64,
    slow_rounds: u32,
    /// The rate before its latest rise, unless it has been lowered since.
    last_good: Option<f64>,
    /// A rate that was probably safe. It returns to that in a few rounds.
    target: f64,
}

#[derive(Clone, Copy, Debug)]
struct Round {
    began: Timestamp,
    grants: u32,
    sent: f64,
    throttled: f64,
    has_answer: bool,
    has_pushback: bool,
    reached_limit: bool,
}

impl Round {
    const fn beginning(began: Timestamp) -> Self {
        Self {
            began,
            grants: 0,
            sent: 0.0,
            throttled: 0.0,
            has_answer: false,
            has_pushback: false,
            reached_limit: false,
        }
    }

    fn accepted(&self) -> f64 {
        (self.sent - self.throttled).max(0.0)
    }
}

impl Pace {
    pub(super) const fn new() -> Self {
        let round = Round::beginning(Timestamp::LONG_AGO);
        Self {
            found: None,
            owed: 0.0,
            updated: Timestamp::LONG_AGO,
            round,
            unlimited: [round; 2],
            first_throttle: Timestamp::NEVER,
            lowered: Timestamp::LONG_AGO,
            rise: GREATEST_RISE,
            slow_rounds: 0,
            last_good: None,
            target: 0.0,
        }
    }

    /// The permits of a second, unless it admits everything.
    pub(super) fn rate(&self, most: Option<u32>) -> Option<f64> {
        let rates = self.found.into_iter().chain(most.map(f64::from));
        rates.reduce(f64::min)
    }

    pub(super) fn has_found_a_rate(&self) -> bool {
        self.found.is_some()
    }

    /// The time until a caller is admitted after `ahead`. Its own weight is earned
    /// afterwards, so any weight fits.
    pub(super) fn wait(&mut self, most: Option<u32>, ahead: u64, now: Timestamp) -> Duration {
        self.advance(most, now);
        let Some(rate) = self.rate(most) else {
            return Duration::ZERO;
        };
        let wait = (self.owed + ahead as f64) / rate - BURST;
        // Less is an error of rounding.
        if wait < 1e-6 {
            return Duration::ZERO;
        }
        self.round.reached_limit = true;
        Duration::try_from_secs_f64(wait).unwrap_or(Duration::MAX)
    }

    pub(super) fn take(
        &mut self,
        most: Option<u32>,
        weight: u32,
        now: Timestamp,
    ) -> Result<(), Duration> {
        let wait = self.wait(most, 0, now);
        if !wait.is_zero() {
            return Err(wait);
        }
        self.round.grants = self.round.grants.saturating_add(1);
        self.round.sent += f64::from(weight);
        self.owe(f64::from(weight));
        Ok(())
    }

    pub(super) fn give_back(&mut self, weight: u32) {
        self.round.grants = self.round.grants.saturating_sub(1);
        self.round.sent = (self.round.sent - f64::from(weight)).max(0.0);
        self.owe(-f64::from(weight));
    }

    pub(super) fn owe(&mut self, more: f64) {
        self.owed = (self.owed + more).max(0.0);
    }

    /// The whole permits that are taken and not yet earned.
    pub(super) fn used(&mut self, most: Option<u32>, now: Timestamp) -> u32 {
        self.advance(most, now);
        self.owed.ceil() as u32
    }

    pub(super) fn answered(&mut self) {
        self.round.has_answer = true;
    }

    pub(super) fn throttled(
        &mut self,
        weight: u32,
        granted: Timestamp,
        has_pushback: bool,
        now: Timestamp,
    ) {
        if self.found.is_none() {
            self.unlimited[1] = std::mem::replace(&mut self.round, Round::beginning(now));
            (self.first_throttle, self.owed) = (now, 0.0);
        }
        if granted <= self.first_throttle {
            let mut rounds = self.unlimited.iter_mut().rev();
            if let Some(round) = rounds.find(|round| round.began <= granted) {
                round.throttled += f64::from(weight);
            }
            let [earlier, later] = self.unlimited.map(|round| round.accepted());
            let rate = (MARGIN * earlier.max(later)).max(weight.max(1).into());
            self.found = Some(self.found.map_or(rate, |found| found.min(rate)));
        } else if granted >= self.lowered {
            self.round.throttled += f64::from(weight);
            self.round.has_pushback |= has_pushback;
        }
    }

    fn advance(&mut self, most: Option<u32>, now: Timestamp) {
        if self.updated.is_from_other_clock(now) {
            *self = Self::new();
        }
        let passed = self.updated.catch_up(now).as_secs_f64();
        let rate = self.rate(most);
        self.owed = rate.map_or(0.0, |rate| (self.owed - rate * passed).max(0.0));
        let is_short = self.found.is_none() || self.round.grants >= FEW || self.round.has_pushback;
        let length = if is_short { ROUND } else { 2 * ROUND };
        if self.round.grants == 0 {
            self.round.began = now;
        } else if now.since(self.round.began) >= length {
            let round = std::mem::replace(&mut self.round, Round::beginning(now));
            match rate.filter(|_| self.found.is_some()) {
                Some(rate) => self.found = Some(self.next_rate(rate, &round, now)),
                None => self.unlimited[0] = round,
            }
        }
    }

    fn next_rate(&mut self, rate: f64, round: &Round, now: Timestamp) -> f64 {
        // A pushback may hold back the rest of the round, so then even one throttle counts.
        let noise = if round.has_pushback { 0.0 } else { NOISE };
        if round.throttled > noise * round.sent {
            self.lowered = now;
            let weight = (round.sent / f64::from(round.grants)).max(1.0);
            self.lower(rate, round).max(LEAST_RATE * weight)
        } else if round.reached_limit && round.has_answer {
            self.raise(rate).min(u32::MAX.into())
        } else {
            rate
        }
    }

    fn lower(&mut self, rate: f64, round: &Round) -> f64 {
        // What a pushback kept from being sent was not throttled.
        let is_cut_short = round.has_pushback && round.reached_limit;
        let offered = round.sent.max(if is_cut_short { rate } else { 0.0 });
        let share = (1.0 - round.throttled / offered).max(0.0);
        let last_good = self.last_good.take();
        self.target = match last_good {
            Some(good) => MARGIN * good.midpoint(rate),
            None => self.target.min(MARGIN * rate),
        };
        if share < 0.5 {
            // The server's limit is far from where it was, so the search begins again.
            (self.rise, self.slow_rounds, self.target) = (GREATEST_RISE, 0, 0.0);
        } else if let Some(good) = last_good {
            // After a long step the limit is known only roughly.
            let step = rate / good - 1.0;
            (self.rise, self.slow_rounds) = match step > 0.2 {
                true => (step / 32.0, 0),
                // Each probe costs a pause, so there are fewer.
                false if round.has_pushback => (SLOW_RISE / 2.0, SLOW_ROUNDS * 3 / 2),
                false => (SLOW_RISE, SLOW_ROUNDS),
            };
        }
        // A server that accepts almost nothing shows no rate. It may only be between windows.
        let is_measured = share >= 0.5 || share * f64::from(round.grants) >= FEW.into();
        let lowered = rate * if is_measured { MARGIN * share } else { 0.5 };
        last_good.map_or(lowered, |good| lowered.min(good))
    }

    fn raise(&mut self, rate: f64) -> f64 {
        let raised = (rate * (1.0 + self.rise)).max(rate.midpoint(self.target));
        match self.slow_rounds {
            0 => self.rise = GREATEST_RISE.min(2.0 * self.rise),
            _ => self.slow_rounds -= 1,
        }
        self.last_good = Some(rate);
        raised
    }
}
