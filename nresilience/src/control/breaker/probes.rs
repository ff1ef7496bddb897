//! The probes in flight, and the attempts that make up each.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Caller, Ticket};
use crate::timestamp::Timestamp;

/// Attempts that one task starts within this time of a probe are part of it.
const SAME_MOMENT: Duration = Duration::from_millis(1);

/// The most calls that a probe starts with after one has failed. Breaks are short, so
/// a task that starts large batches would otherwise send a large share of its calls.
const WIDEST_AFTER_FAILURE: u32 = 32;

/// In the order in which they began.
#[derive(Debug)]
pub(super) struct Probes {
    in_flight: VecDeque<Probe>,
    started: u32,
    latest_width: u32,
    /// Whether [`WIDEST_AFTER_FAILURE`] applies. A probe that ends without a failure lifts
    /// it, since `try_join!` drops a probe when a call beside it is rejected.
    follows_failure: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    ticket: Ticket,
    task: u64,
    began: Timestamp,
    /// How many calls its task started together. Those nested in them are not counted.
    width: u32,
    /// Its attempts that are in flight.
    attempts: u32,
    /// Whether it counts against the `probes` setting.
    has_slot: bool,
    /// Whether the breaker has reopened since it began.
    pub(super) is_outdated: bool,
    pub(super) has_succeeded: bool,
    has_failed: bool,
    /// Whether it may never end, as an open stream that nobody reads.
    is_unbounded: bool,
}

impl Probes {
    pub(super) const fn new() -> Self {
        Self {
            in_flight: VecDeque::new(),
            started: 0,
            latest_width: 1,
            follows_failure: false,
        }
    }

    pub(super) fn start(&mut self, caller: Caller, now: Timestamp) -> Ticket {
        self.started = self.started.wrapping_add(1);
        let ticket = Ticket::of_probe(self.started);
        self.latest_width = 1;
        self.in_flight.push_back(Probe {
            ticket,
            task: caller.task,
            began: now,
            width: 1,
            attempts: 1,
            has_slot: true,
            is_outdated: false,
            has_succeeded: false,
            has_failed: false,
            is_unbounded: false,
        });
        ticket
    }

    /// Adds the caller to the probe that it is nested in or starts beside, unless that has
    /// failed or has no room.
    pub(super) fn join(&mut self, caller: Caller, now: Timestamp) -> Option<Ticket> {
        let nested = caller.inside_probe.and_then(|ticket| self.position(ticket));
        let position = nested.or_else(|| {
            (self.in_flight.iter().enumerate().rev())
                .take_while(|(_, probe)| now.since(probe.began) < SAME_MOMENT)
                .find_map(|(position, probe)| (probe.task == caller.task).then_some(position))
        })?;
        let probe = Some(&mut self.in_flight[position]).filter(|probe| !probe.has_failed)?;
        if nested.is_none() {
            if self.follows_failure && probe.width >= WIDEST_AFTER_FAILURE {
                return None;
            }
            probe.width += 1;
            self.latest_width = probe.width;
        }
        probe.attempts += 1;
        Some(probe.ticket)
    }

    /// How many calls the latest probe started with, or 1 if there has been none.
    pub(super) fn latest_width(&self) -> u32 {
        self.latest_width
    }

    /// Ends one attempt of a probe, and gives the probe as it was before.
    /// `succeeded` is `None` if the attempt showed nothing.
    pub(super) fn end(&mut self, ticket: Ticket, succeeded: Option<bool>) -> Option<Probe> {
        let position = self.position(ticket)?;
        let probe = &mut self.in_flight[position];
        let before = *probe;
        probe.attempts -= 1;
        probe.has_succeeded |= succeeded == Some(true);
        probe.has_failed |= succeeded == Some(false);
        self.follows_failure |= probe.has_failed;
        if probe.attempts == 0 {
            self.follows_failure &= probe.has_failed;
            self.in_flight.remove(position);
        }
        Some(before)
    }

    /// Whether fewer than `slots` probes have one.
    pub(super) fn has_free_slot(&self, slots: u32) -> bool {
        // Those that have a slot are the latest.
        let holders = self.in_flight.iter().rev();
        holders.take_while(|probe| probe.has_slot).count() < slots as usize
    }

    /// Takes the slot of the probe that has had one for longest. Its result still counts.
    pub(super) fn free_oldest_slot(&mut self) {
        let holders = self.in_flight.iter_mut().rev();
        if let Some(oldest) = holders.take_while(|probe| probe.has_slot).last() {
            oldest.has_slot = false;
        }
    }

    pub(super) fn mark_unbounded(&mut self, ticket: Ticket) {
        if let Some(position) = self.position(ticket) {
            self.in_flight[position].is_unbounded = true;
        }
    }

    /// Whether one that will end began before `time`.
    pub(super) fn any_began_before(&self, time: Timestamp) -> bool {
        let mut bounded = self.in_flight.iter().filter(|probe| !probe.is_unbounded);
        bounded.next().is_some_and(|oldest| oldest.began < time)
    }

    /// The breaker has reopened.
    pub(super) fn outdate(&mut self) {
        for probe in &mut self.in_flight {
            (probe.has_slot, probe.is_outdated) = (false, true);
        }
    }

    /// Their results will be ignored.
    pub(super) fn forget(&mut self) {
        *self = Self {
            started: self.started,
            ..Self::new()
        };
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        (self.in_flight.iter()).position(|probe| probe.ticket == ticket)
    }
}
