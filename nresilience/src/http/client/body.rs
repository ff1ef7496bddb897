//! A body of which some may be in memory, and whose rest may not stall.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, future, io, mem};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use tokio::runtime::Handle;
use tokio::time::{Sleep, sleep};

use crate::http::transport::{BoxError, TransportError};

/// The body of a request or a response that has passed through an
/// [`HttpService`](crate::tower::HttpService). It yields what `B` would have.
///
/// As the body of a response, it fails once the server has sent nothing for as
/// long as an attempt may take.
pub struct Body<B> {
    /// What has been read from `rest` ahead of the caller, in this order.
    data: Bytes,
    trailers: Option<Box<HeaderMap>>,
    error: Option<TransportError>,
    rest: Option<B>,
    watch: Watch,
}

#[derive(Default)]
struct Watch {
    idle_timeout: Option<Duration>,
    /// Set while the body is being waited for.
    timer: Option<Pin<Box<Sleep>>>,
}

impl<B> Body<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    pub(crate) fn new(body: B) -> Self {
        Self {
            data: Bytes::new(),
            trailers: None,
            error: None,
            rest: Some(body),
            watch: Watch::default(),
        }
    }

    /// Makes it fail after `idle_timeout` without progress.
    pub(super) fn set_idle_timeout(&mut self, idle_timeout: Option<Duration>) {
        self.watch.idle_timeout = idle_timeout;
    }

    /// Reads ahead to the end, or to just past `most` bytes.
    pub(super) async fn fill(&mut self, most: usize) -> Result<(), B::Error> {
        future::poll_fn(|cx| self.poll_fill(most, cx)).await
    }

    fn poll_fill(&mut self, most: usize, cx: &mut Context<'_>) -> Poll<Result<(), B::Error>> {
        while self.trailers.is_none()
            && self.data.len() <= most
            && let Some(rest) = &mut self.rest
        {
            let frame = ready!(Pin::new(&mut *rest).poll_frame(cx)).transpose()?;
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
        Poll::Ready(Ok(()))
    }
}

#[cfg(feature = "tower")]
impl<B> Body<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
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
            if let Poll::Ready(Err(error)) = this.poll_fill(MOST_COPIED, cx) {
                this.error = Some(TransportError::new(error));
            }
        }
        this
    }

    pub(crate) fn can_replay(&self) -> bool {
        self.rest.is_none()
    }

    pub(crate) fn in_memory(&self) -> Option<&[u8]> {
        self.can_replay().then_some(&self.data)
    }

    pub(crate) fn replay(&self) -> Option<Self> {
        self.can_replay().then(|| Self {
            data: self.data.clone(),
            trailers: self.trailers.clone(),
            error: None,
            rest: None,
            watch: Watch::default(),
        })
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
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut this.data)))));
        }
        if let Some(trailers) = this.trailers.take() {
            return Poll::Ready(Some(Ok(Frame::trailers(*trailers))));
        }
        let frame = match (this.error.take(), &mut this.rest) {
            (Some(error), _) => Some(Err(error)),
            (None, None) => None,
            (None, Some(rest)) => match Pin::new(rest).poll_frame(cx) {
                Poll::Ready(frame) => frame.map(|frame| frame.map_err(TransportError::new)),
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
            && self.rest.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.data.len() as u64;
        let Some(rest) = self.rest.as_ref().map(B::size_hint) else {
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
        if self.timer.is_none() && Handle::try_current().is_ok() {
            self.timer = self.idle_timeout.map(|timeout| Box::pin(sleep(timeout)));
        }
        let (Some(timer), Some(idle_timeout)) = (&mut self.timer, self.idle_timeout) else {
            return Poll::Pending;
        };
        ready!(timer.as_mut().poll(cx));
        let message = format!(
            "the response's body stalled for {idle_timeout:?}, as long as an attempt may take"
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
