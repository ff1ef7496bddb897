//! What a request takes of its client's limiters.

use std::{fmt, io};

use crate::Limiter;
use crate::attempt::permit::{self, LimiterSet};
use crate::http::transport::TransportError;

/// The weight of a request for each limiter that it names, by the limiter's id.
#[derive(Clone, Default)]
pub(super) struct Weights(Vec<(u64, u64)>);

impl Weights {
    pub(super) const NONE: Self = Self(Vec::new());

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn set(&mut self, limiter: &Limiter, weight: u64) {
        self.0.retain(|(id, _)| *id != limiter.id());
        self.0.push((limiter.id(), weight));
    }

    pub(super) fn of(&self, limiter: &Limiter) -> u64 {
        let named = self.0.iter().find(|(id, _)| *id == limiter.id());
        named.map_or(1, |(_, weight)| *weight)
    }

    /// A weight that no limiter takes would leave the request unlimited in silence.
    pub(super) fn check(&self, limiters: &LimiterSet) -> Result<(), TransportError> {
        let is_there = |(id, _): &(u64, u64)| {
            (limiters.owners().iter()).any(|owner| Limiter::id((**owner).borrow()) == *id)
        };
        if self.0.iter().all(is_there) {
            return Ok(());
        }
        let message = "the request has a weight for a limiter that its client does not have; give that limiter to `Resilience::limit`";
        Err(TransportError::new(io::Error::new(
            io::ErrorKind::InvalidInput,
            message,
        )))
    }
}

/// Corrects the [weights](super::RequestOptions::weight) of a request once its real cost is
/// known, from [`ResponseExt::settlement`](crate::http::ResponseExt::settlement).
///
/// It outlives the response, so it can be used after the body has been read. It holds no permit.
#[derive(Clone, Default)]
pub struct Settlement(pub(super) Option<permit::Settlement>);

impl Settlement {
    /// As [`Limiter::settle`], for the attempt that got the response: makes its weight `used`.
    ///
    /// It gives `false`, and changes nothing, if the request had no weights or its client
    /// does not have `limiter`.
    pub fn settle(&self, limiter: &Limiter, used: impl TryInto<u64>) -> bool {
        (self.0.as_ref()).is_some_and(|grants| grants.settle(limiter, used))
    }
}

impl fmt::Debug for Settlement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settlement").finish_non_exhaustive()
    }
}
