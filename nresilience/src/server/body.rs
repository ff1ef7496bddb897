//! The body of a response that may be a refusal.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{Empty, Full};
use pin_project_lite::pin_project;
use tower_service::Service;

use crate::attempt::permit::KeptPermits;
use crate::http::client::SMALL_BODY;
use crate::sync::lock;

pin_project! {
    /// The body of a [`Limit`](super::Limit) response: the inner service's, or
    /// the text of a refusal. A long one holds its request's permit until it ends.
    pub struct LimitBody<B> {
        #[pin]
        inner: Option<B>,
        unsent: Bytes,
        permit: Mutex<Option<KeptPermits>>,
    }
}

impl<B> LimitBody<B> {
    pub(super) fn served(inner: B, permit: Option<KeptPermits>) -> Self {
        Self {
            inner: Some(inner),
            unsent: Bytes::new(),
            permit: Mutex::new(permit),
        }
    }

    pub(super) fn refused(text: Bytes) -> Self {
        Self {
            inner: None,
            unsent: text,
            permit: Mutex::new(None),
        }
    }
}

impl<B: fmt::Debug> fmt::Debug for LimitBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitBody")
            .field("inner", &self.inner)
            .field("unsent", &self.unsent)
            .finish_non_exhaustive()
    }
}

/// An empty body, which tonic's layers ask for.
impl<B> Default for LimitBody<B> {
    fn default() -> Self {
        Self::refused(Bytes::new())
    }
}

impl<B: Body<Data = Bytes>> Body for LimitBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        match this.inner.as_pin_mut() {
            Some(mut inner) => {
                let frame = ready!(inner.as_mut().poll_frame(cx));
                let has_more = matches!(&frame, Some(Ok(frame)) if frame.is_data());
                if !has_more || inner.is_end_stream() {
                    *lock(this.permit) = None;
                }
                Poll::Ready(frame)
            }
            None if this.unsent.is_empty() => Poll::Ready(None),
            None => Poll::Ready(Some(Ok(Frame::data(std::mem::take(this.unsent))))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.inner
            .as_ref()
            .map_or(self.unsent.is_empty(), B::is_end_stream)
    }

    /// A router or a server asks this first, which shows a small body of any other type.
    fn size_hint(&self) -> SizeHint {
        match &self.inner {
            Some(inner) => {
                if is_small(inner) {
                    *lock(&self.permit) = None;
                }
                inner.size_hint()
            }
            None => SizeHint::with_exact(self.unsent.len() as u64),
        }
    }
}

/// Such a body is as good as sent, and whoever keeps it unread should not keep its permit.
fn is_small(body: &impl Body) -> bool {
    body.is_end_stream() || (body.size_hint().upper()).is_some_and(|most| most <= SMALL_BODY as u64)
}

/// A service may answer with any type, a [`Body`] or not, so only the usual ones can be asked.
pub(super) fn is_known_to_be_small<S, In>(response: &S::Response) -> bool
where
    S: Service<Request<In>> + 'static,
    In: 'static,
{
    fn has_small<B: Body + 'static>(response: &dyn Any) -> bool {
        (response.downcast_ref::<Response<B>>()).is_some_and(|response| is_small(response.body()))
    }
    let tests: &[fn(&dyn Any) -> bool] = &[
        |response| response.is::<Response<()>>(),
        has_small::<String>,
        has_small::<Empty<Bytes>>,
        has_small::<Full<Bytes>>,
        #[cfg(feature = "axum")]
        has_small::<axum_core::body::Body>,
        #[cfg(feature = "tonic")]
        has_small::<tonic::body::Body>,
    ];
    tests.iter().any(|test| test(response))
}
