//! What a server has said of one credential's quota, and which requests may go.
//!
//! A reading or a `Retry-After` is a claim about some requests, and nothing says which.
//! So it has two effects, of different strength:
//!
//! - A [`hold`] keeps back, until the reset, the requests that are shown to share it.
//! - A [`window`] counts the requests in flight against what remains. That makes a
//!   request wait for their answers, but never for a reset.
//!
//! A client uses the [`Queue`], which puts those that wait in order.

mod hold;
mod likeness;
mod queue;
mod routes;
#[cfg(test)]
mod tests;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use hold::{Claim, Holds, Report};
pub(crate) use likeness::Words;
#[cfg(any(test, feature = "reqwest", feature = "tower"))]
pub(crate) use queue::{Caller, Decision, Place, Queue};
use routes::{Route, Routes};
use window::{Bucket, Room};
pub(crate) use window::{Kind, Reading};

use crate::timestamp::Timestamp;

/// How long the first request after a reset may take before others follow it.
const FIRST_ANSWER: Duration = Duration::from_millis(500);

/// Nobody waits for the answer to a request that is older.
const RECENT: Duration = Duration::from_secs(5);

const SLOWEST_KEPT: Duration = Duration::from_secs(60);

const MOST_BUCKETS: usize = 8;

/// A hash of the name that a server gives to one of its quotas, if it gives one.
type BucketName = Option<u64>;

/// What tells one request from another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    /// A hash of its method and the start of its path.
    pub(crate) route: u64,
    /// A hash of its method, URL and body. Without one it is like no other request.
    pub(crate) fingerprint: Option<u64>,
    pub(crate) words: Words,
}

/// What one response says of the quota.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    pub(crate) bucket: BucketName,
    pub(crate) readings: Vec<Reading>,
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Reply {
    Served,
    /// Served, but not by whoever keeps the count.
    Cached,
    Throttled,
    Failed,
}

/// A request in flight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    number: u64,
    sent: Timestamp,
    request: Request,
    /// What was known of its route when it went.
    route: Option<Route>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Admission {
    Free,
    /// It may go, to find out whether it would be throttled.
    Probe,
    /// A hold covers it. Ask again at `next`, when a probe may be due.
    Held {
        reset: Timestamp,
        next: Timestamp,
    },
    /// It depends on an answer: ask again when one comes, or at this moment.
    Undecided(Timestamp),
}

/// What the server has been seen to do with a request for which it has no quota.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Enforcement {
    Unknown,
    Serves,
    Throttles,
}

#[derive(Debug)]
pub(crate) struct Quota {
    /// The share of each limit that is left unused.
    reserve: f64,
    enforcement: Enforcement,
    holds: Holds,
    routes: Routes,
    /// The one that was read last is last.
    buckets: Vec<Bucket>,
    /// In the order of their numbers.
    in_flight: VecDeque<Ticket>,
    next_ticket: u64,
    /// The longest that a request took to be served, and until when that is kept.
    slowest: (Duration, Timestamp),
    /// The buckets that were found to have no room, and until when, unless an answer comes.
    full: Vec<(BucketName, Timestamp)>,
}

impl Answer {
    /// Whether it can tell anything to a client that knows nothing yet.
    pub(crate) fn publishes(&self) -> bool {
        !self.readings.is_empty() || (self.reply == Reply::Throttled && self.retry_after.is_some())
    }
}

impl Ticket {
    /// For a request that went before its host had published anything.
    pub(crate) fn uncounted(request: Request, sent: Timestamp) -> Self {
        Self {
            number: 0,
            sent,
            request,
            route: None,
        }
    }

    fn counts_against(&self, bucket: BucketName) -> bool {
        (self.route).is_none_or(|route| route.is_metered && route.bucket == bucket)
    }
}

impl Quota {
    /// `is_exact` says that all its requests are known to share it.
    pub(crate) fn new(reserve: f64, is_exact: bool) -> Self {
        Self {
            reserve,
            enforcement: Enforcement::Unknown,
            holds: Holds::new(is_exact),
            routes: Routes::default(),
            buckets: Vec::new(),
            in_flight: VecDeque::new(),
            next_ticket: 1,
            slowest: (Duration::ZERO, Timestamp::LONG_AGO),
            full: Vec::new(),
        }
    }

    /// Whether there is nothing to forget.
    pub(crate) fn is_unknown(&self) -> bool {
        self.buckets.is_empty() && self.holds.is_empty()
    }

    pub(crate) fn has_hold(&self, now: Timestamp) -> bool {
        self.holds.any_in_force(now)
    }

    /// Whether the request of `ticket` would now have to wait for a reset or a probe.
    pub(crate) fn is_held(&self, ticket: &Ticket, now: Timestamp) -> bool {
        let route = self.routes.get(ticket.request.route);
        let admission = self.holds.admission(ticket.request, route, now);
        matches!(admission, Admission::Held { .. })
    }

    /// The time that a request should have for its answer.
    fn time_needed(&self) -> Duration {
        self.slowest.0.saturating_mul(2).min(RECENT)
    }

    fn admission(&mut self, request: Request, now: Timestamp) -> Admission {
        let route = self.routes.get(request.route);
        match self.holds.admission(request, route, now) {
            Admission::Free => {}
            other => return other,
        }
        match self.bucket_of(route).map(|name| self.room(name, now)) {
            None | Some(Room::Some) => Admission::Free,
            Some(Room::Spent) => Admission::Probe,
            Some(Room::Taken(until)) => Admission::Undecided(until),
        }
    }

    /// The bucket that a route draws on. For a new one that is a guess: the last one read.
    fn bucket_of(&self, route: Option<Route>) -> Option<BucketName> {
        match route {
            Some(route) => route.is_metered.then_some(route.bucket),
            None => self.buckets.last().map(Bucket::name),
        }
    }

    fn room(&mut self, name: BucketName, now: Timestamp) -> Room {
        self.full.retain(|(_, until)| now < *until);
        if let Some((_, until)) = self.full.iter().find(|(full, _)| *full == name) {
            return Room::Taken(*until);
        }
        let bucket = self.buckets.iter_mut().find(|bucket| bucket.name() == name);
        let room = bucket.map_or(Room::Some, |bucket| {
            bucket.turn_over(&self.in_flight, self.next_ticket, now);
            bucket.room(&self.in_flight, self.reserve, now)
        });
        if let Room::Taken(until) = room {
            self.full.push((name, until));
        }
        room
    }

    /// Counts `request` as in flight.
    fn send(&mut self, request: Request, now: Timestamp) -> Ticket {
        let latest = self.in_flight.back().map_or(now, |ticket| ticket.sent);
        let ticket = Ticket {
            number: self.next_ticket,
            sent: now.max(latest),
            request,
            route: self.routes.get(request.route),
        };
        self.holds.pass(request, ticket.route, now);
        self.next_ticket += 1;
        self.in_flight.push_back(ticket);
        ticket
    }

    /// The request is no longer in flight. Says whether one that was not admitted
    /// should ask again before `alarm`.
    fn finish(
        &mut self,
        ticket: &Ticket,
        answer: Option<&Answer>,
        alarm: Timestamp,
        now: Timestamp,
    ) -> bool {
        let number = |ticket: &Ticket| ticket.number;
        if let Ok(index) = self.in_flight.binary_search_by_key(&ticket.number, number) {
            self.in_flight.remove(index);
        }
        let mut changed = answer.is_some_and(|answer| {
            let is_lifted = self.learn_enforcement(ticket, answer, now);
            let believed = self.without_idle_zeros(answer);
            self.learn(ticket, believed.as_ref().unwrap_or(answer), now) || is_lifted
        });
        for (name, _) in std::mem::take(&mut self.full) {
            changed |= !matches!(self.room(name, now), Room::Taken(until) if until >= alarm);
        }
        changed
    }

    /// A probe that is served from a spent window, by a server that has never throttled,
    /// lifts the holds of its bucket. Says whether it has.
    fn learn_enforcement(&mut self, ticket: &Ticket, answer: &Answer, now: Timestamp) -> bool {
        if answer.reply == Reply::Throttled {
            self.enforcement = Enforcement::Throttles;
        }
        let bucket = answer.bucket.filter(|_| !self.holds.is_exact());
        // Under a reserve, a hold does not say that the server had nothing left.
        let serves = (self.enforcement, answer.reply) == (Enforcement::Unknown, Reply::Served)
            && self.reserve == 0.0
            && answer.readings.iter().any(Reading::is_spent_window)
            && self.holds.was_probe(ticket, bucket, now);
        if serves {
            self.enforcement = Enforcement::Serves;
            self.holds.lift(bucket);
            self.buckets.retain(|it| it.name() != bucket);
        }
        serves
    }

    /// `answer` without the spent windows that do not stop a request, if it has any.
    fn without_idle_zeros(&self, answer: &Answer) -> Option<Answer> {
        let is_idle = |reading: &Reading| {
            answer.reply == Reply::Served
                && reading.is_spent_window()
                && (reading.limit == Some(0) || self.enforcement == Enforcement::Serves)
        };
        answer.readings.iter().any(is_idle).then(|| Answer {
            readings: (answer.readings.iter().copied().filter(|it| !is_idle(it))).collect(),
            ..*answer
        })
    }

    /// Says whether it has changed a hold, or the bucket that some route draws on.
    fn learn(&mut self, ticket: &Ticket, answer: &Answer, now: Timestamp) -> bool {
        let known = self.routes.get(ticket.request.route);
        let before = [self.bucket_of(known), self.bucket_of(None)];
        let took = now.since(ticket.sent);
        if answer.reply == Reply::Served && (self.slowest.0 <= took || self.slowest.1 <= now) {
            self.slowest = (took, now.plus(SLOWEST_KEPT));
        }
        let has_readings = !answer.readings.is_empty();
        let bucket = match answer.bucket {
            _ if self.holds.is_exact() => None,
            None if !has_readings => known.and_then(|route| route.bucket),
            name => name,
        };
        let mut report = Report {
            reply: answer.reply,
            bucket,
            has_readings,
            is_newest: false,
            claim: None,
        };
        if has_readings {
            (report.is_newest, report.claim) = self.read(bucket, ticket, answer, now);
        }
        if let (Reply::Throttled, Some(wait)) = (answer.reply, answer.retry_after) {
            report.claim = Some(Claim::of_pushback(wait, report.claim, ticket, now));
        }
        let changed = (self.holds).learn(ticket, known, &report, self.next_ticket, now);

        // A route that had a reading is not freed by one answer without, while that reading stands.
        let stands = |it: &Bucket| it.name() == bucket && it.is_open(self.reserve, now);
        let was_metered = known.is_some_and(|route| route.is_metered);
        let is_counted = was_metered && self.buckets.iter().any(stands);
        let frees = match answer.reply {
            Reply::Served => !is_counted,
            Reply::Cached => !was_metered,
            Reply::Throttled | Reply::Failed => false,
        };
        if has_readings || frees {
            let is_metered = has_readings;
            (self.routes).insert(ticket.request.route, Route { bucket, is_metered });
        }
        let known = self.routes.get(ticket.request.route);
        changed || before != [self.bucket_of(known), self.bucket_of(None)]
    }

    fn read(
        &mut self,
        name: BucketName,
        ticket: &Ticket,
        answer: &Answer,
        now: Timestamp,
    ) -> (bool, Option<Claim>) {
        let index = self.buckets.iter().position(|bucket| bucket.name() == name);
        let mut bucket = index.map_or(Bucket::new(name), |index| self.buckets.remove(index));
        bucket.turn_over(&self.in_flight, self.next_ticket, now);
        let read = bucket.read(ticket, answer, self.next_ticket, self.reserve, now);
        if self.buckets.len() == MOST_BUCKETS {
            self.buckets.remove(0);
        }
        self.buckets.push(bucket);
        read
    }
}
