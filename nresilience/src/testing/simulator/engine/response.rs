//! What a service's caller hears when one of the service's own calls has failed.

use std::time::Duration;

use crate::testing::ScriptError;
use crate::{Classify, Error, ErrorKind, Safeguard, Verdict, VerdictKind};

/// The verdict of the response that `HandlerError` gives: a 500, 503 or 504. Only a
/// permanent error is passed on as it is, as a handler passes on a 404.
pub(super) fn to(error: &ScriptError) -> Verdict {
    match error {
        ScriptError::Library(error) => to_library_error(error),
        ScriptError::Scripted(verdict)
            if verdict.kind() == VerdictKind::Permanent && !verdict.is_final_failure() =>
        {
            Verdict::PERMANENT
        }
        ScriptError::Scripted(_) => Verdict::TRANSIENT,
    }
}

fn to_library_error(error: &Error) -> Verdict {
    let verdict = error.verdict();
    // `Retry-After` is in whole seconds.
    let pushback = (error.retry_after().or(verdict.retry_after()))
        .filter(|wait| !wait.is_zero())
        .map(|wait| {
            wait.as_secs()
                .saturating_add(u64::from(wait.subsec_nanos() > 0))
        })
        .map(Duration::from_secs);
    match (error.kind(), verdict.kind(), pushback) {
        (ErrorKind::AttemptTimeout | ErrorKind::DeadlineExceeded, ..) => {
            Verdict::TRANSIENT.out_of_time().after_any(pushback)
        }
        (_, VerdictKind::Transient | VerdictKind::Throttled, Some(wait)) => {
            Verdict::throttled().after(wait)
        }
        _ => Verdict::TRANSIENT,
    }
}

/// The same response with `x-should-retry: false`, and `x-retries-spent` if that is the reason.
pub(super) fn with_advice(verdict: Verdict, reason: Safeguard) -> Verdict {
    match (verdict.kind(), reason) {
        (VerdictKind::Ok | VerdictKind::Permanent, _) => verdict,
        (_, Safeguard::NestedRetries) => verdict.with_retries_spent(),
        _ => verdict.declined(true),
    }
}

#[cfg(all(test, feature = "tower"))]
mod tests {
    use super::*;
    use crate::error::Cause;

    #[test]
    fn verdicts_are_those_of_the_real_responses() {
        let millis = Duration::from_millis;
        let waits = [None, Some(millis(0)), Some(millis(200)), Some(millis(2001))];
        let causes = || {
            [
                Cause::AttemptTimeout(millis(5)),
                Cause::InheritedDeadline,
                Cause::BreakerOpen,
                Cause::Refused("limiter".into()),
                Cause::NotAdmitted(Verdict::TRANSIENT),
                Cause::NotAdmitted(Verdict::PERMANENT),
                Cause::AlreadyStarted,
            ]
        };
        let all = |verdict: Verdict| {
            (
                verdict,
                verdict.is_out_of_time(),
                verdict.is_final_failure(),
                verdict.has_retries_spent(),
            )
        };
        for (cause, wait) in waits
            .into_iter()
            .flat_map(|wait| causes().map(|it| (it, wait)))
        {
            let error = wait
                .into_iter()
                .fold(Error::new(cause), Error::or_retry_after);
            let mut real = http::Response::<String>::from(error.clone());
            let simulated = to_library_error(&error);
            assert_eq!(all(simulated), all(real.verdict()), "{error}");
            (real.headers_mut()).insert("x-should-retry", "false".parse().unwrap());
            let advised = |reason| all(with_advice(simulated, reason));
            assert_eq!(advised(Safeguard::NestedWork), all(real.verdict()));
            (real.headers_mut()).insert("x-retries-spent", "true".parse().unwrap());
            assert_eq!(advised(Safeguard::NestedRetries), all(real.verdict()));
        }
    }
}
