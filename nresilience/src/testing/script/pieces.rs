//! What a scripted stream, or the body of a scripted response, does once it is open.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use tokio::time::Sleep;

use super::ScriptError;
use super::steps::Make;

pub(super) enum Piece<T, E> {
    Item(Make<T>),
    Pause(Duration),
    Cut(Make<E>),
    Stall,
}

impl<T, E> Clone for Piece<T, E> {
    fn clone(&self) -> Self {
        match self {
            Self::Item(item) => Self::Item(item.clone()),
            Self::Pause(pause) => Self::Pause(*pause),
            Self::Cut(error) => Self::Cut(error.clone()),
            Self::Stall => Self::Stall,
        }
    }
}

impl<T, E> Piece<T, E> {
    /// Adds it to `pieces`, as `method` asks.
    #[track_caller]
    pub(super) fn add_to(self, pieces: &mut Vec<Self>, method: &str) {
        assert!(
            !matches!(pieces.last(), Some(Self::Cut(_) | Self::Stall)),
            "`{method}` would never be played after a cut or a stall: begin another step first"
        );
        pieces.push(self);
    }
}

/// One opening of a [`StreamScript`](super::StreamScript).
#[must_use = "streams do nothing unless polled"]
pub struct ScriptedStream<T, E = ScriptError> {
    pieces: std::vec::IntoIter<Piece<T, E>>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl<T, E> ScriptedStream<T, E> {
    pub(super) fn new(pieces: Vec<Piece<T, E>>) -> Self {
        Self {
            pieces: pieces.into_iter(),
            pause: None,
        }
    }
}

impl<T, E> Stream for ScriptedStream<T, E> {
    type Item = Result<T, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(cx));
                self.pause = None;
            }
            let item = match self.pieces.as_slice().first() {
                None => return Poll::Ready(None),
                Some(Piece::Stall) => return Poll::Pending,
                Some(Piece::Item(item)) => Some(Ok(item())),
                Some(Piece::Cut(error)) => Some(Err(error())),
                Some(&Piece::Pause(pause)) => {
                    self.pause = Some(Box::pin(tokio::time::sleep(pause)));
                    None
                }
            };
            self.pieces.next();
            if item.is_some() {
                return Poll::Ready(item);
            }
        }
    }
}

impl<T, E> fmt::Debug for ScriptedStream<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedStream").finish_non_exhaustive()
    }
}
