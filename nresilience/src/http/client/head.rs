//! A request, as its quota and the settings of a client see it.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use http::{Extensions, HeaderMap, Method};

use super::Outgoing;
use crate::control::quota::{Request, Words};
use crate::policy::keyed;

/// A longer body is not hashed, which would block the task for a millisecond or more.
const LONGEST_HASHED: usize = 1 << 20;

/// A request without its body, for [`Resilience::quota_key`](super::Resilience::quota_key).
#[derive(Clone)]
pub struct RequestHead<'a> {
    method: &'a Method,
    path: &'a str,
    query: Option<&'a str>,
    headers: &'a HeaderMap,
    extensions: &'a Extensions,
}

// A head is a view that changes nothing, whatever types its extensions hold.
impl UnwindSafe for RequestHead<'_> {}
impl RefUnwindSafe for RequestHead<'_> {}

impl<'a> RequestHead<'a> {
    pub(super) fn of(request: &'a impl Outgoing, extensions: &'a Extensions) -> Self {
        Self {
            method: request.method(),
            path: request.path(),
            query: request.query(),
            headers: request.headers(),
            extensions,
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

    /// Its extensions, which can say what only the body shows, such as a model's name.
    pub fn extensions(&self) -> &'a Extensions {
        self.extensions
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

/// Whose request it is, and what tells it from their others. It holds only hashes.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub(super) credentials: u64,
    pub(super) request: Request,
}

impl Identity {
    pub(super) fn of(request: &impl Outgoing) -> Self {
        let (method, path) = (request.method(), request.path());
        let (query, body) = (request.query(), request.body_in_memory());
        let words = Words::of(path, query.unwrap_or_default(), body.unwrap_or_default());
        let body = body.filter(|body| body.len() <= LONGEST_HASHED);
        Self {
            credentials: credentials(request.headers(), query.unwrap_or_default()),
            request: Request {
                route: keyed::hash(&(method, route(path))),
                words,
                fingerprint: body.map(|body| keyed::hash(&(method, path, query, body))),
            },
        }
    }
}

/// The start of `path`, up to the first segment that is more than a prefix such as `/api/v3`.
fn route(path: &str) -> &str {
    let is_prefix = |segment: &str| match segment.as_bytes() {
        b"" | b"api" | b"rest" | [b'v', b'0'..=b'9', ..] => true,
        _ => segment.contains(['.', '-']) && !segment.contains(char::is_alphabetic),
    };
    let mut end = 0;
    for segment in path.split('/') {
        end += segment.len();
        if !is_prefix(segment) {
            return &path[..end];
        }
        end += 1;
    }
    path
}

/// A hash of the credentials in `headers` and `query`, in any order. Zero for none.
fn credentials(headers: &HeaderMap, query: &str) -> u64 {
    const PARAMETERS: [&str; 9] = [
        "access_token",
        "api-key",
        "api_key",
        "apikey",
        "appid",
        "client_id",
        "key",
        "subscription-key",
        "token",
    ];
    let is_key = |pair: &&str| {
        let name = pair.split_once('=').map_or("", |(name, _)| name);
        PARAMETERS.iter().any(|key| key.eq_ignore_ascii_case(name))
    };
    let is_credential = |name: &str| {
        matches!(
            name,
            "authorization"
                | "api-key"
                | "apikey"
                | "cookie"
                | "ocp-apim-subscription-key"
                | "private-token"
                | "x-api-key"
                | "x-auth-token"
                | "x-goog-api-key"
                | "x-shopify-access-token"
        )
    };
    let held = headers
        .iter()
        .filter(|(name, _)| is_credential(name.as_str()));
    held.map(|header| keyed::hash(&header))
        .chain(query.split('&').filter(is_key).map(keyed::hash))
        .fold(0, u64::wrapping_add)
}
