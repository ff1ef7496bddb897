//! What an attempt makes of its response: a verdict, and news for the quota.

use std::sync::atomic::Ordering;
use std::time::Duration;

use http::StatusCode;

use super::classifier::overrule;
use super::exchange::Exchange;
use super::quota::QuotaPermit;
use super::{Body, Host, Incoming, Outgoing, ResponseView, Route};
use crate::Verdict;
use crate::attempt::Outcome;
use crate::http::response::{Overruled, Redirected};
use crate::http::transport::TransportError;
use crate::http::wait::briefly;
use crate::http::{dialects, status};
use crate::sync::lock;

/// How much of a failed response's body is read for a classifier.
const FAILURE_BODY: usize = 64 << 10;

/// How long that may take. A timeout of the attempt would lose what the head has said.
const FAILURE_BODY_WAIT: Duration = Duration::from_secs(2);

/// How long a download that cannot resume, and may be silent, waits for its first bytes.
const FIRST_BYTES_WAIT: Duration = Duration::from_secs(2);

impl<R: Outgoing> Exchange<'_, R> {
    /// As [`conclude`](Self::conclude), for a client that may read the body in the attempt.
    pub(super) async fn read_and_conclude<I: Incoming>(
        &self,
        mut response: I,
        route: Route,
        permit: QuotaPermit,
    ) -> Outcome<I, I::Error> {
        let (buffer, mut seen) = (self.buffer(), None);
        // A download may stall before its first bytes too, under a policy with no attempt timeout.
        let stall = (self.options.download).and_then(|_| self.idle_timeout(&mut response));
        let may_be_silent = self.options.download.is_some()
            && stall.is_none()
            && !self.permit_resuming(&mut response);
        if self.client.classifier.is_some() {
            let mut open = response.open();
            let (status, body) = (open.status(), open.body_mut());
            if status.as_u16() >= 400 {
                let most = buffer.unwrap_or(0).max(FAILURE_BODY);
                briefly(FAILURE_BODY_WAIT, body.fill(most)).await;
            } else if let Some(most) = buffer {
                read_ahead::<I>(body, most, stall, may_be_silent).await;
                if let Some(error) = body.take_error() {
                    _ = self.judge(&mut I::close(open), route, permit, None);
                    return cut(error);
                }
            }
            seen = Some(body.buffered().clone());
            response = I::close(open);
        }
        let mut outcome = self.conclude(Ok(response), route, permit, seen.as_deref());
        if let Some(most) = buffer
            && outcome.verdict.is_ok()
            && let Ok(response) = outcome.result
        {
            let mut open = response.open();
            read_ahead::<I>(open.body_mut(), most, stall, may_be_silent).await;
            if let Some(error) = open.body_mut().take_error() {
                return cut(error);
            }
            outcome.result = Ok(I::close(open));
        }
        outcome
    }

    /// The outcome of `result`. The classifier is asked if there is a `body` to show it.
    #[inline(always)]
    pub(super) fn conclude<I: Incoming>(
        &self,
        mut result: Result<I, I::Error>,
        route: Route,
        permit: QuotaPermit,
        body: Option<&[u8]>,
    ) -> Outcome<I, I::Error> {
        let verdict = match &mut result {
            Ok(response)
                if response.status().as_u16() >= 400
                    || body.is_some()
                    || self.quota.reads(&permit, response.headers()) =>
            {
                self.judge(response, route, permit, body)
            }
            _ => Verdict::OK,
        };
        let status = super::spans::status_of(&result);
        let mut outcome = Outcome::classified(result, |_| verdict);
        (outcome.verdict, outcome.status) = (route.amend(outcome.verdict), status);
        outcome
    }

    /// The verdict of `response`, which also goes to the quota.
    #[inline(never)]
    fn judge(
        &self,
        response: &mut impl Incoming,
        route: Route,
        permit: QuotaPermit,
        body: Option<&[u8]>,
    ) -> Verdict {
        let (status, headers) = (response.status(), response.headers());
        let answer = dialects::answer(status, headers);
        // With a hedge, even the first copy may be the second to arrive.
        let is_copy = self.sent.load(Ordering::Relaxed) > 1;
        let conflict = is_copy && self.has_key && status == StatusCode::CONFLICT;
        let usual = match conflict && status::advice(headers) != Some(false) {
            // The server is still at work on another copy.
            true => Verdict::throttled().after_any(answer.retry_after),
            false => status::of_answer(status, headers, &answer),
        };
        let declared = (self.client.classifier.as_ref().zip(body)).and_then(|(classify, body)| {
            classify(&ResponseView {
                status,
                headers,
                body,
                verdict: usual,
            })
        });
        let (mut verdict, answer) = match declared {
            Some(declared) => overrule(usual, declared, answer),
            None => (usual, Some(answer)),
        };
        if declared.is_some() {
            response.extensions_mut().insert(Overruled(verdict));
        }
        if verdict.proves_unsent() {
            let extensions = response.extensions_mut();
            if route == Route::MaybeRedirected {
                extensions.insert(Redirected);
            } else if extensions.get::<Redirected>().is_some() {
                verdict = verdict.without_proof();
            }
        }
        let answer = answer.filter(|_| response.host().is_none_or(|host| self.is_ours(host)));
        match self.quota.settle(permit, &self.request, answer) {
            true => verdict.held(),
            false => verdict,
        }
    }

    fn is_ours(&self, host: Host<'_>) -> bool {
        match lock(&self.request).as_ref() {
            Some(request) => request.host() == Some(host),
            None => host.key() == self.host,
        }
    }
}

/// Reads just past `most` bytes of `body`. One that `may_be_silent` must not use up the attempt.
async fn read_ahead<I: Incoming>(
    body: &mut Body<I::Raw>,
    most: usize,
    stall: Option<Duration>,
    may_be_silent: bool,
) {
    match may_be_silent {
        true => briefly(FIRST_BYTES_WAIT, body.fill(most)).await,
        false => body.fill_within(most, stall).await,
    }
}

/// The outcome of an attempt whose response's body failed.
fn cut<I: Incoming>(error: TransportError) -> Outcome<I, I::Error> {
    Outcome::classified(Err(I::body_error(error)), |_| Verdict::OK)
}
