//! The body of a scripted response.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_core::Stream;
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, Method, Response, StatusCode};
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
    pub(super) fn of(
        mut response: Response<Vec<Piece<Bytes, io::Error>>>,
        method: &Method,
    ) -> Response<Self> {
        let status = response.status();
        let is_bodiless = status.is_informational()
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        let sizes = response.body().iter().map(|piece| match piece {
            Piece::Item(chunk) => Some(chunk().len()),
            _ => None,
        });
        if let Some(whole) = sizes.sum::<Option<usize>>().filter(|_| !is_bodiless) {
            (response.headers_mut().entry(CONTENT_LENGTH)).or_insert(whole.into());
        }
        let left = match is_bodiless || method == Method::HEAD {
            true => Some(0),
            false => response.headers().get(CONTENT_LENGTH).and_then(length),
        };
        response.map(|pieces| Self {
            chunks: ScriptedStream::new(pieces),
            left,
        })
    }
}

/// The value of a `Content-Length`.
pub(super) fn length(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok()?.parse().ok()
}

impl Body for ScriptedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let chunk = ready!(Pin::new(&mut self.chunks).poll_next(cx));
        let chunk = match (chunk, self.left.take()) {
            (Some(Ok(mut chunk)), Some(left)) => {
                chunk.truncate(left.try_into().unwrap_or(usize::MAX));
                self.left = Some(left - chunk.len() as u64);
                Some(Ok(chunk))
            }
            (None, Some(left)) => {
                let text = format!("a scripted body ends {left} bytes short of its Content-Length");
                Some(Err(io::Error::new(io::ErrorKind::UnexpectedEof, text)))
            }
            (chunk, _) => chunk,
        };
        Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.left == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
