//! What one request can ask for, and whether it may be sent twice.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use uuid::Uuid;

use super::remade::Maker;
use super::weights::Weights;
use super::{BodySource, Content, Outgoing, Resilience};
use crate::{Limiter, Policy};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A static, an owned value or an `Arc`.
pub(super) type Shared<T> = Arc<dyn Borrow<T> + Send + Sync>;

/// Settings for one request. Attach them to it as an extension.
///
/// ```
/// use nresilience::http::RequestOptions;
///
/// let search = http::Request::post("https://example.com/search")
///     .extension(RequestOptions::new().repeatable(true))
///     .body("bolts")?;
/// # Ok::<(), http::Error>(())
/// ```
///
/// With reqwest that is `client.post(url).with_extension(options)`.
#[derive(Clone, Default)]
#[must_use]
pub struct RequestOptions {
    pub(super) repeatable: Option<bool>,
    mints_key: bool,
    pub(super) one_attempt: bool,
    pub(super) policy: Option<Shared<Policy>>,
    pub(super) body: Option<Arc<Maker>>,
    pub(super) weights: Weights,
    pub(crate) download: Option<Opening>,
}

/// Which request of a download this is.
#[derive(Clone, Copy, Eq, PartialEq)]
#[cfg_attr(
    not(feature = "reqwest"),
    expect(dead_code, reason = "only reqwest downloads")
)]
pub(crate) enum Opening {
    First,
    AfterCut,
}

impl RequestOptions {
    /// Options that change nothing.
    pub const fn new() -> Self {
        Self {
            repeatable: None,
            mints_key: false,
            one_attempt: false,
            policy: None,
            body: None,
            weights: Weights::NONE,
            download: None,
        }
    }

    /// Says whether the server may carry this request out twice, whatever its
    /// method, its headers and the policy say.
    ///
    /// With `false` it is still retried when it is known not to have been carried out.
    pub const fn repeatable(mut self, repeatable: bool) -> Self {
        self.repeatable = Some(repeatable);
        self
    }

    /// Gives the request a random `Idempotency-Key`, the same on every attempt,
    /// unless it has one. That makes it repeatable, so use it only with a server
    /// that honours the header.
    pub const fn mint_idempotency_key(mut self) -> Self {
        self.mints_key = true;
        self
    }

    /// Makes one attempt, whatever comes of it. No enclosing call sends it again.
    pub const fn one_attempt(mut self) -> Self {
        self.one_attempt = true;
        self
    }

    /// Uses `policy`, with its own breaker and budget for each host, in place of
    /// the client's. Give a `&'static Policy` or an `Arc<Policy>`: one made anew
    /// for each request remembers nothing.
    pub fn policy(mut self, policy: impl Borrow<Policy> + Send + Sync + 'static) -> Self {
        self.policy = Some(Arc::new(policy));
        self
    }

    /// Makes each attempt take `weight` permits of `limiter` in place of one. The client must
    /// have that [limiter](Resilience::limit), or the request fails.
    ///
    /// The weight comes back if the attempt proves not to have been carried out. Correct it
    /// afterwards with the response's [`settlement`](crate::http::ResponseExt::settlement).
    ///
    /// ```
    /// use nresilience::Limiter;
    /// use nresilience::http::{RequestOptions, Resilience};
    /// use std::time::Duration;
    ///
    /// static TOKENS: Limiter = Limiter::per_window(90_000, Duration::from_secs(60));
    ///
    /// let resilience = Resilience::new().limit(&TOKENS);
    /// let options = RequestOptions::new().weight(&TOKENS, 4_600);
    /// ```
    pub fn weight(mut self, limiter: &Limiter, weight: impl TryInto<u64>) -> Self {
        self.weights.set(limiter, limiter.weight(weight).weight);
        self
    }

    /// Makes the body with `make` for each attempt, in place of any that the request has, so
    /// that a file or a multipart form can be sent again.
    ///
    /// `make` may be async and may fail: [`BodySource`] lists what it can give. It is cloned
    /// for each attempt, and must start from the beginning each time, so open a file inside it.
    /// Its error ends the request unless it is transient, and never counts against the server.
    ///
    /// This does not make a POST repeatable. It is sent again when a POST from memory would be.
    ///
    /// ```
    /// use nresilience::http::RequestOptions;
    /// use std::path::PathBuf;
    ///
    /// let path = PathBuf::from("backup.tar");
    /// let options = RequestOptions::new().body_from(move || tokio::fs::File::open(path));
    /// ```
    pub fn body_from<S: BodySource<Kind>, Kind>(
        mut self,
        make: impl FnOnce() -> S + Clone + Send + Sync + 'static,
    ) -> Self {
        self.body = Some(Arc::new(move |client| make.clone()().__make(client)));
        self
    }

    /// The policy of a request of `client`.
    pub(super) fn policy_or<'a>(&'a self, client: &'a Resilience) -> &'a Policy {
        self.policy.as_deref().unwrap_or(&*client.policy).borrow()
    }

    /// Drops a body that is to be replaced, and adds the key if one is to be minted. Says whether
    /// that alone makes the request repeatable.
    pub(super) fn prepare(&self, request: &mut impl Outgoing) -> bool {
        if self.body.is_some() {
            request.set_body(Content::Memory(Bytes::new()));
        }
        if !self.mints_key || has_idempotency_key(request.headers()) {
            return false;
        }
        let unrepeatable = self.repeatability(request) == Some(false);
        if let Ok(key) = HeaderValue::try_from(Uuid::new_v4().to_string()) {
            // A map that is full leaves the request without a key, and so unrepeatable.
            drop(request.headers_mut().try_insert(IDEMPOTENCY_KEY, key));
        }
        unrepeatable
    }

    /// Whether `request` may be carried out twice. `None` leaves it to the policy.
    pub(super) fn repeatability(&self, request: &impl Outgoing) -> Option<bool> {
        let (method, headers) = (request.method(), request.headers());
        // The retry of a conditional write would tell the winner that it lost.
        let is_conditional = || {
            [IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE]
                .iter()
                .any(|name| headers.contains_key(name))
        };
        let repeatable = only_reads(method)
            || (matches!(*method, Method::PUT | Method::DELETE) && !is_conditional())
            || has_idempotency_key(headers);
        self.repeatable.or((!repeatable).then_some(false))
    }
}

/// Whether `method` is safe, in HTTP's word.
pub(super) fn only_reads(method: &Method) -> bool {
    matches!(
        *method,
        Method::GET | Method::HEAD | Method::OPTIONS | Method::TRACE
    ) || matches!(method.as_str(), "QUERY" | "PROPFIND")
}

pub(super) fn has_idempotency_key(headers: &HeaderMap) -> bool {
    let is_blank = |key: &HeaderValue| key.as_bytes().trim_ascii().is_empty();
    headers
        .get(IDEMPOTENCY_KEY)
        .is_some_and(|key| !is_blank(key))
}

impl fmt::Debug for RequestOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policy: Option<&Policy> = self.policy.as_deref().map(Borrow::borrow);
        f.debug_struct("RequestOptions")
            .field("repeatable", &self.repeatable)
            .field("mint_idempotency_key", &self.mints_key)
            .field("one_attempt", &self.one_attempt)
            .field("policy", &policy.map(Policy::name))
            .field("body_from", &self.body.is_some())
            .finish_non_exhaustive()
    }
}
