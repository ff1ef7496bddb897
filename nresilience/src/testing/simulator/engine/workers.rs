//! A request's way through a service, from being sent to being answered.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::oneshot;

use super::server::{Admission, Fate, Origin, Replica, Request};
use super::{Engine, Job, Place, aside};
use crate::testing::simulator::ServiceReport;
use crate::{Attempt, Criticality, Deadline, Verdict};

/// One call on an edge, as its attempts see it.
pub(super) struct Sender {
    pub(super) edge: usize,
    /// Whether it began in time.
    pub(super) counted: bool,
    pub(super) origin: Origin,
    pub(super) luck: RefCell<Rng>,
}

pub(super) enum Sent {
    Accepted(oneshot::Receiver<Verdict>),
    Rejected(Verdict),
    Lost,
}

impl Engine<'_> {
    /// Sends a request with what `send_deadline` and `send_criticality` would put in its headers.
    pub(super) fn send(&self, sender: &Sender, now: Duration) -> Sent {
        let ((from, node), counted) = (
            self.wiring.topology.edges[sender.edge],
            sender.origin.counted,
        );
        let mut ledger = self.ledger.borrow_mut();
        ledger.edges[sender.edge].count_attempt(now, sender.counted);
        if let Some(entry) = ledger.entries.get_mut(from) {
            entry.count_attempt(now, counted);
        }
        let report = ledger.service(node);
        report.count_request(now, counted);

        let mut own_luck = sender.luck.borrow_mut();
        // Not aside from the call's own stream, where those of its siblings come from.
        let mut luck = aside(&own_luck.clone().fork());
        let process = luck.u32(..self.wiring.topology.nodes[node].processes) as usize;
        let (mut replica, arrived) = (self.replicas[node][process].borrow_mut(), now.as_secs_f64());
        let work = match replica.draw_fate(arrived, &mut own_luck) {
            Fate::Arrives(work) => work,
            Fate::Rejected(verdict) => return Sent::Rejected(verdict),
            Fate::Lost => return Sent::Lost,
        };
        let time_left = Attempt::current().map_or(Duration::MAX, |attempt| attempt.time_left());
        let (reply, answer) = oneshot::channel();
        let request = Request {
            place: Place { node, process },
            arrived,
            work,
            level: Criticality::current().min(Criticality::Critical),
            deadline: Deadline::after(time_left.saturating_sub(replica.service.reserve)),
            origin: sender.origin,
            luck,
            reply,
        };
        match replica.admit(request) {
            Admission::Starts(request) => self.start_work(&replica, report, request, arrived),
            Admission::Waits(length) if counted => {
                report.peak_queue = report.peak_queue.max(length as u64)
            }
            Admission::Waits(_) => {}
            Admission::QueueFull => {
                report.turned_away += u64::from(counted);
                return Sent::Rejected(Verdict::TRANSIENT);
            }
        }
        report.accepted += u64::from(counted);
        Sent::Accepted(answer)
    }

    /// The request has a worker from the second `start`.
    fn start_work(
        &self,
        replica: &Replica<'_>,
        report: &mut ServiceReport,
        request: Request,
        start: f64,
    ) {
        report.occupy_worker(start);
        let done = replica.finish(start, request.work.seconds);
        self.agenda.borrow_mut().add(done, request);
    }

    /// Moves on the requests whose own work has ended, to their calls or their answers.
    pub(super) fn finish_due_work(&self) {
        let next_due = || self.agenda.borrow_mut().take_due(self.now());
        while let Some((done, request)) = next_due() {
            if request.work.fails {
                self.answer(request, Verdict::TRANSIENT, done);
            } else if self.wiring.topology.nodes[request.place.node]
                .stages
                .is_empty()
            {
                self.answer(request, Verdict::OK, done);
            } else {
                self.start_later(Job::Request(request, done));
            }
        }
    }

    /// Its worker is free from the second `done`.
    pub(super) fn answer(&self, request: Request, verdict: Verdict, done: f64) {
        let Place { node, process } = request.place;
        let is_delivered = request.reply.send(verdict).is_ok() && request.origin.counted;
        let mut ledger = self.ledger.borrow_mut();
        let report = ledger.service(node);
        report.free_worker(done);
        report.delivered += u64::from(is_delivered);
        report.succeeded += u64::from(is_delivered && verdict.is_ok());
        let mut replica = self.replicas[node][process].borrow_mut();
        if let Some(next) = replica.release() {
            let start = done.max(next.arrived);
            self.start_work(&replica, report, next, start);
        }
    }
}
