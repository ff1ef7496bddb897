//! One request to a channel as a call of the executor.

use std::borrow::Borrow;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, future};

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use tonic::Status;
use tonic::body::Body;
use tower_service::Service;

use super::body::Message;
use super::layer::Kind;
use super::methods::{Marks, Method};
use super::timing::Timing;
use super::{answer, spans, write};
use crate::attempt::permit::LimiterSet;
use crate::attempt::{Outcome, step};
use crate::drive::Execution;
use crate::http::transport::BoxError;
use crate::machine::BodyKind;
use crate::policy::{Overrides, Plan, keyed};
use crate::repeatable::Repeatable;
use crate::{Policy, Verdict};

/// A channel under a [`GrpcLayer`](super::GrpcLayer). Its clones share their state.
///
/// It is always ready. Each attempt waits for a clone of the channel inside.
#[derive(Clone)]
pub struct ResilientChannel<S> {
    inner: S,
    settings: Arc<Settings>,
}

pub(super) struct Settings {
    pub(super) policy: Arc<dyn Borrow<Policy> + Send + Sync>,
    pub(super) limiters: LimiterSet,
    pub(super) repeatable: Marks<()>,
    pub(super) kinds: Marks<Kind>,
}

impl<S> ResilientChannel<S> {
    pub(super) fn new(inner: S, settings: Settings) -> Self {
        let settings = Arc::new(settings);
        Self { inner, settings }
    }

    /// The policy of its calls, whose keys are the names of services.
    pub fn policy(&self) -> &Policy {
        (*self.settings.policy).borrow()
    }
}

impl<S: fmt::Debug> fmt::Debug for ResilientChannel<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResilientChannel")
            .field("inner", &self.inner)
            .field("policy", &self.policy().name())
            .finish_non_exhaustive()
    }
}

impl<S, Out> Service<Request<Body>> for ResilientChannel<S>
where
    S: Service<Request<Body>, Response = Response<Out>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Out: http_body::Body<Data = Bytes> + Send + 'static,
    Out::Error: Into<BoxError>,
{
    type Response = Response<Body>;
    /// Of all errors, only a `Status` reaches a generated client's caller with its source as it is.
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Status>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (inner, settings) = (Inner(self.inner.clone()), self.settings.clone());
        Box::pin(async move { settings.call(inner, request).await })
    }
}

/// The way to the server, in tonic's own types.
trait Transport: Clone + Send {
    fn ready(&mut self) -> impl Future<Output = Result<(), Status>> + Send;

    fn send(
        &mut self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, Status>> + Send;
}

#[derive(Clone)]
struct Inner<S>(S);

impl<S, Out> Transport for Inner<S>
where
    S: Service<Request<Body>, Response = Response<Out>> + Clone + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Out: http_body::Body<Data = Bytes> + Send + 'static,
    Out::Error: Into<BoxError>,
{
    fn ready(&mut self) -> impl Future<Output = Result<(), Status>> + Send {
        future::poll_fn(|cx| self.0.poll_ready(cx).map_err(status))
    }

    fn send(
        &mut self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, Status>> + Send {
        let sending = self.0.call(request);
        async { Ok(sending.await.map_err(status)?.map(Body::new)) }
    }
}

/// What a generated client would make of `error`.
fn status(error: impl Into<BoxError>) -> Status {
    Status::from_error(error.into())
}

impl Settings {
    async fn call(
        &self,
        mut transport: impl Transport,
        request: Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let method = Method::of(head.uri.path());
        let kind = self.kinds.get(method);
        let is_repeatable = self.repeatable.get(method).is_some();
        let message = match kind {
            Some(Kind::Streaming) => Err(body),
            _ => Message::take(body, &head.extensions).await,
        };
        let message = match message {
            Ok(message) => message,
            Err(stream) => {
                transport.ready().await?;
                // A channel takes a request when it is called, which must wait for the claim.
                let sending =
                    async move { transport.send(Request::from_parts(head, stream)).await };
                return match is_repeatable || kind == Some(Kind::Streaming) {
                    true => sending.await,
                    false => write::once(sending).await,
                };
            }
        };

        // The call is exactly one request, so it can always trust proof that it was not carried out.
        let (repeatable, body) = match is_repeatable {
            true => (Repeatable::Always, BodyKind::Request),
            false => (Repeatable::IfUnsent, BodyKind::Write),
        };
        let policy: &Policy = (*self.policy).borrow();
        let mut plan = Plan::new(policy).overrides(Overrides::only_repeatable(repeatable));
        plan.set_key(keyed::hash(method.service), &|| Some(method.service.into()));

        let is_unary = kind == Some(Kind::Unary);
        let exchange = &Exchange {
            timing: Timing::start(plan.bounds(), &head.headers, message.len(), is_unary),
            limiters: &self.limiters,
            head: &head,
            message,
            is_unary,
            has_spans: plan.has_spans(),
        };
        let attempt = move || exchange.attempt(transport.clone());
        let mut call = pin!(Execution::new(plan, body, false, attempt));
        (call.as_mut()).begin_within(exchange.timing.bounds, &|| spans::subject(method));
        (call.await).map_err(|failure| failure.flatten_with(|it| exchange.timing.explain(it)))
    }
}

/// What the attempts of one request share.
struct Exchange<'a> {
    limiters: &'a LimiterSet,
    head: &'a Parts,
    message: Message,
    timing: Timing,
    is_unary: bool,
    has_spans: bool,
}

impl Exchange<'_> {
    async fn attempt(&self, mut transport: impl Transport) -> Outcome<Response<Body>, Status> {
        let mut ready = None;
        step::steps! {
            queue(permits) {
                let permits = self.limiters.acquire().await;
                // A preset would refuse a call in this step that tonic alone would have let wait.
                if permits.is_ok() && !self.timing.is_open_ended() {
                    ready = Some(transport.ready().await);
                }
                permits
            }
            body {
                let sending = self.timing.within_timeout(self.send(transport, ready));
                let outcome = step::holding(&mut permits, sending).await;
                if self.has_spans {
                    spans::note_outcome(&outcome);
                }
                outcome
            }
        }
    }

    async fn send(
        &self,
        mut transport: impl Transport,
        ready: Option<Result<(), Status>>,
    ) -> Outcome<Response<Body>, Status> {
        self.timing.lift_preset();
        let ready = match ready {
            Some(ready) => ready,
            None => transport.ready().await,
        };
        if let Err(status) = ready {
            return Outcome::unsent(status);
        }
        let mut request = Request::from_parts(self.head.clone(), self.message.body());
        self.timing.tell_server(request.headers_mut());
        match transport.send(request).await {
            Ok(response) => answer::read(response, self.is_unary).await,
            Err(status) => {
                let mut outcome = Outcome::classified(Err(status), |_| Verdict::OK);
                // As for any HTTP service: a layer inside, such as a timeout, gave up on the answer.
                if outcome.verdict.is_unclassified() {
                    outcome.verdict = Verdict::TRANSIENT;
                }
                outcome
            }
        }
    }
}
