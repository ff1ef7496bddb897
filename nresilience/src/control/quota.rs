//! The quota that a server publishes, less the requests on their way to it.

use std::collections::VecDeque;
use std::time::Duration;

use crate::timestamp::Timestamp;

/// No reading holds for longer, so that a wrong one cannot block a host for good.
const FURTHEST_RESET: Duration = Duration::from_secs(3600);

/// Most servers give a reset in whole seconds. No window is taken to be shorter.
const GRAIN: Duration = Duration::from_secs(1);

/// A request is taken to have been counted this long after it was sent.
/// Otherwise slow answers would turn a rate into a limit on concurrency.
const TRANSIT: Duration = Duration::from_millis(500);

const MOST_WINDOWS: usize = 8;

/// The window that stands for a `Retry-After`.
const HOLD: u64 = 0;

/// What one response says of one window of a quota.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    /// Tells the windows of a quota apart.
    pub(crate) window: u64,
    pub(crate) remaining: u64,
    pub(crate) limit: Option<u64>,
    /// The time until the window ends.
    pub(crate) reset: Option<Duration>,
    /// The length of a whole window.
    pub(crate) period: Option<Duration>,
}

/// What one response says of the whole quota.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) readings: Vec<Reading>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) throttled: bool,
}

/// A request in flight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    number: u64,
    sent: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Admission {
    Granted(Ticket),
    /// Nothing is left until the reset, which is this far away.
    Refused(Duration),
    /// It depends on the answer to a request in flight: ask again when one
    /// ends, or at this moment.
    Undecided(Timestamp),
}

#[derive(Debug, Default)]
pub(crate) struct Quota {
    windows: Vec<Window>,
    /// In the order of their numbers.
    in_flight: VecDeque<Ticket>,
    issued: u64,
}

#[derive(Clone, Copy, Debug)]
struct Window {
    id: u64,
    remaining: u64,
    limit: Option<u64>,
    period: Duration,
    /// It ends between these two, given rounding and the time of the round trip.
    earliest_reset: Timestamp,
    reset: Timestamp,
    /// `remaining` is at least as new as this.
    as_of: Timestamp,
    /// The first ticket that `remaining` cannot have counted.
    next_ticket: u64,
    /// Whether it follows a reset, and no response has described it yet.
    assumed: bool,
}

impl Quota {
    /// Asks to send a request, leaving `reserve`, a share of each limit, unused.
    pub(crate) fn admit(&mut self, reserve: f64, now: Timestamp) -> Admission {
        self.turn_over(now);
        let (mut refused, mut undecided) = (None, Timestamp::NEVER);
        for window in &self.windows {
            let room = window.room(reserve);
            let uncounted = self.count(|ticket| ticket.number >= window.next_ticket);
            let in_doubt = self.count(|ticket| ticket.sent.plus(TRANSIT) > window.as_of);
            // The answers in flight will say when an assumed window really ends.
            if room == 0 || (room <= uncounted && !window.assumed) {
                refused = refused.max(Some(window.reset));
            } else if room <= in_doubt.max(uncounted) {
                undecided = undecided.min(window.reset);
            }
        }
        if let Some(reset) = refused {
            return Admission::Refused(reset.since(now));
        }
        if undecided != Timestamp::NEVER {
            return Admission::Undecided(undecided);
        }
        let latest = self.in_flight.back().map_or(now, |ticket| ticket.sent);
        let ticket = Ticket {
            number: self.issued,
            sent: now.max(latest),
        };
        self.issued += 1;
        self.in_flight.push_back(ticket);
        Admission::Granted(ticket)
    }

    /// The request is no longer in flight.
    pub(crate) fn release(&mut self, ticket: Ticket) {
        let numbered = |ticket: &Ticket| ticket.number;
        if let Ok(index) = self
            .in_flight
            .binary_search_by_key(&ticket.number, numbered)
        {
            self.in_flight.remove(index);
        }
    }

    /// Whether a response without readings would change nothing.
    pub(crate) fn is_unknown(&self) -> bool {
        self.windows.is_empty()
    }

    /// Learns from the response to `ticket`.
    pub(crate) fn record(&mut self, ticket: Ticket, answer: &Answer, reserve: f64, now: Timestamp) {
        self.turn_over(now);
        for reading in &answer.readings {
            self.merge(ticket, reading, now);
        }
        for window in &mut self.windows {
            if window.assumed && ticket.number >= window.next_ticket {
                window.remaining = window.remaining.saturating_sub(1);
            }
        }
        let Some(wait) = answer.retry_after.filter(|_| !answer.readings.is_empty()) else {
            return;
        };
        if answer.throttled {
            let hold = Reading {
                window: HOLD,
                remaining: 0,
                limit: None,
                reset: Some(wait),
                period: None,
            };
            self.merge(ticket, &hold, now);
        }
        for window in &mut self.windows {
            if window.id != HOLD && window.room(reserve) == 0 {
                window.reset = now.plus(wait.min(FURTHEST_RESET));
                window.earliest_reset = window.earliest_reset.min(window.reset);
            }
        }
    }

    /// Whether some window has nothing left.
    pub(crate) fn is_used_up(&self, now: Timestamp) -> bool {
        let used_up = |window: &Window| window.remaining == 0 && window.reset > now;
        self.windows.iter().any(used_up)
    }

    /// How many of the latest requests in flight are `recent`.
    fn count(&self, recent: impl Fn(&Ticket) -> bool) -> u64 {
        (self.in_flight.len() - self.in_flight.partition_point(|ticket| !recent(ticket))) as u64
    }

    /// Starts each window that has ended anew, with its limit. It is forgotten
    /// if it has none, or if the server has been answering without a word of it.
    fn turn_over(&mut self, now: Timestamp) {
        self.windows.retain_mut(|window| {
            if now < window.reset {
                return true;
            }
            let silent = |limit: &u64| window.assumed && window.remaining < *limit;
            let Some(limit) = window.limit.filter(|limit| !silent(limit)) else {
                return false;
            };
            *window = Window {
                remaining: limit,
                earliest_reset: window.reset,
                reset: now.plus(window.period),
                as_of: window.reset,
                next_ticket: self.issued,
                assumed: true,
                ..*window
            };
            true
        });
    }

    fn merge(&mut self, ticket: Ticket, reading: &Reading, now: Timestamp) {
        let index = self.windows.iter().position(|w| w.id == reading.window);
        let last = index.map(|index| &self.windows[index]);
        let read = Window::read(reading, last, ticket, self.issued, now);
        match index {
            Some(index) if self.windows[index].yields_to(&read, ticket) => {
                self.windows[index] = read;
            }
            Some(_) => {}
            None => self.windows.push(read),
        }
        if self.windows.len() > MOST_WINDOWS {
            self.windows.sort_by_key(|window| window.remaining);
            self.windows.pop();
        }
    }
}

impl Window {
    /// The window that `reading` describes. What it leaves out is as in `last`.
    fn read(
        reading: &Reading,
        last: Option<&Self>,
        ticket: Ticket,
        next_ticket: u64,
        now: Timestamp,
    ) -> Self {
        let longest_seen = reading.reset.max(last.map(|last| last.period));
        let period = reading.period.or(longest_seen).unwrap_or_default();
        let period = period.clamp(GRAIN, FURTHEST_RESET);
        let (earliest_reset, reset) = match (reading.reset, last) {
            (None, Some(last)) => (last.earliest_reset, last.reset),
            (reset, _) => {
                let wait = reset.unwrap_or(period).min(FURTHEST_RESET);
                (ticket.sent.plus(wait.saturating_sub(GRAIN)), now.plus(wait))
            }
        };
        // A limit of zero would never let a request go and learn better.
        let limit = reading.limit.or(last.and_then(|last| last.limit));
        Self {
            id: reading.window,
            remaining: reading.remaining,
            limit: limit.filter(|&limit| limit >= reading.remaining.max(1)),
            period,
            earliest_reset,
            reset,
            as_of: ticket.sent,
            next_ticket,
            assumed: false,
        }
    }

    /// Whether `read`, from the response to `ticket`, is the newer of the two.
    fn yields_to(&self, read: &Self, ticket: Ticket) -> bool {
        if ticket.number >= self.next_ticket {
            return true;
        }
        // The two crossed on the way, so the server may have written either first.
        if self.assumed {
            return read.earliest_reset > self.as_of;
        }
        if read.earliest_reset >= self.reset || read.reset < self.earliest_reset {
            return read.reset > self.reset;
        }
        (read.remaining, self.reset) < (self.remaining, read.reset)
    }

    /// What remains above the reserve, which is always less than the limit.
    fn room(&self, reserve: f64) -> u64 {
        let kept = |limit: u64| ((limit as f64 * reserve).round() as u64).min(limit - 1);
        self.remaining.saturating_sub(self.limit.map_or(0, kept))
    }
}
