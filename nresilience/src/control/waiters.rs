//! The calls that wait for a breaker or a budget, in the order in which they came.
//!
//! Only the first asks the control, ten times a second. When it leaves it wakes the next.
//! The others check now and then that those ahead are still being polled, so that a future
//! which has been set aside holds up nobody.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use crate::timestamp::Timestamp;

/// The shortest wait, and how often the first waiter asks.
pub(crate) const INTERVAL: Duration = Duration::from_millis(100);

/// How often the others check: so often that a thousand checks are made each second in all,
/// within these bounds.
const CHECK_INTERVALS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

/// When a breaker closes, its waiters leave over at most this time, and at most this far apart.
const DEPARTURES_SPAN: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_millis(10);
/// How late a timer may be, which must not slow a long queue down.
const TIMER_STEP: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Control {
    Breaker,
    /// The breaker of any of the targets of a failover, whose list has this hash.
    Targets(u64),
    Budget,
}

/// The waiters for each control.
#[derive(Debug, Default)]
pub(crate) struct Queues {
    by_control: BTreeMap<Control, Waiters>,
    /// It outlasts a queue, since a waiter that was left out of one comes back with its number.
    joined: u64,
}

impl Queues {
    pub(crate) fn with<R>(
        &mut self,
        control: Control,
        action: impl FnOnce(&mut Waiters) -> R,
    ) -> R {
        let new = || Waiters {
            joined: self.joined,
            ..Waiters::new(control)
        };
        let waiters = self.by_control.entry(control).or_insert_with(new);
        let result = action(waiters);
        self.joined = self.joined.max(waiters.joined);
        // There is no bound on the lists of targets.
        if waiters.by_number.is_empty() && matches!(control, Control::Targets(_)) {
            self.by_control.remove(&control);
        }
        result
    }
}

/// A call's place among the waiters.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Place {
    pub(crate) control: Control,
    number: u64,
    /// The end of its shortest wait.
    earliest: Timestamp,
}

#[derive(Debug)]
pub(crate) struct Waiters {
    control: Control,
    by_number: BTreeMap<u64, Waiter>,
    joined: u64,
    /// The most that have waited at once, since none did.
    peak: usize,
    next_departure: Timestamp,
}

#[derive(Debug)]
struct Waiter {
    /// When it should next ask.
    due: Timestamp,
    /// Whether it has become the first since it last asked.
    is_called: bool,
    waker: Option<Waker>,
}

/// The answer to a waiter that asks.
#[derive(Debug, Eq, PartialEq)]
pub(crate) struct Turn {
    /// Whether it may ask the control now.
    pub(crate) has_come: bool,
    /// When to ask again, if it is still waiting then.
    pub(crate) next: Timestamp,
}

impl Waiters {
    fn new(control: Control) -> Self {
        Self {
            control,
            by_number: BTreeMap::new(),
            joined: 0,
            peak: 0,
            next_departure: Timestamp::LONG_AGO,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.by_number.len()
    }

    /// Takes the last place. Its holder first asks after [`INTERVAL`].
    pub(crate) fn join(&mut self, now: Timestamp) -> Place {
        if self.by_number.is_empty() {
            (self.peak, self.next_departure) = (0, Timestamp::LONG_AGO);
        }
        self.joined += 1;
        let place = Place {
            control: self.control,
            number: self.joined,
            earliest: now.plus(INTERVAL),
        };
        self.expect(place, place.earliest);
        self.peak = self.peak.max(self.len());
        place
    }

    /// Says whether the turn of `place` has come, and gives a waiter to wake.
    pub(crate) fn ask(&mut self, place: Place, now: Timestamp) -> (Turn, Option<Waker>) {
        self.expect(place, now);
        // One that is overdue is left out until it asks again, and then has its place back.
        let mut has_moved = false;
        while let Some(first) = self.by_number.first_entry()
            && first.get().due.plus(INTERVAL) < now
        {
            first.remove();
            has_moved = true;
        }
        let is_first = self.by_number.keys().next() == Some(&place.number);
        let start = place.earliest.max(self.next_departure);
        let (has_come, next) = match is_first {
            true if start <= now => (true, now.plus(INTERVAL)),
            true => (false, start),
            false => (false, now.plus(self.check_interval())),
        };
        self.expect(place, next);
        let woken = (has_moved && !is_first).then(|| self.call_first(now));
        (Turn { has_come, next }, woken.flatten())
    }

    /// Whether `place` should ask before its time. If not, `waker` will be given back when it should.
    pub(crate) fn is_called(&mut self, place: Place, waker: Waker) -> (bool, Option<Waker>) {
        match self.by_number.get_mut(&place.number) {
            Some(waiter) if !waiter.is_called => (false, waiter.waker.replace(waker)),
            _ => (true, Some(waker)),
        }
    }

    /// Gives up `place`, and gives a waiter to wake.
    pub(crate) fn leave(&mut self, place: Place, now: Timestamp) -> Option<Waker> {
        let was_first = self.by_number.keys().next() == Some(&place.number);
        self.by_number.remove(&place.number);
        was_first.then(|| self.call_first(now)).flatten()
    }

    /// The first waiter has started an attempt. Tokens already come one at a time, but a
    /// breaker would let all go at once.
    pub(crate) fn count_departure(&mut self, now: Timestamp) {
        if self.control != Control::Budget {
            let peak = u32::try_from(self.peak).unwrap_or(u32::MAX).max(1);
            let latest = match now.since(self.next_departure) <= TIMER_STEP {
                true => self.next_departure,
                false => now,
            };
            self.next_departure = latest.plus((DEPARTURES_SPAN / peak).min(LONGEST_GAP));
        }
    }

    fn expect(&mut self, place: Place, due: Timestamp) {
        let waiter = self.by_number.entry(place.number).or_insert(Waiter {
            due,
            is_called: false,
            waker: None,
        });
        (waiter.due, waiter.is_called) = (due, false);
    }

    fn call_first(&mut self, now: Timestamp) -> Option<Waker> {
        let first = self.by_number.values_mut().next()?;
        (first.due, first.is_called) = (first.due.min(now), true);
        first.waker.take()
    }

    fn check_interval(&self) -> Duration {
        Duration::from_millis(self.len() as u64).clamp(CHECK_INTERVALS.0, CHECK_INTERVALS.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(millis: i64) -> Timestamp {
        Timestamp(millis * 1_000_000)
    }

    fn ask(waiters: &mut Waiters, place: Place, millis: i64) -> (bool, i64) {
        let (turn, _) = waiters.ask(place, at(millis));
        (turn.has_come, turn.next.0 / 1_000_000)
    }

    fn is_called(waiters: &mut Waiters, place: Place) -> bool {
        waiters.is_called(place, Waker::noop().clone()).0
    }

    #[test]
    fn only_the_first_asks_and_the_next_is_called_when_it_leaves() {
        let mut waiters = Waiters::new(Control::Breaker);
        let [first, second, third] = [(); 3].map(|()| waiters.join(at(0)));
        assert_eq!(ask(&mut waiters, first, 50), (false, 100));
        assert_eq!(ask(&mut waiters, first, 100), (true, 200));
        assert_eq!(ask(&mut waiters, second, 100), (false, 1100));
        assert!(!is_called(&mut waiters, second));

        waiters.count_departure(at(100));
        assert!(waiters.leave(first, at(100)).is_some());
        assert!(is_called(&mut waiters, second) && !is_called(&mut waiters, third));
        assert_eq!(ask(&mut waiters, second, 100), (false, 110));
        assert_eq!(ask(&mut waiters, second, 110), (true, 210));
    }

    #[test]
    fn an_empty_queue_for_targets_is_dropped_and_its_numbers_are_not_given_again() {
        let (mut queues, control) = (Queues::default(), Control::Targets(7));
        let first = queues.with(control, |waiters| waiters.join(at(0)));
        queues.with(control, |waiters| waiters.leave(first, at(0)));
        assert!(queues.by_control.is_empty());
        assert_ne!(queues.with(control, |waiters| waiters.join(at(0))), first);
    }

    #[test]
    fn an_overdue_waiter_is_passed_and_has_its_place_back_when_it_asks() {
        let mut waiters = Waiters::new(Control::Budget);
        let [absent, present] = [(); 2].map(|()| waiters.join(at(0)));
        assert_eq!(ask(&mut waiters, present, 200), (false, 1200));
        assert_eq!(ask(&mut waiters, present, 1200), (true, 1300));
        assert!(is_called(&mut waiters, absent));
        assert_eq!(ask(&mut waiters, absent, 1250), (true, 1350));
        assert_eq!(ask(&mut waiters, present, 1300), (false, 2300));
    }
}
