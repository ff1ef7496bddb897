//! Making the caller's deadline and criticality ambient.

use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Request};
use tower_layer::Layer;
use tower_service::Service;

use super::wire;
use crate::http::names;
use crate::{Criticality, Deadline, Scoped};

/// Runs each request under the deadline and the criticality that its caller sent.
///
/// The deadline is the nearer of `X-Deadline-Ms` and `grpc-timeout`, and the
/// criticality is `X-Criticality`, read by [`Criticality::from_wire`]. A value
/// that cannot be read is ignored. Both hold in the inner service's `call` and
/// until its response is ready, but not while a response body streams.
///
/// The layer cuts and sheds nothing. Policies with
/// [`ambient_deadline`](crate::PolicyBuilder::ambient_deadline) obey the deadline,
/// and `admit` can ask for the criticality.
///
/// ```
/// use nresilience::{Deadline, server::AmbientLayer};
/// use std::{convert::Infallible, time::Duration};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let handler = service_fn(|_| async { Ok::<_, Infallible>(Deadline::current()) });
/// let service = AmbientLayer::new().reserve(Duration::from_millis(20)).layer(handler);
///
/// let request = http::Request::get("/").header("x-deadline-ms", 500).body(()).unwrap();
/// let deadline = service.oneshot(request).await.unwrap().unwrap();
/// assert_eq!(deadline.time_left(), Duration::from_millis(480));
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AmbientLayer {
    deadline_header: HeaderName,
    criticality_header: Option<HeaderName>,
    max_deadline: Duration,
    reserve: Duration,
}

impl AmbientLayer {
    /// Reads the default headers, with no maximum and no reserve.
    pub const fn new() -> Self {
        Self {
            deadline_header: names::DEADLINE,
            criticality_header: Some(names::CRITICALITY),
            max_deadline: Duration::MAX,
            reserve: Duration::ZERO,
        }
    }

    /// The most time that a handler gets. A request without a deadline gets this much.
    pub const fn max_deadline(mut self, max: Duration) -> Self {
        self.max_deadline = max;
        self
    }

    /// How much of the caller's time is kept back, so that the answer reaches a
    /// caller that is still waiting. A request with less starts with its deadline passed.
    pub const fn reserve(mut self, reserve: Duration) -> Self {
        self.reserve = reserve;
        self
    }

    /// Reads whole milliseconds from `name` in place of `X-Deadline-Ms`.
    /// `grpc-timeout` is still read.
    pub fn deadline_header(mut self, name: HeaderName) -> Self {
        self.deadline_header = name;
        self
    }

    /// Reads the criticality from `name` in place of `X-Criticality`.
    pub fn criticality_header(mut self, name: HeaderName) -> Self {
        self.criticality_header = Some(name);
        self
    }

    /// Reads no criticality, so that every request is `Critical`.
    pub fn no_criticality(mut self) -> Self {
        self.criticality_header = None;
        self
    }

    /// Where a header is repeated, the strictest value counts.
    fn read(&self, headers: &HeaderMap) -> (Option<Criticality>, Option<Deadline>) {
        let millis = headers
            .get_all(&self.deadline_header)
            .into_iter()
            .filter_map(wire::millis);
        let grpc = headers
            .get_all(wire::GRPC_TIMEOUT)
            .into_iter()
            .filter_map(wire::grpc_timeout);
        let time = millis
            .chain(grpc)
            .map(|sent| sent.saturating_sub(self.reserve))
            .fold(self.max_deadline, Duration::min);
        let criticality = self
            .criticality_header
            .iter()
            .flat_map(|name| headers.get_all(name))
            .filter_map(|value| Criticality::from_wire(value.to_str().ok()?))
            .min();
        (
            criticality,
            (time < Duration::MAX).then(|| Deadline::after(time)),
        )
    }
}

impl Default for AmbientLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for AmbientLayer {
    type Service = AmbientService<S>;

    fn layer(&self, inner: S) -> AmbientService<S> {
        AmbientService {
            settings: self.clone(),
            inner,
        }
    }
}

/// The service of an [`AmbientLayer`].
#[derive(Clone, Debug)]
pub struct AmbientService<S> {
    settings: AmbientLayer,
    inner: S,
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for AmbientService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Scoped<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (criticality, deadline) = self.settings.read(request.headers());
        Scoped::around(criticality, deadline, || self.inner.call(request))
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for AmbientService<S> {
    const NAME: &'static str = S::NAME;
}
