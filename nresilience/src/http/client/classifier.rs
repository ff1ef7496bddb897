//! A client's own verdicts.

use std::fmt;

use http::{HeaderMap, StatusCode};

use crate::control::quota::{Answer, Reply};
use crate::{Verdict, VerdictKind};

pub(super) type Classifier = dyn Fn(&ResponseView<'_>) -> Option<Verdict> + Send + Sync;

/// A response, as [`Resilience::classify`](super::Resilience::classify) sees it.
#[derive(Clone)]
pub struct ResponseView<'a> {
    pub(super) status: StatusCode,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a [u8],
    pub(super) verdict: Verdict,
}

impl<'a> ResponseView<'a> {
    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Its headers.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers
    }

    /// As much of its body as has been read: the first 64 KiB of a 4xx or 5xx, and of any
    /// response what [`buffer_body`](super::Resilience::buffer_body) reads.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// The verdict that it has unless it is overruled.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }
}

/// Neither the headers nor the body, which may hold secrets.
impl fmt::Debug for ResponseView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseView")
            .field("status", &self.status)
            .field("verdict", &self.verdict)
            .finish_non_exhaustive()
    }
}

/// The verdict of a response that was `declared` in place of its `usual` one, and what is
/// then left of its `answer` for the quota.
///
/// A classifier says what kind of result it is. It does not undo what the server has said:
/// how long to wait, and that the work was not carried out.
pub(super) fn overrule(
    usual: Verdict,
    declared: Verdict,
    mut answer: Answer,
) -> (Verdict, Option<Answer>) {
    let pushback = (declared.retry_after().or(usual.retry_after())).or(answer.retry_after);
    let mut verdict = match declared.kind() {
        VerdictKind::Transient | VerdictKind::Throttled => declared.after_any(pushback),
        VerdictKind::Ok | VerdictKind::Permanent => declared,
    };
    if usual.proves_unsent() {
        verdict = verdict.not_carried_out();
    }
    match declared.kind() {
        // Waiting would not help it, so it says nothing of when others may go.
        VerdictKind::Permanent => return (verdict, None),
        _ if declared == usual => {}
        VerdictKind::Throttled => {
            answer.reply = Reply::Throttled;
            answer.retry_after = declared.retry_after().or(answer.retry_after);
        }
        VerdictKind::Transient => answer.reply = Reply::Failed,
        VerdictKind::Ok => answer.reply = Reply::Served,
    }
    (verdict, Some(answer))
}
