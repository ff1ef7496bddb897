//! The body of a download.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, Frame, SizeHint};
use reqwest::Response;

use super::error::Unfinished;
use super::source::Source;
use crate::http::ResponseExt;
use crate::http::client::{BoxBody, Opening};
use crate::http::range::{Mismatch, Remainder, Rest};
use crate::http::transport::BoxError;
use crate::reqwest::messages::head;

pub(super) struct Resuming(State);

enum State {
    Reading(reqwest::Body, Box<Download>),
    /// It has the length of what is left.
    Reopening(
        Pin<Box<dyn Future<Output = Result<State, BoxError>> + Send>>,
        Option<u64>,
    ),
    /// It is read to its end or its cut.
    Unresumable(reqwest::Body, Mismatch),
    Ended,
    /// Its error has been given. A reader that goes on past errors would spin on another.
    Failed,
}

struct Download {
    source: Source,
    remainder: Remainder,
    /// The path that answered. A validator tells apart only the versions of one resource, and
    /// a redirect may lead to another. The host and the query vary with mirrors and signatures.
    path: String,
    /// Whether the latest opening has given any bytes.
    has_progressed: bool,
}

impl Resuming {
    /// `response`, whose body goes on from `source` after a cut.
    pub(super) fn response(
        mut response: Response,
        source: Source,
        remainder: Result<Remainder, Mismatch>,
    ) -> Response {
        let (path, head) = (response.url().path().to_owned(), head(&mut response));
        let state = match remainder {
            Ok(remainder) => {
                let download = Download {
                    source,
                    remainder,
                    path,
                    has_progressed: false,
                };
                State::Reading(response.into(), Box::new(download))
            }
            Err(mismatch) => State::Unresumable(response.into(), mismatch),
        };
        head.map(|()| reqwest::Body::wrap(BoxBody::new(Self(state))))
            .into()
    }

    /// Drops the body that was `cut`, with its connection and its permits, and asks for the rest.
    fn resume(&mut self, cut: BoxError) -> Result<(), BoxError> {
        self.0 = match mem::replace(&mut self.0, State::Failed) {
            State::Reading(_, download) if download.remainder.length() == Some(0) => State::Ended,
            State::Reading(_, download) if download.has_progressed => {
                let length = download.remainder.length();
                State::Reopening(Box::pin(download.reopen(cut)), length)
            }
            State::Unresumable(_, mismatch) => return Err(Unfinished::Cut(mismatch, cut).into()),
            _ => return Err(cut),
        };
        Ok(())
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>, BoxError>> {
        loop {
            let (body, download) = match &mut self.0 {
                State::Reading(body, download) => (body, Some(download)),
                State::Unresumable(body, _) => (body, None),
                State::Reopening(reopening, _) => {
                    self.0 = ready!(reopening.as_mut().poll(cx))?;
                    continue;
                }
                State::Ended | State::Failed => return Poll::Ready(Ok(None)),
            };
            match (ready!(Pin::new(body).poll_frame(cx)), download) {
                (Some(Err(cut)), _) => self.resume(cut.into())?,
                (Some(Ok(frame)), Some(download)) => match frame.data_ref() {
                    Some(data) => {
                        download.remainder.advance(data.len())?;
                        download.has_progressed |= !data.is_empty();
                        return Poll::Ready(Ok(Some(frame)));
                    }
                    // Trailers would end the body for its reader.
                    None if download.is_short() => {}
                    None => return Poll::Ready(Ok(Some(frame))),
                },
                (Some(Ok(frame)), None) => return Poll::Ready(Ok(Some(frame))),
                // A server may send less of a range than it was asked for.
                (None, Some(download)) if download.is_short() => {
                    self.resume(io::Error::from(io::ErrorKind::UnexpectedEof).into())?;
                }
                (None, _) => self.0 = State::Ended,
            }
        }
    }
}

impl Download {
    fn is_short(&self) -> bool {
        self.remainder.length().is_some_and(|left| left > 0)
    }

    async fn reopen(mut self: Box<Self>, cut: BoxError) -> Result<State, BoxError> {
        if !self.source.pause().await {
            return Err(cut);
        }
        let opening = self
            .source
            .open(Opening::AfterCut, self.remainder.request());
        let mut response = opening.await.map_err(Unfinished::unreachable)?;
        let status = response.status();
        if status != StatusCode::RANGE_NOT_SATISFIABLE {
            response = response.ensure_success().map_err(Unfinished::Refused)?;
        }
        let rest = match response.url().path() == self.path {
            true => (self.remainder).accept(status, response.headers(), response.content_length()),
            false => Err(Mismatch::Changed),
        };
        self.has_progressed = false;
        Ok(
            match rest.map_err(|mismatch| Unfinished::Cut(mismatch, cut))? {
                Rest::Follows => State::Reading(response.into(), self),
                Rest::Nothing => State::Ended,
            },
        )
    }
}

impl Body for Resuming {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let next = ready!(self.poll_next(cx));
        Poll::Ready(next.inspect_err(|_| self.0 = State::Failed).transpose())
    }

    fn size_hint(&self) -> SizeHint {
        let length = match &self.0 {
            State::Reading(_, download) => download.remainder.length(),
            State::Reopening(_, length) => *length,
            State::Unresumable(body, _) => return body.size_hint(),
            State::Ended => Some(0),
            State::Failed => None,
        };
        length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
