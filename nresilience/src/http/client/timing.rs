//! How long one request may take.

use std::time::Duration;

use super::{Outgoing, upload};
use crate::Error;
use crate::attempt::nesting;
use crate::attempt::progress::ProgressHandle;
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::policy::Plan;
use crate::settings::{Bounds, finite};
use crate::time;
use crate::timestamp::Timestamp;

const LONGEST_STALL: Duration = Duration::from_secs(60);

/// The bounds of a policy, as one request changes them.
pub(super) struct Timing {
    pub(super) bounds: Bounds,
    /// Whether `bounds` are not the policy's.
    pub(super) is_changed: bool,
    /// When the request's own timeout expires.
    pub(super) expiry: Option<Timestamp>,
    /// How long the body of the response may be silent.
    idle_timeout: Option<Duration>,
    /// Whether that holds even for a body of unknown length.
    idle_timeout_is_written: bool,
}

impl Timing {
    /// For a request that starts now. The presets of the calls around it make room for it too.
    pub(super) fn start(plan: &Plan<'_>, request: &impl Outgoing) -> Self {
        let (bounds, written) = (plan.bounds(), plan.idle_timeout());
        let of_attempt = bounds.attempt_timeout.min(bounds.deadline).duration();
        let mut this = Self {
            bounds,
            is_changed: false,
            expiry: None,
            idle_timeout: finite(written.or(of_attempt)),
            idle_timeout_is_written: written.is_some(),
        };
        let upload = upload::time_for(request.body_in_memory().map_or(0, <[u8]>::len));
        if let Some(timeout) = request.timeout() {
            let expiry = time::now().plus(timeout);
            (this.bounds, this.is_changed) = (bounds.replaced_by(Elapsed::at(timeout)), true);
            (this.expiry, this.idle_timeout) = (Some(expiry), finite(written));
            // A shorter one leaves an enclosing attempt as it is, or a loop would never be cut.
            let (_, (_, enclosing_allowance)) = nesting::deadlines();
            if Elapsed::at(timeout) >= enclosing_allowance {
                ProgressHandle::current().report(expiry);
            }
        } else if !upload.is_zero() {
            (this.bounds, this.is_changed) = (bounds.extended(Elapsed::at(upload)), true);
            ProgressHandle::current().report(time::now().plus(upload));
        }
        this
    }

    /// An event stream or a watch has no length, and is silent while nothing happens. A body
    /// that `resumes` loses nothing by being cut, so it has a bound even if the policy has none.
    pub(super) fn idle_timeout(&self, has_known_length: bool, resumes: bool) -> Option<Duration> {
        match self.idle_timeout {
            timeout if self.idle_timeout_is_written => timeout,
            None if resumes && self.expiry.is_none() => Some(LONGEST_STALL),
            timeout => timeout.filter(|_| has_known_length || resumes),
        }
    }

    /// Whether `error` is the expiry of the request's own timeout.
    pub(super) fn is_expiry(&self, error: &Error) -> bool {
        matches!(error.cause(), Cause::Deadline(_))
            && self.expiry.is_some_and(|expiry| expiry <= time::now())
    }

    /// Whether `error` comes from a bound that nobody wrote.
    pub(super) fn is_from_preset(&self, error: &Error) -> bool {
        match error.cause() {
            Cause::AttemptTimeout(_) => self.bounds.timeout_is_preset,
            Cause::Deadline(_) => self.bounds.deadline_is_preset,
            _ => false,
        }
    }
}
