//! The consumer's side of a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use super::handover::{Handover, Message};
use super::reader::End;
use crate::attempt::Origin;
use crate::drive::absence::Attendance;

/// The items that the attempts of `Call` hand over, and then its failure if it has one.
pub struct Items<Call, T, E> {
    /// Gone once it has ended.
    call: Option<Pin<Box<Call>>>,
    origin: Origin,
    attendance: Attendance,
    handover: Handover<T>,
    failure: Option<E>,
}

impl<Call, T, E> Unpin for Items<Call, T, E> {}

#[cfg(feature = "macros")]
impl<Call, T, E> Items<Call, T, E> {
    /// Goes on with what `map` makes of the call.
    pub(super) fn map_call<Next>(
        mut self,
        map: impl FnOnce(Pin<&mut Call>) -> Next,
    ) -> Items<Next, T, E> {
        Items {
            call: self
                .call
                .take()
                .map(|mut call| Box::pin(map(call.as_mut()))),
            origin: std::mem::take(&mut self.origin),
            attendance: std::mem::replace(&mut self.attendance, Attendance::new()),
            handover: self.handover.clone(),
            failure: self.failure.take(),
        }
    }
}

impl<Call, T, E> Items<Call, T, E>
where
    Call: Future<Output = Result<End, E>>,
{
    /// The call belongs to the context that this is called in.
    pub(crate) fn begin(call: Call, handover: Handover<T>) -> Self {
        Self {
            call: Some(Box::pin(call)),
            origin: Origin::current(),
            attendance: Attendance::new(),
            handover,
            failure: None,
        }
    }

    /// The next message, or `None` once the call has ended and left none.
    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Option<Message<T>>> {
        if let Some(message) = self.handover.take() {
            return Poll::Ready(Some(message));
        }
        self.origin.run(|| {
            if let Some(call) = &mut self.call
                && let Poll::Ready(result) = self.attendance.poll(cx, |cx| call.as_mut().poll(cx))
            {
                (self.call, self.failure) = (None, result.err());
            }
        });
        match self.handover.take() {
            None if self.call.is_some() => {
                self.attendance.leave();
                Poll::Pending
            }
            message => Poll::Ready(message),
        }
    }

    /// Runs the call until its stream is open or, with `first_item`, has an item to give.
    #[cfg(feature = "macros")]
    pub(crate) fn poll_start(
        &mut self,
        first_item: bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), E>> {
        loop {
            match ready!(self.poll_message(cx)) {
                Some(Message::Opened) if first_item => continue,
                Some(Message::Opened) => {}
                Some(item) => self.handover.put(item),
                None => return Poll::Ready(self.failure.take().map_or(Ok(()), Err)),
            }
            return Poll::Ready(Ok(()));
        }
    }
}

impl<Call, T, E> Stream for Items<Call, T, E>
where
    Call: Future<Output = Result<End, E>>,
{
    type Item = Result<T, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            match ready!(self.poll_message(cx)) {
                Some(Message::Opened) => {}
                Some(Message::Item(item)) => return Poll::Ready(Some(Ok(item))),
                None => return Poll::Ready(self.failure.take().map(Err)),
            }
        }
    }
}

impl<Call, T, E> FusedStream for Items<Call, T, E>
where
    Call: Future<Output = Result<End, E>>,
{
    fn is_terminated(&self) -> bool {
        self.call.is_none() && self.failure.is_none() && !self.handover.is_full()
    }
}

impl<Call, T, E> Drop for Items<Call, T, E> {
    fn drop(&mut self) {
        if self.call.is_some() {
            self.origin.run_drop(|| self.call = None);
        }
    }
}
