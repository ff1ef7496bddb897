//! Without the `tracing` feature no call has spans.

use std::fmt::Display;

use super::{AttemptName, Subject};
use crate::{ErrorKind, EventKind, Policy};

pub(crate) enum Spans {}

pub(crate) enum InSpan {}

impl Spans {
    pub(crate) fn open(_: &Policy, _: Subject) -> Option<Box<Self>> {
        None
    }

    pub(crate) fn enter_call(&self) -> InSpan {
        match *self {}
    }

    pub(crate) fn enter_attempt(&mut self, _: &Policy, _: AttemptName) -> InSpan {
        match *self {}
    }

    pub(crate) fn hear(&self, _: EventKind, _: Option<ErrorKind>, _: Option<&dyn Display>) {}

    pub(crate) fn close_attempts_unless(&mut self, _: impl Fn(u32) -> bool) {}
}
