//! The body of a response that holds its request's concurrency permits.
//!
//! A caller may send many requests before it reads any response, or keep a response that it
//! never reads. That must not cost it the permits, so a small body is read for it.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::exchange::Exchange;
use super::{Body, BoxBody, Incoming, Outgoing, SMALL_BODY, Settlement};
use crate::attempt::permit::{KeptPermits, Permits, Weighted};
use crate::http::transport::{BoxError, TransportError};
use crate::http::wait::briefly;
use crate::sync::lock;
use crate::{Verdict, VerdictKind};

/// How long a response is kept back for a body that is known to be small, so that the caller's
/// next request finds the permit free. It allows for a delayed acknowledgement of the head.
const WAIT_IF_SMALL: Duration = Duration::from_millis(50);

/// The same for a body of unknown length, which may be a stream.
const WAIT_IF_UNKNOWN: Duration = Duration::from_millis(10);

impl<R: Outgoing> Exchange<'_, R> {
    /// Gives `response` what it needs of the `permits` of its attempt.
    pub(super) async fn hand_over<I: Incoming>(
        &self,
        permits: &mut Option<Permits<Vec<Weighted<'_>>>>,
        mut response: I,
        verdict: Verdict,
    ) -> I {
        let owners = self.client.limiters.owners();
        if let Some(permits) = permits
            .as_mut()
            .filter(|_| !self.options.weights.is_empty())
        {
            let settlement = Settlement(Some(permits.settlement(owners)));
            response.extensions_mut().insert(settlement);
        }
        // A response that may be retried is kept during the retry, which needs its permits.
        let is_final = matches!(verdict.kind(), VerdictKind::Ok | VerdictKind::Permanent);
        match (permits.take_if(|_| is_final)).and_then(|permits| permits.keep(verdict, owners)) {
            Some(permits) => holding(response, permits).await,
            None => response,
        }
    }
}

/// `response`, which holds `permits` until its body has arrived, fails or is dropped.
async fn holding<I: Incoming>(response: I, permits: KeptPermits) -> I {
    let wait = match response.length() {
        Some(0) => return response,
        Some(length) => (length <= SMALL_BODY as u64).then_some(WAIT_IF_SMALL),
        None => Some(WAIT_IF_UNKNOWN),
    };
    let mut response = response.open();
    if let Some(wait) = wait {
        briefly(wait, response.body_mut().fill(SMALL_BODY)).await;
    }
    I::close(response.map(|body| match body.has_arrived() {
        true => body,
        false => Body::boxed(BoxBody::new(Limited::new(body, permits, wait.is_some()))),
    }))
}

struct Limited<B> {
    shared: Arc<Mutex<Shared<B>>>,
    /// The task that reads ahead, until the caller begins to read.
    reader: Option<AbortHandle>,
}

struct Shared<B> {
    body: Body<B>,
    permits: Option<KeptPermits>,
    /// Only one may poll the body, since it wakes only the last that did.
    caller_reads: bool,
}

impl<B> Limited<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    fn new(body: Body<B>, permits: KeptPermits, may_be_small: bool) -> Self {
        let shared = Arc::new(Mutex::new(Shared {
            body,
            permits: Some(permits),
            caller_reads: false,
        }));
        let weak = Arc::downgrade(&shared);
        let read_ahead = poll_fn(move |cx| {
            if let Some(shared) = weak.upgrade()
                && let shared = &mut *lock(&shared)
                && !shared.caller_reads
            {
                ready!(shared.body.poll_fill(SMALL_BODY, cx));
                shared.permits.take_if(|_| shared.body.has_arrived());
            }
            Poll::Ready(())
        });
        let runtime = Handle::try_current().ok().filter(|_| may_be_small);
        let reader = runtime.map(|runtime| runtime.spawn(read_ahead).abort_handle());
        Self { shared, reader }
    }
}

impl<B> http_body::Body for Limited<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    type Data = Bytes;
    type Error = TransportError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        let shared = &mut *lock(&self.shared);
        shared.caller_reads = true;
        let frame = ready!(Pin::new(&mut shared.body).poll_frame(cx));
        let has_more = matches!(&frame, Some(Ok(frame)) if frame.is_data());
        shared
            .permits
            .take_if(|_| !has_more || shared.body.has_arrived());
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.shared).body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        lock(&self.shared).body.size_hint()
    }
}

impl<B> Drop for Limited<B> {
    fn drop(&mut self) {
        // The reader may have the body in hand on another thread.
        lock(&self.shared).permits = None;
        if let Some(reader) = &self.reader {
            reader.abort();
        }
    }
}
