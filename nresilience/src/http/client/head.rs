//! A request, as the settings of a client see it.

use std::fmt;

use http::{HeaderMap, Method};

use super::Outgoing;

/// A request without its body, for [`Resilience::quota_key`](super::Resilience::quota_key).
#[derive(Clone)]
pub struct RequestHead<'a> {
    method: &'a Method,
    path: &'a str,
    query: Option<&'a str>,
    headers: &'a HeaderMap,
}

impl<'a> RequestHead<'a> {
    pub(super) fn of(request: &'a impl Outgoing) -> Self {
        Self {
            method: request.method(),
            path: request.path(),
            query: request.query(),
            headers: request.headers(),
        }
    }

    /// Its method.
    pub fn method(&self) -> &'a Method {
        self.method
    }

    /// The path of its URL.
    pub fn path(&self) -> &'a str {
        self.path
    }

    /// What follows the `?` of its URL, still encoded.
    pub fn query(&self) -> Option<&'a str> {
        self.query
    }

    /// Its headers.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers
    }
}

/// Only the method, since the rest may hold credentials.
impl fmt::Debug for RequestHead<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestHead")
            .field("method", self.method)
            .finish_non_exhaustive()
    }
}
