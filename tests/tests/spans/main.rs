//! Spans, as `tracing-opentelemetry` exports them.
#![cfg(feature = "operate")]

mod calls;
mod combined;
mod endings;
#[cfg(feature = "server")]
mod grpc;
#[cfg(feature = "http")]
mod http;
mod streams;
mod trace;

use nresilience::{Classify, Failure, Policy, PolicyBuilder};
use nresilience_tests::{Dependency, Said, exact};

/// The default preset with spans, and without jitter.
const fn spanned(name: &'static str) -> PolicyBuilder {
    exact().name(name).spans(true)
}

/// An error whose text events carry.
#[derive(Debug, thiserror::Error, Classify)]
#[error(transparent)]
struct Derived(Said);

/// One call, whose body has a span of its own.
async fn call(policy: &Policy, dependency: &Dependency) -> Result<usize, Failure<Derived>> {
    policy.run(|| request(dependency)).await
}

#[tracing::instrument(skip_all)]
async fn request(dependency: &Dependency) -> Result<usize, Derived> {
    dependency.request().await.map_err(Derived)
}
