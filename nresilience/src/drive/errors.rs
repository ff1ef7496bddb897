//! A call as far as it depends on the type of its error, which many functions share.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::driver::{Cancel, Slots};
use super::fast_path::UntypedCall;
use crate::Failure;
use crate::attempt::{Outcome, Text};
use crate::failure::{Fault, Summary};
use crate::machine::AttemptResult;
use crate::telemetry::Status;
use crate::time::Timer;

/// The futures of a call, as far as they need no value.
pub(super) trait Retrying<E>: Cancel {
    /// Calls `on_retry`.
    fn retrying(self: Pin<&mut Self>, error: Option<&E>, delay: Duration);
}

/// The futures and the values of a call, without their types.
pub(super) trait Values<E> {
    /// Polls the attempt in `slot`, starting it if it is new. Its value becomes the latest.
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<Outcome<(), E>>;
    /// As [`Slots::keep_latest`].
    fn keep_latest(&mut self, keep: bool);
    fn attempts(&mut self) -> Pin<&mut dyn Retrying<E>>;
}

pub(super) struct Errors<E> {
    latest: Option<Own<E>>,
    kept: Option<Own<E>>,
    /// What stands for the text of an error if the result is a response that has failed.
    latest_status: Option<Status>,
    kept_status: Option<Status>,
}

/// An error of the caller's own.
struct Own<E> {
    error: E,
    text: Option<Text<E>>,
}

impl<E> Errors<E> {
    pub(super) const NONE: Self = Self {
        latest: None,
        kept: None,
        latest_status: None,
        kept_status: None,
    };

    /// Ready with the failure of the call, or with none if its result is the value that is
    /// kept. `first` is what the first attempt has just given.
    pub(super) fn drive(
        &mut self,
        call: &mut UntypedCall<'_>,
        values: &mut dyn Values<E>,
        first: Option<Outcome<(), E>>,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Option<Failure<E>>> {
        let first = first.map(|outcome| self.receive(outcome));
        let errors = &mut *self;
        let (summary, error) = ready!(call.drive(first, &mut Both { values, errors }, timer, cx));
        let fault = match (error, self.kept.take()) {
            (Some(error), _) => Fault::Library(error),
            (None, Some(own)) => Fault::Own(own.error),
            (None, None) => {
                if let Some(report) = report {
                    *report = summary;
                }
                return Poll::Ready(None);
            }
        };
        values.keep_latest(true);
        Poll::Ready(Some(Failure::new(fault, summary)))
    }

    fn receive(&mut self, outcome: Outcome<(), E>) -> AttemptResult {
        let (verdict, text) = (outcome.verdict, outcome.text);
        let (own, error) = match outcome.result {
            Ok(()) => (None, None),
            Err(Fault::Own(error)) => (Some(Own { error, text }), None),
            Err(Fault::Library(error)) => (None, Some(error)),
        };
        self.latest = own;
        self.latest_status = outcome.status.filter(|_| !verdict.is_ok());
        AttemptResult { verdict, error }
    }
}

struct Both<'a, E> {
    values: &'a mut dyn Values<E>,
    errors: &'a mut Errors<E>,
}

impl<E> Slots for Both<'_, E> {
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<AttemptResult> {
        let outcome = ready!(self.values.poll(slot, cx));
        self.cancel(slot);
        Poll::Ready(self.errors.receive(outcome))
    }

    fn cancel(&mut self, slot: usize) {
        self.values.attempts().cancel(slot);
    }

    fn keep_latest(&mut self, keep: bool) {
        self.values.keep_latest(keep);
        let latest = self.errors.latest.take();
        let status = self.errors.latest_status.take();
        if keep {
            (self.errors.kept, self.errors.kept_status) = (latest, status);
        }
    }

    fn kept_is_err(&self) -> bool {
        self.errors.kept.is_some()
    }

    fn latest_text(&self) -> Option<&dyn fmt::Display> {
        text(
            self.errors.latest.as_ref(),
            self.errors.latest_status.as_ref(),
        )
    }

    fn kept_text(&self) -> Option<&dyn fmt::Display> {
        text(self.errors.kept.as_ref(), self.errors.kept_status.as_ref())
    }

    fn retrying(&mut self, delay: Duration) {
        let error = self.errors.kept.as_ref().map(|own| &own.error);
        self.values.attempts().retrying(error, delay);
    }
}

fn text<'a, E>(
    own: Option<&'a Own<E>>,
    status: Option<&'a Status>,
) -> Option<&'a dyn fmt::Display> {
    match own {
        Some(own) => own.text.is_some().then_some(own),
        None => Some(status?),
    }
}

impl<E> fmt::Display for Own<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.map_or(Ok(()), |text| text(&self.error, f))
    }
}
