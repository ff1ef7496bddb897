//! What stands for a sandbox without the `testing` feature.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::{Error, Event};

#[derive(Clone)]
pub(crate) struct SandboxRef;

impl SandboxRef {
    #[inline]
    pub(crate) fn current() -> Self {
        Self
    }

    pub(crate) fn skips_delays(&self) -> bool {
        false
    }

    #[inline]
    pub(crate) fn allows_one_attempt(&self) -> bool {
        false
    }

    pub(crate) fn random(&self) -> Option<f64> {
        None
    }

    #[inline]
    pub(crate) fn is_listening(&self) -> bool {
        false
    }

    pub(crate) fn tell(&self, _: &Event<'_>) {}

    #[inline]
    pub(crate) fn faults_of<'a>(&self, _: impl FnOnce() -> &'a str) -> FaultRule {
        FaultRule
    }
}

pub(crate) fn simulated_task() -> Option<u64> {
    None
}

pub(crate) struct PerSandbox<T>(PhantomData<fn() -> T>);

impl<T> PerSandbox<T> {
    pub(crate) const fn new() -> Self {
        Self(PhantomData)
    }

    #[inline]
    pub(crate) fn get(&self, _: &SandboxRef, _: impl Fn() -> T) -> Option<&T> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct FaultRule;

impl FaultRule {
    pub(crate) const NONE: Self = Self;

    #[inline]
    pub(crate) fn draw(self) -> Injection {
        Injection
    }
}

/// No fault.
pub struct Injection;

impl Future for Injection {
    type Output = Result<(), Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(Ok(()))
    }
}
