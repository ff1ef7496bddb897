//! What a request tells its spans. Its path, query and headers may hold secrets, and are left out.

use super::exchange::Exchange;
use super::{Incoming, Outgoing};
use crate::sync::lock;
use crate::telemetry::Status;
use crate::telemetry::spans::{self, Subject};

/// The methods that OpenTelemetry's conventions know.
const METHODS: [&str; 10] = [
    "CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE",
];

impl<R: Outgoing> Exchange<'_, R> {
    /// Of a request that has not left yet.
    pub(super) fn subject(&self) -> Subject {
        let request = lock(&self.request);
        let request = request.as_deref();
        let host = request.and_then(R::host);
        Subject::Http {
            method: request.and_then(|it| METHODS.into_iter().find(|known| it.method() == *known)),
            // The brackets of an IPv6 address belong to the URL.
            server: host.map(|it| {
                (
                    it.name.trim_matches(['[', ']']).to_ascii_lowercase(),
                    it.port,
                )
            }),
        }
    }

    #[inline]
    pub(super) fn note_response<I: Incoming>(&self, result: &Result<I, I::Error>) {
        if self.has_spans
            && let Some(status) = status_of(result)
        {
            spans::note_status(status);
        }
    }
}

#[inline]
pub(super) fn status_of<I: Incoming>(result: &Result<I, I::Error>) -> Option<Status> {
    Some(Status::Http(result.as_ref().ok()?.status().as_u16()))
}
