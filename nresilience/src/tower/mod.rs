//! Layers that run a tower service under a policy.
//!
//! [`HttpLayer`] is for an HTTP client, and knows what a status means and which
//! requests may be sent twice. [`PolicyLayer`] is for any service whose request
//! is `Clone`.
//!
//! Both are always ready. Each attempt clones the inner service, waits until
//! that clone is ready and calls it, so an open breaker rejects at once even
//! over a service that is never ready. An attempt that runs out of time while it
//! waits counts as refused, not as a failure of the dependency.
//!
//! All services made from one layer, or from its clones, share their state.

mod any;
mod http;

use std::any::type_name;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

pub use self::any::{PolicyLayer, PolicyService};
pub use self::http::{HttpLayer, HttpService};
use crate::Failure;
pub use crate::http::client::Body;
pub use crate::http::transport::TransportError;

/// Panics if `S`, which a limit is about to wrap, holds one of these layers. A
/// bound cannot say that, since `S` may wrap them in any other service.
pub(crate) fn refuse_limit_outside_retry<S>() {
    let retries = |service: &str| {
        let path = service.split('<').next().unwrap_or(service);
        type_name::<S>().contains(path)
    };
    let services = [
        type_name::<HttpService<()>>(),
        type_name::<PolicyService<()>>(),
        "nresilience::tonic::channel::ResilientChannel",
    ];
    assert!(
        !services.into_iter().any(retries),
        "this `LimitLayer` is outside the retry, so retries would take no permit; the limiter \
         belongs inside it: give it to `Resilience::limit`, `PolicyLayer::limit` or \
         `GrpcLayer::limit` instead"
    );
}

/// The future of a [`PolicyService`] or an [`HttpService`].
#[must_use = "futures do nothing unless awaited"]
pub struct ResponseFuture<T, E>(Pin<Box<dyn Future<Output = Result<T, Failure<E>>> + Send>>);

impl<T, E> Future for ResponseFuture<T, E> {
    type Output = Result<T, Failure<E>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl<T, E> fmt::Debug for ResponseFuture<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
