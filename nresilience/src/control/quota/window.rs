//! What remains of a published quota, less the requests on their way to it.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Answer, BucketName, Claim, FIRST_ANSWER, RECENT, Reply, Ticket};
use crate::timestamp::{Timestamp, nanos};

/// No reading holds for longer, so that a wrong one cannot block a host for good.
const FURTHEST_RESET: Duration = Duration::from_secs(3600);

/// Most servers give a reset in whole seconds. No window is taken to be shorter.
const GRAIN: Duration = Duration::from_secs(1);

/// A request is taken to have been counted this long after it was sent.
/// Otherwise slow answers would turn a rate into a limit on concurrency.
const TRANSIT: Duration = Duration::from_millis(500);

/// Of a quota of tokens, at most the refill of this time is left as a margin.
const MARGIN: Duration = Duration::from_secs(3);

const MOST_WINDOWS: usize = 8;

/// What one response says of one window of a quota.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    /// Tells the windows of a quota apart.
    pub(crate) window: u64,
    pub(crate) remaining: u64,
    pub(crate) limit: Option<u64>,
    /// The time until the window ends, or until it is full if it refills.
    pub(crate) reset: Option<Duration>,
    /// The length of a whole window.
    pub(crate) period: Option<Duration>,
    pub(crate) kind: Kind,
}

/// What a quota counts, and how it comes back.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Kind {
    /// Requests, at the reset.
    Window,
    /// Requests, steadily.
    Requests,
    /// Units of which a request takes many, steadily.
    Tokens,
}

impl Reading {
    /// Whether it has nothing left, and gets nothing back before its reset.
    pub(super) fn is_spent_window(&self) -> bool {
        self.remaining == 0 && (self.kind == Kind::Window || self.limit == Some(0))
    }

    /// The time in which one unit comes back, if it refills and says enough.
    fn refill(&self) -> Option<Duration> {
        let used =
            (self.limit.filter(|_| self.kind != Kind::Window)?).checked_sub(self.remaining)?;
        let each = Duration::from_nanos(nanos(self.reset?).unsigned_abs() / used.max(1));
        Some(each.min(FURTHEST_RESET))
    }

    /// How long a request that was throttled by this window should wait. One unit
    /// of a refill may be less than it needs, so that counts as a second at least.
    pub(crate) fn pushback(&self) -> Option<Duration> {
        let reset = self.reset?;
        Some((self.refill()).map_or(reset, |each| each.max(GRAIN).min(reset)))
    }
}

/// The earliest and the latest that a `wait` can end, given rounding and the round trip.
pub(super) fn ends(wait: Duration, ticket: &Ticket, now: Timestamp) -> (Timestamp, Timestamp) {
    let wait = wait.min(FURTHEST_RESET);
    (ticket.sent.plus(wait.saturating_sub(GRAIN)), now.plus(wait))
}

/// In the order of their weight, when a request needs room in several windows.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Room {
    Some,
    /// There is none, and no answer to wait for.
    Spent,
    /// Requests in flight have it, until one is answered or until this moment.
    Taken(Timestamp),
}

/// The windows that a server publishes under one name.
#[derive(Debug)]
pub(super) struct Bucket {
    name: BucketName,
    windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug)]
struct Window {
    id: u64,
    state: State,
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
    /// The ticket that it was read from.
    read_from: u64,
    cost: Cost,
}

/// The units that recent requests took, and how many requests those were.
#[derive(Clone, Copy, Debug, Default)]
struct Cost {
    units: f64,
    requests: f64,
}

impl Cost {
    /// The share of its weight that a measurement keeps at each later one.
    const DECAY: f64 = 0.9;

    fn add(self, units: f64, requests: u64) -> Self {
        Self {
            units: self.units * Self::DECAY + units,
            requests: self.requests * Self::DECAY + requests as f64,
        }
    }

    /// That of one request. Before any measurement it is NaN, which converts to zero.
    fn each(self) -> u64 {
        ((self.units / self.requests) as u64).max(1)
    }
}

/// ```text
///          reset              no answer in time
///   Read ─────────► Reset ───────────────────────► Assumed
///                     ▲                               │
///                     └───────────── reset ───────────┘
/// ```
///
/// A reading leads from any state to `Read` or `Refilling`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum State {
    Read,
    /// It has what it had left, or one request, until an answer says more.
    Reset,
    /// It is taken to have its whole limit.
    Assumed,
    /// One unit comes back in each such time, and there is no reset.
    Refilling(Duration),
}

impl Bucket {
    pub(super) fn new(name: BucketName) -> Self {
        let windows = Vec::new();
        Self { name, windows }
    }

    pub(super) fn name(&self) -> BucketName {
        self.name
    }

    /// Brings each window to its state at `now`. One that would be assumed to
    /// have its limit is forgotten if it has none.
    pub(super) fn turn_over(&mut self, in_flight: &VecDeque<Ticket>, next: u64, now: Timestamp) {
        self.windows.retain_mut(|window| {
            if window.state == State::Reset
                && let Some(first) = window.uncounted(self.name, in_flight).next()
                && first.plus(FIRST_ANSWER) <= now
            {
                let Some(limit) = window.limit else {
                    return false;
                };
                (window.state, window.remaining) = (State::Assumed, limit);
                window.reset = first.plus(window.period);
            }
            if matches!(window.state, State::Read | State::Assumed) && window.reset <= now {
                let used = window.uncounted(self.name, in_flight).count() as u64;
                *window = Window {
                    state: State::Reset,
                    remaining: window.remaining.saturating_sub(used),
                    earliest_reset: window.reset,
                    as_of: window.reset,
                    next_ticket: next,
                    ..*window
                };
            }
            true
        });
    }

    pub(super) fn room(&self, in_flight: &VecDeque<Ticket>, reserve: f64, now: Timestamp) -> Room {
        let room = |window: &Window| window.room(self.name, in_flight, reserve, now);
        self.windows.iter().map(room).max().unwrap_or(Room::Some)
    }

    /// Whether each window was read to have room, and has not ended since.
    pub(super) fn is_open(&self, reserve: f64, now: Timestamp) -> bool {
        (self.windows.iter()).all(|window| {
            window.left(reserve) > 0 && now < window.reset && window.state != State::Assumed
        })
    }

    /// Takes in the readings of `answer`. Says whether they are the newest that it has,
    /// and which of them is spent for longest.
    pub(super) fn read(
        &mut self,
        ticket: &Ticket,
        answer: &Answer,
        next_ticket: u64,
        reserve: f64,
        now: Timestamp,
    ) -> (bool, Option<Claim>) {
        if answer.reply == Reply::Served {
            // It got past any spent window that it does not speak of.
            self.windows.retain(|window| {
                window.left(reserve) > 0
                    || ticket.number < window.next_ticket
                    || answer.readings.iter().any(|it| it.window == window.id)
            });
        }
        let (mut is_newest, mut longest) = (true, None::<Claim>);
        for reading in &answer.readings {
            let index = self.windows.iter().position(|it| it.id == reading.window);
            let last = index.map(|index| self.windows[index]);
            let mut read = Window::read(reading, last.as_ref(), ticket, next_ticket, now);
            if let Some(last) = last.filter(|_| reading.kind == Kind::Tokens) {
                read.cost = last.cost_until(&read, answer.reply);
            }
            let is_spent = read.left(reserve) == 0;
            if let Some(wait) = answer.retry_after.filter(|_| is_spent) {
                (read.earliest_reset, read.reset) = ends(wait, ticket, now);
            }
            if is_spent && !last.is_some_and(|last| last.is_after(&read, ticket)) {
                let claim = read.claim(reserve);
                longest = longest.filter(|it| it.end > claim.end).or(Some(claim));
            }
            match index {
                Some(index) if self.windows[index].yields_to(&read, ticket, now) => {
                    self.windows[index] = read;
                }
                Some(_) => is_newest = false,
                None => self.windows.push(read),
            }
            if self.windows.len() > MOST_WINDOWS {
                self.windows.sort_by_key(|window| window.remaining);
                self.windows.pop();
            }
        }
        (is_newest, longest)
    }
}

impl Window {
    /// The window that `reading` describes. What it leaves out is as in `last`.
    fn read(
        reading: &Reading,
        last: Option<&Self>,
        ticket: &Ticket,
        next_ticket: u64,
        now: Timestamp,
    ) -> Self {
        let longest_seen = reading.reset.max(last.map(|last| last.period));
        let period = reading.period.or(longest_seen).unwrap_or_default();
        let period = period.clamp(GRAIN, FURTHEST_RESET);
        let (earliest_reset, reset) = match (reading.reset, last) {
            (None, Some(last)) if last.reset > now => (last.earliest_reset, last.reset),
            (reset, _) => ends(reset.unwrap_or(period), ticket, now),
        };
        // A limit of zero would never let a request go and learn better.
        let limit = reading.limit.or(last.and_then(|last| last.limit));
        let limit = limit.filter(|&limit| limit >= reading.remaining.max(1));
        let refill = Reading { limit, ..*reading }.refill();
        Self {
            id: reading.window,
            state: refill.map_or(State::Read, State::Refilling),
            remaining: reading.remaining,
            limit,
            period,
            earliest_reset,
            reset,
            as_of: ticket.sent,
            next_ticket,
            read_from: ticket.number,
            cost: Cost::default(),
        }
    }

    /// The cost of a request, given how far the level fell from this reading to `read`.
    /// Another limit is that of another bucket, as for another model.
    fn cost_until(&self, read: &Self, reply: Reply) -> Cost {
        let is_comparable = self.read_from > 0 && self.limit == read.limit;
        match read.read_from.saturating_sub(self.read_from) {
            requests @ 1.. if is_comparable && reply == Reply::Served => (self.cost).add(
                self.level(read.as_of) as f64 - read.remaining as f64,
                requests,
            ),
            _ => self.cost,
        }
    }

    /// Whether `read`, from the response to `ticket`, is of a window that ended before this one.
    fn is_after(&self, read: &Self, ticket: &Ticket) -> bool {
        match self.state {
            _ if ticket.number >= self.next_ticket => false,
            State::Read => read.reset < self.earliest_reset,
            State::Reset | State::Assumed => read.earliest_reset <= self.as_of,
            State::Refilling(_) => read.as_of.plus(TRANSIT) <= self.as_of,
        }
    }

    /// Whether `read`, from the response to `ticket`, is the newer of the two.
    fn yields_to(&self, read: &Self, ticket: &Ticket, now: Timestamp) -> bool {
        match self.state {
            _ if ticket.number >= self.next_ticket => true,
            // The two crossed on the way, so the server may have written either first.
            _ if self.is_after(read, ticket) => false,
            State::Reset | State::Assumed => true,
            State::Read if read.earliest_reset >= self.reset => true,
            State::Read => (read.remaining, self.reset) < (self.remaining, read.reset),
            State::Refilling(_) if self.as_of.plus(TRANSIT) <= read.as_of => true,
            State::Refilling(_) => (read.level(now), self.as_of) <= (self.level(now), read.as_of),
        }
    }

    /// When each request in flight that `remaining` may not have counted was sent, in order.
    fn uncounted<'a>(
        &self,
        bucket: BucketName,
        in_flight: &'a VecDeque<Ticket>,
    ) -> impl DoubleEndedIterator<Item = Timestamp> + Clone + use<'a> {
        let first = in_flight.partition_point(|ticket| match self.state {
            State::Reset => ticket.number < self.next_ticket,
            _ => ticket.sent.plus(TRANSIT) <= self.as_of,
        });
        let counts = move |ticket: &&Ticket| ticket.counts_against(bucket);
        (in_flight.range(first..).filter(counts)).map(|ticket| ticket.sent)
    }

    fn room(
        &self,
        bucket: BucketName,
        in_flight: &VecDeque<Ticket>,
        reserve: f64,
        now: Timestamp,
    ) -> Room {
        let left = self.requests_in(self.level(now), reserve);
        if left > in_flight.len() as u64 {
            return Room::Some;
        }
        let uncounted = self.uncounted(bucket, in_flight);
        let mut recent = uncounted.clone().filter(|sent| sent.plus(RECENT) > now);
        let taken = match self.state {
            // What came back while they were in flight has been credited, so they all count.
            State::Refilling(_) => uncounted.count(),
            _ => recent.clone().count(),
        } as u64;
        match (self.state, recent.clone().next()) {
            _ if left > taken => Room::Some,
            (State::Reset, None) => Room::Some,
            (_, None) => Room::Spent,
            (State::Reset, Some(first)) => Room::Taken(first.plus(FIRST_ANSWER)),
            (State::Read | State::Assumed, Some(first)) => {
                Room::Taken(first.plus(RECENT).min(self.reset))
            }
            (State::Refilling(each), Some(first)) => {
                let last = recent.next_back().unwrap_or(first);
                Room::Taken((self.refilled(taken + 1, each, reserve)).min(last.plus(RECENT)))
            }
        }
    }

    /// What remains, with what has come back by `now`.
    fn level(&self, now: Timestamp) -> u64 {
        let State::Refilling(each) = self.state else {
            return self.remaining;
        };
        let credit = (now.since(self.as_of).as_nanos()).checked_div(each.as_nanos());
        let credit = credit.map_or(u64::MAX, |credit| credit as u64);
        (self.remaining.saturating_add(credit)).min(self.limit.unwrap_or(u64::MAX))
    }

    /// When there will be room for so many `requests`, if a unit comes back in `each`.
    fn refilled(&self, requests: u64, each: Duration, reserve: f64) -> Timestamp {
        let units = requests.saturating_mul(self.cost(reserve));
        let level = units.saturating_add(self.kept(reserve));
        let missing = u32::try_from(level.saturating_sub(self.remaining));
        match missing {
            Ok(missing) if Some(level) <= self.limit => {
                self.as_of.plus(each.saturating_mul(missing))
            }
            _ => Timestamp::NEVER,
        }
    }

    /// What a window with nothing left says of later requests.
    fn claim(&self, reserve: f64) -> Claim {
        let (refills, earliest_end, end) = match self.state {
            State::Refilling(each) => {
                let end = self.refilled(1, each, reserve).min(self.reset);
                (true, self.as_of.max(end.plus_nanos(-nanos(GRAIN))), end)
            }
            _ => (false, self.earliest_reset, self.reset),
        };
        Claim {
            earliest_end,
            end,
            limit: self.limit,
            refills,
            is_pushback: false,
        }
    }

    /// How many requests it was read to have room for.
    fn left(&self, reserve: f64) -> u64 {
        self.requests_in(self.remaining, reserve)
    }

    fn requests_in(&self, level: u64, reserve: f64) -> u64 {
        level.saturating_sub(self.kept(reserve)) / self.cost(reserve)
    }

    /// What a request takes. One always fits a window that is full.
    fn cost(&self, reserve: f64) -> u64 {
        let most = self.limit.map_or(1, |limit| limit - self.reserved(reserve));
        self.cost.each().min(most)
    }

    /// The reserve, and a margin for a request that costs more than the others. A level that
    /// stays a little above zero lets as much through as one that stays at zero.
    fn kept(&self, reserve: f64) -> u64 {
        let (reserved, cost) = (self.reserved(reserve), self.cost(reserve));
        let (State::Refilling(each), Some(limit), 2..) = (self.state, self.limit, cost) else {
            return reserved;
        };
        let margin = (MARGIN.div_duration_f64(each) as u64).min(cost.saturating_mul(2));
        reserved.saturating_add(margin).min(limit - cost)
    }

    /// It is always less than the limit.
    fn reserved(&self, reserve: f64) -> u64 {
        let kept = |limit: u64| ((limit as f64 * reserve).round() as u64).min(limit - 1);
        self.limit.map_or(0, kept)
    }
}
