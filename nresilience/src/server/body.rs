//! The body of a response that may be a refusal.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use crate::attempt::permit::KeptPermits;

pin_project! {
    /// The body of a [`Limit`](super::Limit) response: the inner service's, or
    /// the text of a refusal. A long one holds its request's permit until it ends.
    pub struct LimitBody<B> {
        #[pin]
        inner: Option<B>,
        unsent: Bytes,
        permit: Option<KeptPermits>,
    }
}

impl<B> LimitBody<B> {
    pub(super) fn served(inner: B, permit: Option<KeptPermits>) -> Self {
        Self {
            inner: Some(inner),
            unsent: Bytes::new(),
            permit,
        }
    }

    pub(super) fn refused(text: Bytes) -> Self {
        Self {
            inner: None,
            unsent: text,
            permit: None,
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
                this.permit.take_if(|_| !has_more || inner.is_end_stream());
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

    fn size_hint(&self) -> SizeHint {
        match &self.inner {
            Some(inner) => inner.size_hint(),
            None => SizeHint::with_exact(self.unsent.len() as u64),
        }
    }
}
