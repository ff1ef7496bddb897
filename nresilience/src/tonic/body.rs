//! Bodies that have been read ahead, and a request's one message.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Extensions;
use http_body::{Body as _, Frame};
use tonic::body::Body;
use tonic::{GrpcMethod, Status};

use crate::sync::lock;

/// A flag and a length come before each message.
const PREFIX: usize = 5;

type Item = Result<Frame<Bytes>, Status>;

/// A body that gives again what was read of it, and then the rest.
pub(super) struct ReadAhead {
    read: VecDeque<Item>,
    /// `None` once it has ended or failed.
    rest: Option<Body>,
    /// How many bytes were read.
    length: u64,
    prefix: [u8; PREFIX],
}

impl ReadAhead {
    pub(super) fn new(body: Body) -> Self {
        Self {
            read: VecDeque::new(),
            rest: Some(body),
            length: 0,
            prefix: [0; PREFIX],
        }
    }

    /// Reads one more frame, or the end.
    pub(super) fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(rest) = &mut self.rest else {
            return Poll::Ready(());
        };
        let item = std::task::ready!(Pin::new(rest).poll_frame(cx));
        match item.as_ref().and_then(|it| it.as_ref().ok()?.data_ref()) {
            Some(data) if data.is_empty() => return Poll::Ready(()),
            Some(data) => self.count(data),
            None => self.rest = None,
        }
        self.read.extend(item);
        Poll::Ready(())
    }

    fn count(&mut self, data: &[u8]) {
        let filled = usize::try_from(self.length).unwrap_or(PREFIX);
        for (slot, byte) in self.prefix.iter_mut().skip(filled).zip(data) {
            *slot = *byte;
        }
        self.length += data.len() as u64;
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    /// Where the first message ends, once its prefix has been read.
    pub(super) fn end_of_message(&self) -> Option<u64> {
        let ([_, length @ ..], prefix) = (self.prefix, PREFIX as u64);
        (self.length >= prefix).then(|| prefix + u64::from(u32::from_be_bytes(length)))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.rest.is_none()
    }

    pub(super) fn last(&self) -> Option<&Item> {
        self.read.back()
    }
}

impl http_body::Body for ReadAhead {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item>> {
        match (self.read.pop_front(), &mut self.rest) {
            (None, Some(rest)) => Pin::new(rest).poll_frame(cx),
            (item, _) => Poll::Ready(item),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }
}

/// The body of a request that is one message. Its copies share their bytes.
#[derive(Clone)]
pub(super) struct Message {
    bytes: Bytes,
    /// The spent body of a generated client, which fails once its request is cancelled.
    original: Option<Arc<Mutex<Body>>>,
}

impl Message {
    /// The message of a body that has exactly one, and has it now. Any other comes back whole.
    ///
    /// It never waits, and asks for two frames at most.
    pub(super) async fn take(body: Body, extensions: &Extensions) -> Result<Self, Body> {
        let mut body = ReadAhead::new(body);
        let look = poll_fn(|cx| Poll::Ready(Self::look(&mut body, cx)));
        // A task that has used up its turn must not take a message for a stream.
        let Some(bytes) = tokio::task::coop::unconstrained(look).await else {
            return Err(Body::new(body));
        };
        let is_generated = extensions.get::<GrpcMethod<'static>>().is_some();
        let original = body.rest.filter(|_| is_generated);
        let original = original.map(|body| Arc::new(Mutex::new(body)));
        Ok(Self { bytes, original })
    }

    fn look(body: &mut ReadAhead, cx: &mut Context<'_>) -> Option<Bytes> {
        if body.poll_more(cx).is_pending() || body.end_of_message() != Some(body.length) {
            return None;
        }
        match Pin::new(body.rest.as_mut()?).poll_frame(cx) {
            Poll::Ready(None) => return body.read.pop_front()?.ok()?.into_data().ok(),
            Poll::Ready(more) => body.read.extend(more),
            Poll::Pending => {}
        }
        None
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn body(&self) -> Body {
        Body::new(self.clone())
    }
}

impl http_body::Body for Message {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item>> {
        if let Some(original) = self.original.take()
            && let Poll::Ready(Some(Err(status))) = Pin::new(&mut *lock(&original)).poll_frame(cx)
        {
            return Poll::Ready(Some(Err(status)));
        }
        let bytes = std::mem::take(&mut self.bytes);
        Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_empty()
    }
}
