//! The settings of a channel.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use tower_layer::Layer;

use super::channel::{ResilientChannel, Settings};
use super::methods::{InvalidMethod, Marks};
use crate::attempt::permit::LimiterSet;
use crate::{Limiter, Policy};

/// Makes each unary call on a tonic `Channel`, and the opening of each server stream, a call
/// under a policy, with a breaker and a retry budget for each service.
///
/// A method is retried only with proof that it was not carried out, unless it is marked
/// [`repeatable`](Self::repeatable). A call that streams its request is never retried here.
///
/// A unary call looks like a server stream, which may be silent for hours. So a preset's time
/// bounds cut only the methods that are marked [`unary`](Self::unary). A bound that you write,
/// and a request's own timeout, hold for any method until its answer begins.
///
/// ```
/// use nresilience::tonic::GrpcLayer;
///
/// let layer = GrpcLayer::new()
///     .repeatable(["shop.Stock/Count", "grpc.health.v1.Health"])
///     .unary(["shop.Stock"])
///     .streaming(["shop.Stock/Watch"]);
/// ```
///
/// A name is a method's or a service's, as in the `.proto` file and with its package, or `"*"`
/// for all. The most exact name counts.
#[derive(Clone)]
#[must_use]
pub struct GrpcLayer {
    policy: Option<Arc<dyn Borrow<Policy> + Send + Sync>>,
    limiters: LimiterSet,
    repeatable: Marks<()>,
    kinds: Marks<Kind>,
}

/// What a method is known to be.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Kind {
    Unary,
    Streaming,
}

impl GrpcLayer {
    /// The `"http"` preset, with state of its own for each channel that it wraps.
    pub fn new() -> Self {
        Self {
            policy: None,
            limiters: LimiterSet::default(),
            repeatable: Marks::new(),
            kinds: Marks::new(),
        }
    }

    /// Uses `policy` in place of the preset: a `&'static Policy`, a `Policy` or an `Arc<Policy>`.
    ///
    /// Its key is the name of the service. A channel does not show its address, so channels
    /// that have one policy share the state of a service.
    pub fn policy(mut self, policy: impl Borrow<Policy> + Send + Sync + 'static) -> Self {
        self.policy = Some(Arc::new(policy));
        self
    }

    /// Makes each attempt hold a permit of `limiter`, which an open stream gives back: a
    /// `&'static Limiter`, a `Limiter` or an `Arc<Limiter>`. Call it again to add another.
    /// A limiter that is [`per_key`](Limiter::per_key) is one for each service.
    pub fn limit(mut self, limiter: impl Borrow<Limiter> + Send + Sync + 'static) -> Self {
        self.limiters.add(limiter);
        self
    }

    /// Says that these methods may run twice, so that any transient failure is retried, and
    /// a policy that hedges may hedge them.
    ///
    /// # Panics
    ///
    /// If a name is malformed. See [`try_repeatable`](Self::try_repeatable).
    #[track_caller]
    pub fn repeatable(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        or_panic(self.try_repeatable(names))
    }

    /// Says that these methods give one message. A preset's time bounds then hold for them,
    /// an attempt lasts until the final status, and the server is told the time left.
    /// A server stream that has this mark is held back until it gives a second message or ends.
    ///
    /// # Panics
    ///
    /// If a name is malformed. See [`try_unary`](Self::try_unary).
    #[track_caller]
    pub fn unary(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        or_panic(self.try_unary(names))
    }

    /// Says that these methods stream, in either direction. They pass through untouched,
    /// so an enclosing call may repeat them.
    ///
    /// # Panics
    ///
    /// If a name is malformed. See [`try_streaming`](Self::try_streaming).
    #[track_caller]
    pub fn streaming(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        or_panic(self.try_streaming(names))
    }

    /// [`repeatable`](Self::repeatable), for names known only at run time.
    ///
    /// # Errors
    ///
    /// If a name is malformed.
    pub fn try_repeatable(
        mut self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, InvalidMethod> {
        self.repeatable.add(names, ()).map(|()| self)
    }

    /// [`unary`](Self::unary), for names known only at run time.
    ///
    /// # Errors
    ///
    /// If a name is malformed.
    pub fn try_unary(
        mut self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, InvalidMethod> {
        self.kinds.add(names, Kind::Unary).map(|()| self)
    }

    /// [`streaming`](Self::streaming), for names known only at run time.
    ///
    /// # Errors
    ///
    /// If a name is malformed.
    pub fn try_streaming(
        mut self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, InvalidMethod> {
        self.kinds.add(names, Kind::Streaming).map(|()| self)
    }

    /// `channel` under this layer, for a generated client's `new`. It is
    /// [`Layer::layer`], with no trait to import.
    pub fn wrap<S>(&self, channel: S) -> ResilientChannel<S> {
        let preset = || Arc::new(Policy::http().build()) as _;
        let settings = Settings {
            policy: self.policy.clone().unwrap_or_else(preset),
            limiters: self.limiters.clone(),
            repeatable: self.repeatable.clone(),
            kinds: self.kinds.clone(),
        };
        ResilientChannel::new(channel, settings)
    }
}

#[track_caller]
fn or_panic(layer: Result<GrpcLayer, InvalidMethod>) -> GrpcLayer {
    match layer {
        Ok(layer) => layer,
        Err(invalid) => panic!("{invalid}"),
    }
}

/// [`GrpcLayer::new`].
impl Default for GrpcLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for GrpcLayer {
    type Service = ResilientChannel<S>;

    fn layer(&self, inner: S) -> ResilientChannel<S> {
        self.wrap(inner)
    }
}

impl fmt::Debug for GrpcLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policy: Option<&Policy> = self.policy.as_deref().map(Borrow::borrow);
        f.debug_struct("GrpcLayer")
            .field("policy", &policy.map(Policy::name))
            .finish_non_exhaustive()
    }
}
