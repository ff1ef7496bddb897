//! Making the caller's deadline and criticality ambient.

use std::marker::PhantomData;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Request};
use tower_layer::Layer;
use tower_service::Service;

use super::{AdviceService, RetryAdvice, wire};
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
pub struct AmbientLayer<Advice = ()> {
    deadline_header: HeaderName,
    criticality_header: Option<HeaderName>,
    max_deadline: Duration,
    reserve: Duration,
    advice: PhantomData<Advice>,
}

impl AmbientLayer {
    /// Reads the default headers, with no maximum and no reserve.
    pub const fn new() -> Self {
        Self {
            deadline_header: names::DEADLINE,
            criticality_header: Some(names::CRITICALITY),
            max_deadline: Duration::MAX,
            reserve: Duration::ZERO,
            advice: PhantomData,
        }
    }

    /// Tells the caller not to retry a failure, if a call inside the handler has used up its
    /// retries or has done work that must not be repeated. So retries add up across services
    /// as they do within one.
    ///
    /// A 5xx, or any other status that is worth a retry, gets `x-should-retry: false`. A gRPC
    /// failure gets `grpc-retry-pushback-ms: -1`, in place of any other pushback. If spent retries
    /// are the only reason, either also gets `x-retries-spent: true`, which lets a caller of this
    /// library fail over or wait out the outage. A handler that sets `x-should-retry` itself has
    /// the last word. The body of each response becomes an [`AdviceBody`](super::AdviceBody).
    ///
    /// ```
    /// use axum::{Router, body::Body, http::Request, routing::get};
    /// use nresilience::server::{AmbientLayer, HandlerError};
    /// use nresilience::resilient;
    /// use std::io;
    /// use tower::ServiceExt;
    ///
    /// #[resilient]
    /// async fn stock() -> io::Result<String> {
    ///     Err(io::ErrorKind::ConnectionReset.into())
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let handler = || async { stock().await.map_err(HandlerError::from) };
    /// let app = Router::new().route("/", get(handler));
    /// let app = app.layer(AmbientLayer::new().send_retry_advice());
    ///
    /// let response = app.oneshot(Request::new(Body::empty())).await.unwrap();
    /// assert_eq!(response.headers()["x-should-retry"], "false");
    /// # }
    /// ```
    pub fn send_retry_advice(self) -> AmbientLayer<RetryAdvice> {
        self.with_advice()
    }
}

impl<Advice> AmbientLayer<Advice> {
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

    fn with_advice<Other>(&self) -> AmbientLayer<Other> {
        AmbientLayer {
            deadline_header: self.deadline_header.clone(),
            criticality_header: self.criticality_header.clone(),
            max_deadline: self.max_deadline,
            reserve: self.reserve,
            advice: PhantomData,
        }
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

impl<S> Layer<S> for AmbientLayer<RetryAdvice> {
    type Service = AmbientService<AdviceService<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.with_advice::<()>().layer(AdviceService(inner))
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
