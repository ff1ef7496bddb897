//! Knowing that reqwest followed no redirect.
//!
//! A POST that is served and redirected to a page that then refuses the connect,
//! or answers 429, looks like one that was never carried out: reqwest gives the
//! error the first URL, and a redirect may lead back to the same one.

use std::cell::Cell;

use reqwest::redirect::Policy;

use crate::attempt::nesting;
use crate::machine::{Effect, Footprint, Retries};

thread_local! {
    /// While [`watch`] polls a request: whether it has been redirected.
    static REDIRECTED: Cell<Option<bool>> = const { Cell::new(None) };
}

/// `policy`, which also tells this library of each redirect.
///
/// A 429 or a failed connect then proves nothing once a request has been redirected.
/// [`build_client`](super::build_client) installs it for you. Use it yourself in a chain
/// of middleware that you build, with
/// [`Resilience::redirects_are_reported`](crate::http::Resilience::redirects_are_reported),
/// or in a plain client that is called under `repeatable = "if_unsent"`.
///
/// ```
/// use nresilience::http::Resilience;
/// use nresilience::reqwest::{report_redirects, reqwest_middleware};
/// use reqwest::redirect::Policy;
///
/// let client = reqwest::Client::builder().redirect(report_redirects(Policy::default())).build()?;
/// let client = reqwest_middleware::ClientBuilder::new(client)
///     .with(Resilience::new().redirects_are_reported())
///     .build();
/// # Ok::<(), reqwest::Error>(())
/// ```
pub fn report_redirects(policy: Policy) -> Policy {
    // reqwest asks the policy while it polls the request, so this runs inside the attempt.
    Policy::custom(move |redirect| {
        match REDIRECTED.get() {
            Some(_) => REDIRECTED.set(Some(true)),
            // To any other call, the request that was answered is an earlier step of its body.
            None => nesting::report(None, Footprint::of(Effect::Repeatable, Retries::Left)),
        }
        policy.redirect(redirect)
    })
}

/// Polls a request with `poll`, and sets `redirected` if [`report_redirects`] meets a redirect.
pub(super) fn watch<T>(redirected: &mut bool, poll: impl FnOnce() -> T) -> T {
    let outer = REDIRECTED.replace(Some(false));
    let _watching = Watching { outer, redirected };
    poll()
}

/// Ends one poll, even if it panics.
struct Watching<'a> {
    outer: Option<bool>,
    redirected: &'a mut bool,
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        let seen = REDIRECTED.get() == Some(true);
        *self.redirected |= seen;
        REDIRECTED.set(self.outer.map(|outer| outer || seen));
    }
}
