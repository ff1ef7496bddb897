//! Which requests wait for a reset.
//!
//! ```text
//!   spent, or            a different request is
//!   Retry-After          throttled or spent too
//!  ─────────────► narrow ───────────────────────► wide
//!                   │ ↺ probe                       │ ↺ probe, or spent
//!                   │                               │   again at its end
//!                   └───────────► lifted ◄──────────┘
//!                         a request that it covers is served with room left
//! ```
//!
//! A wide hold is only a guess about requests that are [unlike](super::likeness) those that
//! made it. So they have probes of their own, and once one is served the guess is given up.

use std::time::Duration;

use super::likeness::Likeness;
use super::window::ends;
use super::{Admission, BucketName, FIRST_ANSWER, RECENT};
use super::{Reply, Request, Route, Ticket};
use crate::timestamp::Timestamp;

const FIRST_PROBE: Duration = Duration::from_secs(5);
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(60);

/// How long a hold is kept after its end, for the answers that would renew it.
const KEPT: Duration = Duration::from_secs(60);

const MOST_HOLDS: usize = 32;
const MOST_EXEMPT: usize = 64;

/// A server's word that there is no quota for a while.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    /// It ends between these two, given rounding and the time of the round trip.
    pub(super) earliest_end: Timestamp,
    pub(super) end: Timestamp,
    pub(super) limit: Option<u64>,
    /// Whether it is known how much there will be after the end.
    pub(super) refills: bool,
    /// Whether it is from the `Retry-After` of a throttled response.
    pub(super) is_pushback: bool,
}

/// What an answer means for the holds.
pub(super) struct Report {
    pub(super) reply: Reply,
    pub(super) bucket: BucketName,
    pub(super) has_readings: bool,
    /// Whether no other answer is known to have newer readings.
    pub(super) is_newest: bool,
    pub(super) claim: Option<Claim>,
}

#[derive(Debug)]
pub(super) struct Holds {
    holds: Vec<Hold>,
    /// Whether each starts wide.
    is_exact: bool,
    /// The end of the last hold that an unlike request got past. Until then, a wide
    /// hold covers only the requests that are like its own.
    partial_until: Timestamp,
}

#[derive(Debug)]
struct Hold {
    scope: Scope,
    bucket: BucketName,
    claim: Claim,
    /// The first ticket that went in spite of it.
    next_ticket: u64,
    /// The requests that found it spent.
    spent: Likeness,
    probes: Probes,
    /// Those for requests unlike the spent ones, which cannot use them up.
    unlike_probes: Probes,
    /// When the first request after its end went.
    first_after: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
struct Probes {
    sent: u32,
    next: Timestamp,
}

#[derive(Debug)]
enum Scope {
    /// The requests with this fingerprint.
    Narrow(Option<u64>),
    /// Every route but these, and those that were last seen under another name or with no
    /// reading. If it `is_partial`, only the requests that are like the spent ones.
    Wide { exempt: Vec<u64>, is_partial: bool },
}

impl Probes {
    fn starting(now: Timestamp) -> Self {
        let next = now.plus(FIRST_PROBE);
        Self { sent: 0, next }
    }

    fn send(&mut self, now: Timestamp) {
        self.sent += 1;
        let interval = FIRST_PROBE.saturating_mul(2_u32.saturating_pow(self.sent));
        self.next = now.plus(interval.min(LONGEST_PROBE_INTERVAL));
    }

    fn give_back(&mut self, now: Timestamp) {
        (self.sent, self.next) = (self.sent.saturating_sub(1), now);
    }
}

impl Claim {
    /// A `Retry-After` of `wait`, which overrules the end of a `spent` window.
    pub(super) fn of_pushback(
        wait: Duration,
        spent: Option<Self>,
        ticket: &Ticket,
        now: Timestamp,
    ) -> Self {
        let (earliest_end, end) = ends(wait, ticket, now);
        Self {
            earliest_end,
            end,
            limit: spent.and_then(|spent| spent.limit),
            refills: spent.is_some_and(|spent| spent.refills),
            is_pushback: true,
        }
    }

    fn ends_with(&self, other: &Self) -> bool {
        self.earliest_end <= other.end && other.earliest_end <= self.end
    }

    /// What the two say together: the later end if they mean the same one, or else the earlier.
    fn and(self, other: Self) -> Self {
        match self.ends_with(&other) == (self.end > other.end) {
            true => self,
            false => other,
        }
    }
}

impl Holds {
    pub(super) fn new(is_exact: bool) -> Self {
        Self {
            holds: Vec::new(),
            is_exact,
            partial_until: Timestamp::LONG_AGO,
        }
    }

    pub(super) fn is_exact(&self) -> bool {
        self.is_exact
    }

    pub(super) fn is_empty(&self) -> bool {
        self.holds.is_empty()
    }

    pub(super) fn any_in_force(&self, now: Timestamp) -> bool {
        self.holds.iter().any(|hold| now < hold.claim.end)
    }

    /// Whether `ticket` went in spite of a spent window of `bucket` that surely has not ended.
    pub(super) fn was_probe(&self, ticket: &Ticket, bucket: BucketName, now: Timestamp) -> bool {
        self.holds.iter().any(|hold| {
            let is_tested = hold.is_before(ticket) && hold.covers(ticket.request, ticket.route);
            is_tested && hold.bucket == bucket && now < hold.claim.earliest_end
        })
    }

    pub(super) fn lift(&mut self, bucket: BucketName) {
        self.holds.retain(|hold| hold.bucket != bucket);
    }

    pub(super) fn admission(
        &self,
        request: Request,
        route: Option<Route>,
        now: Timestamp,
    ) -> Admission {
        let [mut reset, mut next, mut answer_due] = [now; 3];
        for hold in self.holds.iter().filter(|it| it.covers(request, route)) {
            reset = reset.max(hold.claim.end);
            let probes = match hold.is_like(request) {
                true => hold.probes,
                false => hold.unlike_probes,
            };
            next = next.max(hold.claim.end.min(probes.next));
            if let Some(first) = hold.first_after.filter(|_| !hold.claim.refills) {
                answer_due = answer_due.max(first.plus(FIRST_ANSWER));
            }
        }
        match [next, reset, answer_due].map(|moment| moment > now) {
            [true, ..] => Admission::Held { reset, next },
            [_, true, _] => Admission::Probe,
            [.., true] => Admission::Undecided(answer_due),
            _ => Admission::Free,
        }
    }

    /// `request` goes: as the probe of each hold that covers it, or as the first after its end.
    pub(super) fn pass(&mut self, request: Request, route: Option<Route>, now: Timestamp) {
        for hold in self.holds.iter_mut().filter(|it| it.covers(request, route)) {
            if now < hold.claim.end {
                let is_like = hold.is_like(request);
                if !is_like {
                    hold.unlike_probes.send(now);
                }
                if is_like || hold.probes.next <= now {
                    hold.probes.send(now);
                }
            } else {
                hold.first_after.get_or_insert(now);
            }
        }
    }

    /// Learns from the answer to `ticket`, whose `route` is as it was known until now.
    /// Says whether a hold may have changed.
    pub(super) fn learn(
        &mut self,
        ticket: &Ticket,
        route: Option<Route>,
        report: &Report,
        next_ticket: u64,
        now: Timestamp,
    ) -> bool {
        let mut changed = report.claim.is_some() || report.reply == Reply::Throttled;
        let is_served = matches!(report.reply, Reply::Served | Reply::Cached);
        if report.reply == Reply::Served && report.claim.is_none() {
            let name = route.and_then(|route| route.bucket);
            let got_past = |hold: &&Hold| {
                hold.is_before(ticket)
                    && (name.is_none() || name == hold.bucket)
                    && now < hold.claim.earliest_end
                    && !hold.is_like(ticket.request)
            };
            let ends = self.holds.iter().filter(got_past).map(|it| it.claim.end);
            self.partial_until = ends.fold(self.partial_until, Timestamp::max);
        }
        self.holds.retain_mut(|hold| {
            let is_tested = is_served && hold.covers(ticket.request, route);
            changed |= is_tested;
            now < hold.claim.end.plus(KEPT) && (!is_tested || hold.survives(ticket, report, now))
        });
        let wide = self.hold_widely(ticket, report, next_ticket, now);
        if let Some(claim) = report.claim {
            self.hold_narrowly(ticket, report.bucket, claim, next_ticket, now);
        }
        if let Some((bucket, end)) = wide {
            let adds_nothing = |hold: &Hold| {
                (hold.bucket == bucket || hold.bucket == report.bucket) && hold.claim.end <= end
            };
            (self.holds).retain(|hold| hold.is_wide() || !adds_nothing(hold));
        }
        for hold in &mut self.holds {
            if let Scope::Wide { is_partial, .. } = &mut hold.scope {
                let was_partial = std::mem::replace(is_partial, now < self.partial_until);
                changed |= was_partial != *is_partial;
            }
        }
        while self.holds.len() > MOST_HOLDS {
            let worth = |hold: &Hold| (hold.is_wide() && now < hold.claim.end, hold.claim.end);
            self.holds.sort_by_key(worth);
            self.holds.remove(0);
        }
        changed
    }

    fn hold_narrowly(
        &mut self,
        ticket: &Ticket,
        bucket: BucketName,
        claim: Claim,
        next_ticket: u64,
        now: Timestamp,
    ) {
        let is_own = |hold: &&mut Hold| !hold.is_wide() && hold.covers(ticket.request, None);
        match self.holds.iter_mut().find(is_own) {
            Some(hold) if hold.is_before(ticket) || claim.end > hold.claim.end => {
                hold.bucket = bucket;
                hold.renew(claim, next_ticket, now);
            }
            Some(_) => {}
            None => {
                let scope = Scope::Narrow(ticket.request.fingerprint);
                let mut hold = Hold::new(scope, bucket, claim, next_ticket, now);
                hold.spent.add(ticket.request);
                self.holds.push(hold);
            }
        }
    }

    /// Makes or renews the wide hold that the answer is evidence of, and gives its bucket and end.
    fn hold_widely(
        &mut self,
        ticket: &Ticket,
        report: &Report,
        next_ticket: u64,
        now: Timestamp,
    ) -> Option<(BucketName, Timestamp)> {
        if report.claim.is_none() && report.reply != Reply::Throttled {
            return None;
        }
        let continues = |hold: &&mut Hold| {
            hold.is_wide() && report.may_be_of(hold) && ticket.sent < hold.claim.end.plus(RECENT)
        };
        if let Some(hold) = self.holds.iter_mut().find(continues) {
            hold.spent.add(ticket.request);
            if let Scope::Wide { exempt, .. } = &mut hold.scope {
                exempt.retain(|route| *route != ticket.request.route);
            }
            let replaces = |claim: &Claim| {
                let is_same = self.is_exact || claim.ends_with(&hold.claim);
                hold.is_before(ticket) || (is_same && claim.end > hold.claim.end)
            };
            if let Some(claim) = report.claim.filter(replaces) {
                hold.renew(claim, next_ticket, now);
            }
            return Some((hold.bucket, hold.claim.end));
        }
        let (bucket, claim, mut spent) = match self.is_exact {
            true => (report.bucket, report.claim?, Likeness::All),
            false => {
                let first = self.holds.iter().rfind(|it| it.is_shared(ticket, report))?;
                let claim = report.claim.map_or(first.claim, |it| first.claim.and(it));
                (first.bucket, claim, first.spent.clone())
            }
        };
        (self.holds).retain(|hold| !(hold.is_wide() && hold.bucket == bucket));
        let (exempt, is_partial) = (Vec::new(), false);
        let scope = Scope::Wide { exempt, is_partial };
        spent.add(ticket.request);
        let hold = Hold::new(scope, bucket, claim, next_ticket, now);
        self.holds.push(Hold { spent, ..hold });
        Some((bucket, claim.end))
    }
}

impl Report {
    /// A throttle that names no bucket may be of any.
    fn may_be_of(&self, hold: &Hold) -> bool {
        self.bucket == hold.bucket || (self.bucket.is_none() && self.reply == Reply::Throttled)
    }
}

impl Hold {
    fn new(
        scope: Scope,
        bucket: BucketName,
        claim: Claim,
        next_ticket: u64,
        now: Timestamp,
    ) -> Self {
        Self {
            scope,
            bucket,
            claim,
            next_ticket,
            spent: Likeness::Routes(Vec::new()),
            probes: Probes::starting(now),
            unlike_probes: Probes::starting(now),
            first_after: None,
        }
    }

    /// One that is still in force keeps the times of its probes.
    fn renew(&mut self, claim: Claim, next_ticket: u64, now: Timestamp) {
        if self.claim.end <= now {
            [self.probes, self.unlike_probes] = [Probes::starting(now); 2];
        }
        (self.claim, self.next_ticket, self.first_after) = (claim, next_ticket, None);
    }

    fn is_wide(&self) -> bool {
        matches!(self.scope, Scope::Wide { .. })
    }

    fn is_before(&self, ticket: &Ticket) -> bool {
        self.next_ticket <= ticket.number
    }

    fn is_like(&self, request: Request) -> bool {
        match self.scope {
            Scope::Narrow(_) => self.covers(request, None),
            Scope::Wide { .. } => self.spent.includes(request),
        }
    }

    fn covers(&self, request: Request, route: Option<Route>) -> bool {
        match &self.scope {
            Scope::Narrow(held) => held.is_some() && *held == request.fingerprint,
            Scope::Wide { exempt, is_partial } => {
                let name = route.and_then(|route| route.bucket);
                let may_share = !is_partial && route.is_none_or(|route| route.is_metered);
                (name.is_none() || name == self.bucket)
                    && !exempt.contains(&request.route)
                    && (may_share || self.spent.includes(request))
            }
        }
    }

    /// Whether it is narrow, and the answer shows that a different request shares its quota.
    fn is_shared(&self, ticket: &Ticket, report: &Report) -> bool {
        let own = &self.claim;
        let is_different = !self.is_wide() && !self.covers(ticket.request, None);
        let was_in_force = ticket.sent < own.end;
        let is_same_quota = report.claim.is_some_and(|claim| match own.refills {
            _ if own.limit != claim.limit => false,
            true => claim.refills && ticket.sent < own.end.plus(RECENT),
            false => was_in_force && claim.ends_with(own),
        });
        let is_throttled = report.reply == Reply::Throttled && was_in_force;
        is_different && report.may_be_of(self) && (is_same_quota || is_throttled)
    }

    /// A request that it covers has been served.
    fn survives(&mut self, ticket: &Ticket, report: &Report, now: Timestamp) -> bool {
        let is_probe = self.is_before(ticket);
        if report.has_readings && report.bucket == self.bucket {
            let is_newer = is_probe || (report.is_newest && !self.claim.is_pushback);
            return report.claim.is_some() || !is_newer;
        }
        match &mut self.scope {
            _ if !is_probe => true,
            Scope::Wide { exempt, .. } if now < self.claim.end => {
                if exempt.len() == MOST_EXEMPT {
                    exempt.remove(0);
                }
                exempt.push(ticket.request.route);
                self.probes.give_back(now);
                self.unlike_probes.give_back(now);
                true
            }
            _ => false,
        }
    }
}
