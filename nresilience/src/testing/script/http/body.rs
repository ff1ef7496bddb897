//! The body of a scripted response.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_core::Stream;
use http::Response;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};

use crate::testing::script::pieces::{Piece, ScriptedStream};

/// The body of a response of an [`HttpScript`](super::HttpScript).
#[derive(Debug)]
pub struct ScriptedBody {
    chunks: ScriptedStream<Bytes, io::Error>,
    /// What is left of its `Content-Length`.
    left: Option<u64>,
}

impl ScriptedBody {
    pub(super) fn of(mut response: Response<Vec<Piece<Bytes, io::Error>>>) -> Response<Self> {
        let sizes = response.body().iter().map(|piece| match piece {
            Piece::Item(chunk) => Some(chunk().len()),
            _ => None,
        });
        if let Some(whole) = sizes.sum::<Option<usize>>() {
            (response.headers_mut().entry(CONTENT_LENGTH)).or_insert(whole.into());
        }
        let length = response.headers().get(CONTENT_LENGTH);
        let left = length.and_then(|length| length.to_str().ok()?.parse().ok());
        response.map(|pieces| Self {
            chunks: ScriptedStream::new(pieces),
            left,
        })
    }
}

impl Body for ScriptedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = ready!(Pin::new(&mut self.chunks).poll_next(cx));
        if let (Some(Ok(chunk)), Some(left)) = (&chunk, &mut self.left) {
            *left = left.saturating_sub(chunk.len() as u64);
        }
        Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data)))
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
