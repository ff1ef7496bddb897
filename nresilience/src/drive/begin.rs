//! The calls that the driver runs from their start, since the fast path has no room for them.

use std::sync::Arc;

use super::failover::Targets;
use super::fast_path::{Stage, UntypedCall};
use crate::attempt::SharedFootprint;
use crate::elapsed::Elapsed;
use crate::machine::{Call, Input};
use crate::telemetry::spans::{Spans, Subject};
use crate::time::Stopwatch;

impl UntypedCall<'_> {
    /// Starts a call whose plan has spans. Does nothing, and says so, if no subscriber wants them.
    #[cold]
    pub(super) fn begin_with_spans(&mut self) -> bool {
        let Some(spans) = self.spans(&|| Subject::Work) else {
            return false;
        };
        self.begin_driven(Some(spans), |input| (Call::begin(input), None));
        true
    }

    /// Starts a new call now, with `bounds` in place of its plan's.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(super) fn begin_within(
        &mut self,
        bounds: crate::settings::Bounds,
        subject: &dyn Fn() -> Subject,
    ) {
        self.begin_driven(self.spans(subject), |input| {
            (Call::begin_within(bounds, input), None)
        });
    }

    /// Its attempts share their footprints from the start, so that the calls inside a later
    /// one know if those inside an earlier one have used up their retries.
    pub(super) fn begin_failover(&mut self, targets: Targets) {
        self.begin_driven(self.spans(&|| Subject::Work), |input| {
            let call = Call::begin_failover(targets, input);
            let shared = call.first.as_ref().map(SharedFootprint::starting_with);
            (call, shared)
        });
    }

    fn spans(&self, subject: &dyn Fn() -> Subject) -> Option<Box<Spans>> {
        let plan = &self.setup.plan;
        (plan
            .has_spans()
            .then(|| Spans::open(plan.policy, subject())))
        .flatten()
    }

    fn begin_driven(
        &mut self,
        spans: Option<Box<Spans>>,
        begin: impl FnOnce(&Input<'_>) -> (Call, Option<Arc<SharedFootprint>>),
    ) {
        let _in_span = spans.as_deref().map(Spans::enter_call);
        self.setup.watch = Stopwatch::start();
        let (call, shared) = begin(&self.setup.around(None, None).at(Elapsed::START));
        self.stage = Stage::driven(call, shared);
        if let Stage::Driven(state) = &mut self.stage {
            state.spans = spans;
        }
    }
}
