//! What stays the same throughout a call, and how the machine is told of the program around it.

use std::fmt::Display;

use super::driver::Slots;
use crate::attempt::{Frame, SharedFootprint, nesting};
use crate::control::breaker::Caller;
use crate::control::timeout::{CallTime, Source};
use crate::elapsed::Elapsed;
use crate::machine::{
    About, Activity, BodyKind, Footprint, Inherited, Input, RunningAttempt, Surroundings, Wait,
};
use crate::policy::Plan;
use crate::telemetry::spans::Spans;
use crate::time::Stopwatch;
use crate::{Criticality, EventKind, Verdict, drain, sandbox, telemetry};

pub(super) struct Setup<'p> {
    pub(super) plan: Plan<'p>,
    pub(super) watch: Stopwatch,
    /// Where the deadline came from. It fits here at no cost in size.
    pub(super) source: Source,
    pub(super) body: BodyKind,
    pub(super) has_fallback: bool,
}

impl Setup<'_> {
    #[inline(always)]
    pub(super) fn time(&self, deadline: Elapsed) -> CallTime {
        CallTime::new(self.plan.bounds(), (deadline, self.source))
    }

    #[inline(always)]
    pub(super) fn frame(
        &self,
        attempt: RunningAttempt,
        time: CallTime,
        previous: Option<Verdict>,
    ) -> Frame {
        let plan = &self.plan;
        Frame {
            watch: self.watch,
            attempt,
            time,
            previous,
            number: 1,
            target: 0,
            waiter: self.waiter(),
            probe_of: if attempt.ticket.is_probe() {
                plan.breaker_id()
            } else {
                0
            },
            key: plan.key_id(),
            faults: plan.sandbox.faults_of(|| plan.policy.name()),
            has_fallback: self.has_fallback,
            ambient_deadline: plan.settings().ambient_deadline,
            #[cfg(feature = "tonic")]
            is_stream: self.body.is_stream(),
            timed_out: false,
        }
    }

    /// The address of a call that waits out rejections. It is pinned from its first poll,
    /// and a stream moves only once its call has nothing left to wait out.
    #[inline(always)]
    fn waiter(&self) -> usize {
        match self.plan.waits() {
            true => std::ptr::from_ref(self).addr(),
            false => 0,
        }
    }

    pub(super) fn around<'a>(
        &'a self,
        shared: Option<&'a SharedFootprint>,
        slots: Option<&'a dyn Slots>,
    ) -> Around<'a> {
        Around {
            setup: self,
            shared,
            slots,
            spans: None,
        }
    }

    /// The call is about to return `Pending`.
    #[inline]
    pub(super) fn suspend(&self) {
        #[cfg(feature = "redis")]
        crate::attempt::notice::deliver(|notice| {
            let error = notice.error.as_ref().map(|error| error as &dyn Display);
            let (policy, state) = (self.plan.policy, self.plan.state());
            telemetry::emit_about(Some(&notice.limiter), policy, state, notice.kind, error);
        });
    }
}

pub(super) struct Around<'a> {
    setup: &'a Setup<'a>,
    shared: Option<&'a SharedFootprint>,
    slots: Option<&'a dyn Slots>,
    spans: Option<&'a Spans>,
}

impl<'a> Around<'a> {
    pub(super) fn with_spans(self, spans: Option<&'a Spans>) -> Self {
        Self { spans, ..self }
    }

    pub(super) fn at(&self, now: Elapsed) -> Input<'_> {
        let Setup {
            plan, watch, body, ..
        } = self.setup;
        Input {
            now,
            timestamp: watch.timestamp(now),
            plan,
            body: *body,
            grace: drain::grace_ends(),
            around: self,
        }
    }
}

impl Surroundings for Around<'_> {
    fn random(&self) -> f64 {
        sandbox::random()
    }

    fn criticality(&self) -> Criticality {
        Criticality::current()
    }

    fn inherited(&self) -> Inherited {
        let (scope, (attempt, allowance)) = nesting::deadlines();
        Inherited {
            scope,
            scope_is_callers: crate::attempt::deadline_is_callers(),
            attempt,
            allowance,
        }
    }

    fn caller(&self, breaker: usize) -> Caller {
        nesting::caller(breaker, self.setup.waiter())
    }

    fn claim(&self, activity: Activity) -> bool {
        nesting::claim(activity)
    }

    fn report(&self, ended: Option<Activity>, footprint: Footprint) {
        nesting::report(ended, footprint);
    }

    fn note(&self, wait: Wait) {
        nesting::note(wait);
    }

    fn spawned(&self) -> Footprint {
        self.shared.map_or(Footprint::NONE, SharedFootprint::of_all)
    }

    fn emit(&self, kind: EventKind, about: About<'_>) {
        let error = match about {
            About::Nothing => None,
            About::Library(error) => Some(error as &dyn Display),
            About::Latest => self.slots.and_then(Slots::latest_text),
            About::Kept => self.slots.and_then(Slots::kept_text),
        };
        let plan = &self.setup.plan;
        telemetry::emit(plan.policy, plan.state(), kind, error);
        if let Some(spans) = self.spans {
            let library = match about {
                About::Library(error) => Some(error.kind()),
                _ => None,
            };
            spans.hear(kind, library, error);
        }
    }
}
