//! Each form of call, and its bodies.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use nresilience::{Attempt, Failure};

use super::recorder::{OpenSpan, Place};
use super::{Fault, Runner, outcome, wait};
use crate::scenario::{Call, Form, Step};
use crate::trace::{Outcome, Part};

type Items<'a> = BoxStream<'a, Result<usize, Fault>>;
pub(super) type Opening<'a> = BoxFuture<'a, Result<Items<'a>, Fault>>;

impl Runner {
    pub(super) async fn call(
        self: &Arc<Self>,
        call: Call,
        step: &Step,
        place: Place,
    ) -> Result<(), Fault> {
        let work = |inside| {
            let running = match call.form {
                Form::Plain | Form::Staged => self.in_stages(call, step, inside).boxed(),
                Form::Failover => self.failover(call, step, inside).boxed(),
                Form::Stream { pause, .. } => self.consume(call, step, inside, pause).boxed(),
            };
            self.recorder.attribute_events(inside, running)
        };
        self.record(step, place, Part::Call(call), work).await
    }

    /// A plain call has one stage, and reports no progress.
    async fn in_stages(
        self: &Arc<Self>,
        call: Call,
        step: &Step,
        place: Place,
    ) -> Result<(), Fault> {
        let saved = &AtomicUsize::new(0);
        let stages = move |inside| async move {
            for (index, stage) in step.children.iter().enumerate().skip(saved.load(Relaxed)) {
                self.step(stage, inside).await?;
                if call.form == Form::Staged {
                    saved.store(index + 1, Relaxed);
                    self.recorder.progressed(inside);
                    Attempt::progress();
                }
            }
            Ok(())
        };
        let body = || self.body(call, step, place, None, stages).boxed();
        let failed = |failure: &Failure<Fault>| self.recorder.call_failed(place, failure);
        match &self.library {
            Some(library) => library.call(call, place.request, &body, &failed).await,
            None => body().await,
        }
    }

    async fn failover(
        self: &Arc<Self>,
        call: Call,
        step: &Step,
        place: Place,
    ) -> Result<(), Fault> {
        let body = |target: usize| {
            let work = move |inside| self.step(&step.children[target], inside);
            self.body(call, step, place, Some(target), work).boxed()
        };
        let failed = |failure: &Failure<Fault>| self.recorder.call_failed(place, failure);
        let targets = step.children.len();
        match &self.library {
            Some(library) => (library.failover(call, place.request, targets, &body, &failed)).await,
            None => body(0).await,
        }
    }

    async fn consume(
        self: &Arc<Self>,
        call: Call,
        step: &Step,
        place: Place,
        pause: Duration,
    ) -> Result<(), Fault> {
        let open = |after| self.open(call, step, place, after).boxed();
        let failed = |failure: &Failure<Fault>| self.recorder.call_failed(place, failure);
        let mut items = match &self.library {
            Some(library) => library.stream(call, place.request, &open, &failed),
            None => open(0).await?,
        };
        while let Some(item) = items.next().await {
            self.recorder.received(place, item?);
            wait(pause).await;
        }
        Ok(())
    }

    /// Opens the stream of the items that follow number `after`. Its body lasts until it ends.
    async fn open<'a>(
        self: &'a Arc<Self>,
        call: Call,
        step: &'a Step,
        place: Place,
        after: usize,
    ) -> Result<Items<'a>, Fault> {
        let mut span = self
            .recorder
            .open(place, step.id, self.body_part(call, None));
        let opened = self.step(&step.children[0], span.inside).await;
        opened.inspect_err(|fault| span.outcome = outcome(fault))?;
        let fetch = move |(mut span, item): (OpenSpan<'a>, usize)| async move {
            let Some(child) = step.children.get(item) else {
                span.end(Outcome::Ok);
                return Ok(None);
            };
            let fetched = self.step(child, span.inside).await;
            fetched.inspect_err(|fault| span.outcome = outcome(fault))?;
            self.recorder.progressed(span.inside);
            Ok(Some((item, (span, item + 1))))
        };
        Ok(stream::try_unfold((span, after + 1), fetch).boxed())
    }

    async fn body<F: Future<Output = Result<(), Fault>>>(
        &self,
        call: Call,
        step: &Step,
        place: Place,
        target: Option<usize>,
        work: impl FnOnce(Place) -> F,
    ) -> Result<(), Fault> {
        (self.record(step, place, self.body_part(call, target), work)).await?;
        self.library.iter().for_each(|library| library.settle(call));
        Ok(())
    }

    fn body_part(&self, call: Call, target: Option<usize>) -> Part {
        let time_left = Attempt::current().map_or(Duration::MAX, |attempt| attempt.time_left());
        let expires = self.recorder.now().saturating_add(time_left);
        Part::Body {
            call,
            expires,
            target,
        }
    }
}
