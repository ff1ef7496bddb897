//! Refusing the requests that a limiter has no permit for.

use std::borrow::Borrow;
use std::fmt;
use std::pin::Pin;
use std::slice;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;

use super::LimitBody;
use super::body::is_known_to_be_small;
use crate::attempt::permit::{Permits, acquire_by};
use crate::timestamp::Timestamp;
use crate::{Deadline, Error, Limiter, Verdict, Weighted, time};

/// The pushback of a limiter that cannot tell when it will have room: the least that
/// `Retry-After` can say. Without one, a client would take the refusal for an outage.
const PUSHBACK: Duration = Duration::from_secs(1);

/// Takes a permit of a [`Limiter`] for each request, and answers 503 when there is none.
///
/// A refusal always has a pushback: the time until the next permit, or a second where
/// the limiter cannot know it.
///
/// One limit covers every route and connection, however often the layer is applied
/// or cloned. The permit is held until the body of the response ends or is dropped, unless
/// that is known to have 64 KiB or less.
///
/// Inside an [`AmbientLayer`](super::AmbientLayer), a request waits in the
/// limiter's [`queue`](Limiter::queue) no longer than its deadline. With the
/// `tonic` feature, a gRPC request is refused with `ResourceExhausted`.
///
/// It is for servers. Laid over a layer of [`tower`](crate::tower) it panics, as
/// retries would bypass it: give the limiter to that layer's `limit`.
///
/// ```
/// use axum::{Router, body::Body, http::Request, routing::get};
/// use nresilience::{Limiter, server::LimitLayer};
/// use tower::ServiceExt;
///
/// static EXPORTS: Limiter = Limiter::per_second(1);
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let app = Router::new().route("/", get("done")).layer(LimitLayer::new(&EXPORTS));
/// let export = || app.clone().oneshot(Request::new(Body::empty()));
/// assert_eq!(export().await.unwrap().status(), 200);
/// assert_eq!(export().await.unwrap().status(), 503);
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct LimitLayer(Arc<dyn Borrow<Limiter> + Send + Sync>);

impl LimitLayer {
    /// Limits requests by `limiter`: a `&'static Limiter`, an `Arc<Limiter>` or a `Limiter`.
    pub fn new(limiter: impl Borrow<Limiter> + Send + Sync + 'static) -> Self {
        Self(Arc::new(limiter))
    }

    fn limiter(&self) -> &Limiter {
        (*self.0).borrow()
    }
}

impl fmt::Debug for LimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LimitLayer").field(self.limiter()).finish()
    }
}

impl<S> Layer<S> for LimitLayer {
    type Service = LimitService<S>;

    fn layer(&self, inner: S) -> LimitService<S> {
        crate::tower::refuse_limit_outside_retry::<S>();
        LimitService {
            layer: self.clone(),
            inner,
        }
    }
}

/// The service of a [`LimitLayer`].
#[derive(Clone, Debug)]
pub struct LimitService<S> {
    layer: LimitLayer,
    inner: S,
}

impl<S, In, Out> Service<Request<In>> for LimitService<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Send + 'static,
{
    type Response = Response<LimitBody<Out>>;
    type Error = S::Error;
    type Future = LimitFuture<S, In, Out>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // `call` may itself do work, so it waits for the permit. The instance that
        // was made ready goes with the request.
        let unready = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, unready);
        let layer = self.layer.clone();
        LimitFuture(Box::pin(async move {
            let permit = match permit(layer.limiter()).await {
                Ok(permit) => permit,
                Err(error) => return Ok(refusal(&request, error).map(LimitBody::refused)),
            };
            let response = inner.call(request).await?;
            let verdict = match succeeded(&response) {
                true => Verdict::OK,
                false => Verdict::PERMANENT,
            };
            let permit = permit.keep(verdict, slice::from_ref(&layer.0));
            let permit = permit.filter(|_| !is_known_to_be_small::<S, In>(&response));
            Ok(response.map(|body| LimitBody::served(body, permit)))
        }))
    }
}

type Answer<B, E> = Result<Response<LimitBody<B>>, E>;

/// The future of a [`LimitService`] around `S`, from a body `In` to a body `Out`.
#[must_use = "futures do nothing unless awaited"]
pub struct LimitFuture<S: Service<Request<In>>, In, Out>(
    Pin<Box<dyn Future<Output = Answer<Out, S::Error>> + Send>>,
);

impl<S: Service<Request<In>>, In, Out> Future for LimitFuture<S, In, Out> {
    type Output = Answer<Out, S::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl<S: Service<Request<In>>, In, Out> fmt::Debug for LimitFuture<S, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitFuture").finish_non_exhaustive()
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for LimitService<S> {
    const NAME: &'static str = S::NAME;
}

async fn permit(limiter: &Limiter) -> Result<Permits<[Weighted<'_>; 1]>, Error> {
    let end = Deadline::current().map_or(Timestamp::NEVER, |deadline| {
        time::now().plus(deadline.time_left())
    });
    let permit = acquire_by(limiter.into(), end).await;
    permit.map_err(|error| error.or_retry_after(PUSHBACK))
}

/// Whether the time that `response` took tells an adaptive limiter how loaded the server is.
fn succeeded<B>(response: &Response<B>) -> bool {
    let grpc_status = response.headers().get(super::wire::GRPC_STATUS);
    response.status().is_success() && grpc_status.is_none_or(|code| code == "0")
}

/// A gRPC client would read a 503 as `Unavailable`, and never see its pushback.
#[cfg(feature = "tonic")]
fn refusal<B>(request: &Request<B>, error: Error) -> Response<Bytes> {
    match super::advice::is_grpc(request.headers()) {
        true => tonic::Status::from(error).into_http(),
        false => error.into(),
    }
}

#[cfg(not(feature = "tonic"))]
fn refusal<B>(_: &Request<B>, error: Error) -> Response<Bytes> {
    error.into()
}
