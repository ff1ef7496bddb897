//! Servers, and the clients that call them.

mod fake;
mod in_memory;
mod nginx;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use fake::{Fake, get};
pub(crate) use in_memory::{in_memory, paced};
pub(crate) use nginx::Nginx;
use nresilience::http::Resilience;
use nresilience::reqwest::ClientWithMiddleware;
use nresilience::{Policy, PolicyBuilder};
pub(crate) use wire::{Closed, Reply, Server};

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn response(status: u16, headers: Headers<'_>) -> http::Response<String> {
    let mut response = http::Response::builder().status(status);
    for &(name, value) in headers {
        response = response.header(name, value.as_bytes());
    }
    response.body(String::new()).unwrap()
}

pub(crate) fn builder() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().no_proxy();
    // Loading the system's roots is slow, and fails where it has none.
    #[cfg(feature = "tls")]
    let builder = builder.tls_certs_only([]);
    builder
}

pub(crate) fn bare() -> reqwest::Client {
    builder().build().unwrap()
}

/// The `"http"` preset without its delays.
pub(crate) const fn quick() -> PolicyBuilder {
    Policy::http().no_backoff()
}

pub(crate) fn under(policy: PolicyBuilder) -> Resilience {
    Resilience::new().policy(policy.build())
}

pub(crate) fn client(resilience: Resilience) -> ClientWithMiddleware {
    nresilience::reqwest::build_client_with(builder(), Default::default(), resilience).unwrap()
}

/// A policy, and the `Debug` of each of its events.
pub(crate) fn overheard(policy: PolicyBuilder) -> (Policy, Arc<Mutex<Vec<String>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let log = events.clone();
    let policy = policy.build();
    let policy = policy.with_listener(move |event| log.lock().unwrap().push(format!("{event:?}")));
    (policy, events)
}
