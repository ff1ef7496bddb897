//! The life of a call's spans.

use std::fmt::Display;
use std::thread;

use tracing::Span;
use tracing::span::EnteredSpan;

use super::wire::{Notes, Noting};
use super::{AttemptName, Subject, fields};
use crate::telemetry::shielded;
use crate::{ErrorKind, EventKind, Policy};

/// Dropping it closes them, the attempts first.
pub(crate) struct Spans {
    attempts: Vec<AttemptSpan>,
    call: Span,
    subject: Subject,
}

struct AttemptSpan {
    name: AttemptName,
    span: Span,
    notes: Notes,
}

impl Spans {
    /// Opens the call's span inside the current one. `None` if no subscriber wants it.
    pub(crate) fn open(policy: &Policy, subject: Subject) -> Option<Box<Self>> {
        let call = fields::call(policy, &subject);
        (!call.is_disabled()).then(|| {
            Box::new(Self {
                attempts: Vec::new(),
                call,
                subject,
            })
        })
    }

    pub(crate) fn enter_call(&self) -> InSpan {
        InSpan::new(&self.call)
    }

    /// Opens the span if the attempt is new. The call's span must have been entered.
    pub(crate) fn enter_attempt(&mut self, policy: &Policy, name: AttemptName) -> impl Sized + '_ {
        let known = self.attempts.iter().position(|it| it.name.id == name.id);
        let place = known.unwrap_or_else(|| {
            let span = fields::attempt(policy, &self.subject, name);
            let notes = Notes::default();
            self.attempts.push(AttemptSpan { name, span, notes });
            self.attempts.len() - 1
        });
        let attempt = &mut self.attempts[place];
        (InSpan::new(&attempt.span), Noting::new(&mut attempt.notes))
    }

    /// Records how an attempt or the call has ended. `library` is the kind of an `error` of ours.
    pub(crate) fn hear(
        &self,
        event: EventKind,
        library: Option<ErrorKind>,
        error: Option<&dyn Display>,
    ) {
        let numbered = |number| (self.attempts.iter()).find(|it| it.name.number == number);
        // It runs the `Display` of the caller's error.
        shielded(|| match event {
            EventKind::Attempt {
                attempt, verdict, ..
            } => {
                if let Some(AttemptSpan { span, notes, .. }) = numbered(attempt) {
                    fields::attempt_ended(span, *notes, verdict, library, error);
                }
            }
            EventKind::HedgeDiscarded { attempt } => {
                if let Some(AttemptSpan { span, notes, .. }) = numbered(attempt) {
                    fields::attempt_outcome(span, *notes, "discarded");
                }
            }
            EventKind::Finished {
                reason,
                safeguard,
                attempt_count,
                ..
            } => fields::call_finished(&self.call, reason, safeguard, attempt_count, error),
            EventKind::Dropped { attempt_count, .. } => {
                for AttemptSpan { span, notes, .. } in &self.attempts {
                    fields::attempt_outcome(span, *notes, "dropped");
                }
                fields::call_outcome(&self.call, "dropped", attempt_count);
            }
            _ => {}
        });
    }

    /// `is_running` takes the id of an attempt.
    pub(crate) fn close_attempts_unless(&mut self, is_running: impl Fn(u32) -> bool) {
        self.attempts.retain(|attempt| is_running(attempt.name.id));
    }
}

/// A span is the current one until this is dropped. A panic that drops it fails the span.
pub(crate) struct InSpan {
    span: EnteredSpan,
    was_panicking: bool,
}

impl InSpan {
    fn new(span: &Span) -> Self {
        Self {
            span: span.clone().entered(),
            was_panicking: thread::panicking(),
        }
    }
}

impl Drop for InSpan {
    fn drop(&mut self) {
        if thread::panicking() && !self.was_panicking {
            fields::failed(&self.span, "panic", None);
        }
    }
}
