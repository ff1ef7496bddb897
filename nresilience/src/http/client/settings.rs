//! The settings of a client.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use http::HeaderName;

use super::classifier::Classifier;
use super::options::Shared;
use super::quota::QuotaTable;
use super::{RequestHead, ResponseView};
use crate::attempt::permit::LimiterSet;
use crate::http::names;
use crate::invalid::Problems;
use crate::policy::keyed;
use crate::{InvalidPolicy, Limiter, Policy, Verdict, registry};

/// How an HTTP client retries, limits and paces its requests.
///
/// It is a `reqwest-middleware` middleware, and what a tower `HttpLayer` is made
/// from. It keeps a breaker, a retry budget and the published quota for each
/// host and port. Clones share them.
///
/// ```
/// use nresilience::http::Resilience;
/// use nresilience::{Limiter, Policy};
///
/// static GITHUB: Policy = Policy::http().name("github").attempts(4).build();
///
/// let resilience = Resilience::new()
///     .policy(&GITHUB)
///     .limit(Limiter::per_second(10))
///     .quota_reserve(0.1)
///     .buffer_body(1 << 20);
/// ```
///
/// GET, HEAD, OPTIONS, TRACE, QUERY, PROPFIND, an unconditional PUT or DELETE, and a request
/// with an `Idempotency-Key` are retried after any transient failure. Any other is retried
/// only if it was not carried out: after a local refusal, or after a failed connect, a 429, a
/// 529 or a 403 with a pushback that certainly followed no redirect. A streaming body is sent once.
/// [`RequestOptions`](super::RequestOptions) changes this for one request.
#[derive(Clone)]
#[must_use]
pub struct Resilience {
    pub(crate) policy: Shared<Policy>,
    pub(super) limiters: LimiterSet,
    pub(super) quotas: QuotaTable,
    pub(super) buffer: Option<usize>,
    pub(super) classifier: Option<Arc<Classifier>>,
    pub(super) criticality: Option<HeaderName>,
    pub(super) deadline: Option<HeaderName>,
    #[cfg(feature = "reqwest")]
    pub(crate) redirects_are_reported: bool,
    /// Whether it was put directly in front of reqwest.
    #[cfg(feature = "reqwest")]
    pub(crate) ends_the_chain: bool,
    /// Any client, for the length of a multipart form.
    #[cfg(feature = "reqwest-multipart")]
    pub(crate) form_encoder: Option<reqwest::Client>,
}

impl Resilience {
    /// The `"http"` preset, and the published quota.
    pub fn new() -> Self {
        Self {
            policy: Arc::new(Policy::http().build()),
            limiters: LimiterSet::default(),
            quotas: QuotaTable::new(),
            buffer: None,
            classifier: None,
            criticality: None,
            deadline: None,
            #[cfg(feature = "reqwest")]
            redirects_are_reported: false,
            #[cfg(feature = "reqwest")]
            ends_the_chain: false,
            #[cfg(feature = "reqwest-multipart")]
            form_encoder: None,
        }
    }

    /// Uses `policy` in place of the preset: a `&'static Policy`, a `Policy` or
    /// an `Arc<Policy>`.
    pub fn policy(mut self, policy: impl Borrow<Policy> + Send + Sync + 'static) -> Self {
        self.policy = Arc::new(policy);
        self
    }

    /// Makes each attempt, to any host, take a permit of `limiter`: a
    /// `&'static Limiter`, a `Limiter` or an `Arc<Limiter>`. Call it again to add
    /// another. An attempt takes all its permits or none. A limiter that is
    /// [`per_key`](Limiter::per_key) is one for each host and port.
    ///
    /// A concurrency permit is held until the body of the response has arrived, fails or is
    /// dropped. A body of up to 64 KiB is read ahead, so it need not be read to free its permit.
    pub fn limit(mut self, limiter: impl Borrow<Limiter> + Send + Sync + 'static) -> Self {
        self.limiters.add(limiter);
        self
    }

    /// Reads up to `bytes` of a response's body inside the attempt, so that a body
    /// that is cut or stalls is retried. The rest of a longer one is streamed.
    ///
    /// Without it a response comes back as soon as its head has, and a body that fails is not
    /// retried. The body may be silent for the policy's
    /// [`idle_timeout`](crate::PolicyBuilder::idle_timeout), if it has one. Otherwise one of known
    /// length may be silent for as long as an attempt may take, unless the request has a timeout.
    pub fn buffer_body(mut self, bytes: usize) -> Self {
        self.buffer = Some(bytes);
        self
    }

    /// Asks `classify` for the verdict of each response. It gives a [`Verdict`], or an
    /// `Option` of one where `None` leaves [the usual verdict](crate::http).
    ///
    /// It sees the first 64 KiB of the body of a 4xx or 5xx, or as much as comes in 2 s. Of
    /// any other it sees what [`buffer_body`](Self::buffer_body) reads. The caller still gets
    /// the whole body, and `ensure_success` keeps the new verdict.
    ///
    /// The server's pushback holds unless the new verdict has its own. A response that is
    /// declared permanent holds back no other request.
    ///
    /// ```
    /// use nresilience::Verdict;
    /// use nresilience::http::Resilience;
    ///
    /// let resilience = Resilience::new().classify(|response| {
    ///     let body = String::from_utf8_lossy(response.body());
    ///     (response.status() == 429 && body.contains("out of credit")).then_some(Verdict::PERMANENT)
    /// });
    /// ```
    pub fn classify<V: Into<Option<Verdict>>>(
        mut self,
        classify: impl Fn(&ResponseView<'_>) -> V + Send + Sync + 'static,
    ) -> Self {
        self.classifier = Some(Arc::new(move |response| classify(response).into()));
        self
    }

    /// Leaves `share` of each published limit to other clients, but always uses
    /// one request of it. Default: 0.
    ///
    /// # Panics
    ///
    /// If `share` is not from 0 to 1. See [`try_quota_reserve`](Self::try_quota_reserve).
    #[track_caller]
    pub fn quota_reserve(mut self, share: f64) -> Self {
        self.set_quota_reserve(share).refuse(None);
        self
    }

    /// [`quota_reserve`](Self::quota_reserve), for a value known only at run time.
    ///
    /// # Errors
    ///
    /// If `share` is not from 0 to 1.
    pub fn try_quota_reserve(mut self, share: f64) -> Result<Self, InvalidPolicy> {
        self.set_quota_reserve(share).into_result().map(|()| self)
    }

    fn set_quota_reserve(&mut self, share: f64) -> Problems {
        self.quotas.reserve = share;
        let mut problems = Problems::new();
        problems.add_if(
            !(0.0..=1.0).contains(&share),
            "quota_reserve",
            "`quota_reserve` must be a share from 0 to 1, such as 0.1",
        );
        problems
    }

    /// Says exactly which requests to a host share a quota, so that one answer can
    /// hold them all back.
    ///
    /// By default those with the same credential header may share one, and it takes
    /// two different requests to show that they do.
    ///
    /// ```
    /// # use nresilience::http::Resilience;
    /// #[derive(Clone, Hash)]
    /// struct Model(&'static str);
    ///
    /// let by_model = Resilience::new().quota_key(|request| request.extensions().get::<Model>().cloned());
    /// let by_route = Resilience::new().quota_key(|request| request.path().starts_with("/search"));
    /// ```
    pub fn quota_key<K: Hash>(
        mut self,
        key: impl Fn(&RequestHead<'_>) -> K + Send + Sync + 'static,
    ) -> Self {
        self.quotas.key = Some(Arc::new(move |request| keyed::hash(&key(request))));
        self
    }

    /// Sends requests whatever quota the server has published.
    pub fn no_quota(mut self) -> Self {
        self.quotas.turn_off();
        self
    }

    /// Says that the reqwest client under this middleware has
    /// [`report_redirects`](crate::reqwest::report_redirects) as its redirect policy, and
    /// that nothing between the two moves a request to another task.
    ///
    /// Without it, a chain that you build yourself resends no write that has left.
    #[cfg(feature = "reqwest")]
    pub fn redirects_are_reported(mut self) -> Self {
        self.redirects_are_reported = true;
        self
    }

    /// Sends the caller's [`Criticality`](crate::Criticality) as `X-Criticality`.
    /// Only for servers that you trust with it.
    pub fn send_criticality(self) -> Self {
        self.send_criticality_as(names::CRITICALITY)
    }

    /// As [`send_criticality`](Self::send_criticality), under another name.
    pub fn send_criticality_as(mut self, header: HeaderName) -> Self {
        self.criticality = Some(header);
        self
    }

    /// Sends the time that each attempt has left as `X-Deadline-Ms`, in whole
    /// milliseconds and at least 1. Only for servers that you trust with it.
    pub fn send_deadline(self) -> Self {
        self.send_deadline_as(names::DEADLINE)
    }

    /// As [`send_deadline`](Self::send_deadline), under another name.
    pub fn send_deadline_as(mut self, header: HeaderName) -> Self {
        self.deadline = Some(header);
        self
    }
}

/// A client is registered by its policy.
impl registry::Sealed for &Resilience {
    fn __add(self) {
        registry::add_shared(self.policy.clone());
    }
}

/// [`Resilience::new`].
impl Default for Resilience {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Resilience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policy: &Policy = (*self.policy).borrow();
        f.debug_struct("Resilience")
            .field("policy", &policy.name())
            .field("buffer_body", &self.buffer)
            .field("send_criticality", &self.criticality)
            .field("send_deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}
