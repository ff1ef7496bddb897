//! Telling the caller not to retry.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::wire;
use crate::attempt::handler::{Handler, Handling};
use crate::http::status;
use crate::{Safeguard, VerdictKind};

/// Marks the type of an [`AmbientLayer`](super::AmbientLayer) that
/// [sends retry advice](super::AmbientLayer::send_retry_advice).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RetryAdvice;

/// The service that [`send_retry_advice`](super::AmbientLayer::send_retry_advice) adds.
#[derive(Clone, Debug)]
pub struct AdviceService<S>(pub(super) S);

impl<S, In, Out> Service<Request<In>> for AdviceService<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Response = Response<AdviceBody<Out>>;
    type Error = S::Error;
    type Future = AdviceFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let handler = Handler::new();
        let future = handler.run(|| self.0.call(request));
        let handling = handler.around(future);
        AdviceFuture { handling }
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for AdviceService<S> {
    const NAME: &'static str = S::NAME;
}

pin_project! {
    /// The future of an [`AdviceService`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub struct AdviceFuture<F> {
        #[pin]
        handling: Handling<F>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for AdviceFuture<F> {
    type Output = Result<Response<AdviceBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (response, handler) = ready!(self.project().handling.poll(cx));
        let (mut head, inner) = response?.into_parts();
        let mut awaits_status = None;
        if head.headers.contains_key(wire::GRPC_STATUS) {
            advise_grpc(&mut head.headers, &handler);
        } else if head.status == StatusCode::OK && is_grpc(&head.headers) {
            awaits_status = Some(handler);
        } else {
            advise_http(head.status, &mut head.headers, &handler);
        }
        let body = AdviceBody {
            inner,
            awaits_status,
        };
        Poll::Ready(Ok(Response::from_parts(head, body)))
    }
}

pin_project! {
    /// The body of an [`AdviceService`]'s response: the inner service's, with the advice in
    /// its trailers if it is a gRPC stream that fails.
    #[derive(Debug, Default)]
    pub struct AdviceBody<B> {
        #[pin]
        inner: B,
        awaits_status: Option<Handler>,
    }
}

impl<B: Body> Body for AdviceBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(handler) = this.awaits_status else {
            return this.inner.poll_frame(cx);
        };
        let mut polled = handler.run_stream(
            || this.inner.poll_frame(cx),
            |polled| matches!(polled, Poll::Ready(Some(Ok(frame))) if frame.is_data()),
        );
        if let Poll::Ready(Some(Ok(frame))) = &mut polled
            && let Some(trailers) = frame.trailers_mut()
        {
            advise_grpc(trailers, handler);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

/// A `Retry-After` stays, since it still says when a new request may do better.
fn advise_http(status: StatusCode, headers: &mut HeaderMap, handler: &Handler) {
    let kind = status::of_response(status, headers).kind();
    let invites_retry = matches!(kind, VerdictKind::Transient | VerdictKind::Throttled);
    if !invites_retry && !status.is_server_error() {
        return;
    }
    let (is_marked, safeguard) = (status::advice(headers).is_some(), handler.safeguard());
    if !is_marked && safeguard.is_some() {
        headers.insert(status::SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    give_reason(headers, is_marked, safeguard);
}

/// A pushback is replaced. It is no choice of the handler's, whose `?` passes on that of a
/// library error or of another server.
fn advise_grpc(headers: &mut HeaderMap, handler: &Handler) {
    let code = (headers.get(wire::GRPC_STATUS)).and_then(|code| wire::number(code.as_bytes()));
    if !code.is_some_and(wire::is_grpc_failure) {
        return;
    }
    let (own, safeguard) = (status::advice(headers), handler.safeguard());
    let is_negative = headers.get(wire::GRPC_PUSHBACK).map(wire::millis) == Some(None);
    if own.map_or(safeguard.is_some(), |retry| !retry) {
        headers.insert(wire::GRPC_PUSHBACK, HeaderValue::from_static("-1"));
    } else if own.is_some() && is_negative {
        headers.remove(wire::GRPC_PUSHBACK);
    }
    give_reason(headers, own.is_some() || is_negative, safeguard);
}

/// Says so if spent retries are the only reason for the mark. One that the response had already
/// may have any other, and a reason that is passed on from another server must not hide a write.
fn give_reason(headers: &mut HeaderMap, was_marked: bool, safeguard: Option<Safeguard>) {
    match safeguard {
        Some(Safeguard::NestedRetries) if !was_marked => {
            headers.insert(status::RETRIES_SPENT, HeaderValue::from_static("true"));
        }
        Some(Safeguard::NestedWork) => _ = headers.remove(status::RETRIES_SPENT),
        _ => {}
    }
}
