//! A body of which some may be in memory, and whose rest may not stall.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, future, io, mem};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};

use super::Content;
use super::boxed::{BoxBody, Either};
use super::upload::{LARGEST_CHUNK, Upload};
use crate::http::transport::{BoxError, TransportError};
use crate::time::{self, Sleep};

/// The body of a request or a response that has passed through an
/// [`HttpService`](crate::tower::HttpService). It yields what `B` would have.
///
/// As the body of a response, it fails once the server has been silent for longer than
/// the policy's [`idle_timeout`](crate::PolicyBuilder::idle_timeout) allows.
pub struct Body<B> {
    /// What has been read from `rest` ahead of the caller, in this order.
    data: Bytes,
    trailers: Option<Box<HeaderMap>>,
    error: Option<TransportError>,
    rest: Option<Either<B>>,
    watch: Watch,
    upload: Option<Box<Upload>>,
}

#[derive(Default)]
struct Watch {
    idle_timeout: Option<Duration>,
    /// Set while the body is being waited for.
    timer: Option<Box<Sleep>>,
}

impl<B> Body<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    pub(crate) fn new(body: B) -> Self {
        Self::of(Either::Own(body))
    }

    /// One that yields what `body` does, in place of a `B`.
    pub(crate) fn boxed(body: BoxBody) -> Self {
        Self::of(Either::Boxed(Box::new(body)))
    }

    fn of(body: Either<B>) -> Self {
        Self {
            data: Bytes::new(),
            trailers: None,
            error: None,
            rest: Some(body),
            watch: Watch::default(),
            upload: None,
        }
    }

    /// Makes it fail after `idle_timeout` without progress.
    pub(crate) fn set_idle_timeout(&mut self, idle_timeout: Duration) {
        self.watch.idle_timeout = Some(idle_timeout);
    }

    /// Makes it yield first what had been read from it before it was wrapped.
    #[cfg(feature = "reqwest")]
    pub(crate) fn put_back(&mut self, read: Result<Option<Bytes>, B::Error>) {
        match read {
            Ok(Some(data)) => self.data = data,
            Ok(None) => self.rest = None,
            Err(error) => self.error = Some(TransportError::new(error)),
        }
    }

    /// Makes it tell `upload` of all that it yields.
    pub(crate) fn track(&mut self, upload: Upload) {
        self.upload = Some(Box::new(upload));
    }

    /// The frame for `data`. Of an upload that is only a part, and the rest is held back.
    fn yield_data(&mut self, mut data: Bytes) -> Frame<Bytes> {
        if let Some(upload) = &mut self.upload {
            self.data = data.split_off(data.len().min(LARGEST_CHUNK));
            upload.advance(data.len());
        }
        Frame::data(data)
    }

    /// Reads ahead to the end, to an error, or to just past `most` bytes.
    pub(crate) async fn fill(&mut self, most: usize) {
        future::poll_fn(|cx| self.poll_fill(most, cx)).await;
    }

    /// As [`fill`](Self::fill), but it fails if it has not finished after `idle_timeout`.
    pub(super) async fn fill_within(&mut self, most: usize, idle_timeout: Option<Duration>) {
        let mut watch = Watch {
            idle_timeout,
            timer: None,
        };
        future::poll_fn(|cx| {
            if self.poll_fill(most, cx).is_pending() {
                self.error = Some(ready!(watch.poll_stall(cx)));
            }
            Poll::Ready(())
        })
        .await;
    }

    /// What has been read ahead.
    pub(super) fn buffered(&self) -> &Bytes {
        &self.data
    }

    /// Whether nothing more will come from the peer.
    pub(super) fn has_arrived(&self) -> bool {
        let is_over =
            |rest: &Either<B>| rest.is_end_stream() || rest.size_hint().exact() == Some(0);
        self.error.is_some() || self.rest.as_ref().is_none_or(is_over)
    }

    /// The error at which reading ahead stopped.
    pub(super) fn take_error(&mut self) -> Option<TransportError> {
        self.error.take()
    }

    pub(super) fn poll_fill(&mut self, most: usize, cx: &mut Context<'_>) -> Poll<()> {
        while self.error.is_none()
            && self.data.len() <= most
            && let Some(rest) = &mut self.rest
        {
            let frame = match ready!(Pin::new(&mut *rest).poll_frame(cx)).transpose() {
                Ok(frame) => frame,
                Err(error) => {
                    self.error = Some(error);
                    break;
                }
            };
            if frame.is_none() || rest.is_end_stream() {
                self.rest = None;
            }
            match frame.map(Frame::into_data) {
                Some(Ok(data)) if self.data.is_empty() => self.data = data,
                Some(Ok(data)) => {
                    // The buffer is ours alone, so neither conversion copies it.
                    let mut all = BytesMut::from(mem::take(&mut self.data));
                    all.extend_from_slice(&data);
                    self.data = all.freeze();
                }
                Some(Err(frame)) => {
                    self.trailers = frame.into_trailers().ok().map(Box::new);
                    self.rest = None;
                }
                None => {}
            }
        }
        Poll::Ready(())
    }

    /// A request's body, taken into memory if it can be had without waiting.
    pub(crate) fn of_request(body: B) -> Self {
        /// How much of a body in several pieces is copied. One piece may be of any size.
        const MOST_COPIED: usize = 1 << 20;

        let (empty, sized) = (body.is_end_stream(), body.size_hint().exact().is_some());
        let mut this = Self::new(body);
        if empty {
            this.rest = None;
        } else if sized {
            let cx = &mut Context::from_waker(std::task::Waker::noop());
            _ = this.poll_fill(MOST_COPIED, cx);
        }
        this
    }

    #[cfg(feature = "tower")]
    pub(crate) fn of_content(content: Content) -> Self {
        match content {
            Content::Stream(body) => Self::boxed(body),
            Content::Memory(data) => Self::whole(data, None),
        }
    }

    pub(super) fn into_content(self) -> Content
    where
        B: Send + 'static,
    {
        match self.rest.is_none() && self.trailers.is_none() {
            true => Content::Memory(self.data),
            false => Content::Stream(BoxBody::new(self)),
        }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn in_memory(&self) -> Option<&[u8]> {
        self.rest.is_none().then_some(&self.data)
    }

    #[cfg(feature = "tower")]
    pub(crate) fn replay(&self) -> Option<Self> {
        (self.rest.is_none()).then(|| Self::whole(self.data.clone(), self.trailers.clone()))
    }

    #[cfg(feature = "tower")]
    fn whole(data: Bytes, trailers: Option<Box<HeaderMap>>) -> Self {
        Self {
            data,
            trailers,
            error: None,
            rest: None,
            watch: Watch::default(),
            upload: None,
        }
    }
}

impl<B> http_body::Body for Body<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    type Data = Bytes;
    type Error = TransportError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        let this = self.get_mut();
        if !this.data.is_empty() {
            let data = mem::take(&mut this.data);
            return Poll::Ready(Some(Ok(this.yield_data(data))));
        }
        if let Some(trailers) = this.trailers.take() {
            return Poll::Ready(Some(Ok(Frame::trailers(*trailers))));
        }
        let frame = match (this.error.take(), &mut this.rest) {
            (Some(error), _) => Some(Err(error)),
            (None, None) => None,
            (None, Some(rest)) => match Pin::new(rest).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) => Some(Ok(match frame.into_data() {
                    Ok(data) => this.yield_data(data),
                    Err(trailers) => trailers,
                })),
                Poll::Ready(Some(Err(error))) => Some(Err(error)),
                Poll::Ready(None) => None,
                Poll::Pending => Some(Err(ready!(this.watch.poll_stall(cx)))),
            },
        };
        this.watch.timer = None;
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty()
            && self.trailers.is_none()
            && self.error.is_none()
            && self.rest.as_ref().is_none_or(Either::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.data.len() as u64;
        let Some(rest) = self.rest.as_ref().map(Either::size_hint) else {
            return SizeHint::with_exact(held);
        };
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(held));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(held));
        }
        hint
    }
}

impl Watch {
    fn poll_stall(&mut self, cx: &mut Context<'_>) -> Poll<TransportError> {
        // A body may be read outside the runtime, where there are no timers.
        if self.timer.is_none() && time::has_timers() {
            let sleep = |timeout| Box::new(time::sleep_until(time::now().plus(timeout)));
            self.timer = self.idle_timeout.map(sleep);
        }
        let (Some(timer), Some(idle_timeout)) = (&mut self.timer, self.idle_timeout) else {
            return Poll::Pending;
        };
        ready!(Pin::new(timer).poll(cx));
        let message = format!(
            "the response's body stalled for {idle_timeout:?}; to allow longer, set the policy's `idle_timeout`"
        );
        let error = io::Error::new(io::ErrorKind::TimedOut, message);
        Poll::Ready(TransportError::new(error))
    }
}

impl<B> fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
