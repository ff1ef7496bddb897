//! A layer for any service whose request is `Clone`.

use std::borrow::Borrow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, future};

use tower_layer::Layer;
use tower_service::Service;

use super::ResponseFuture;
use crate::attempt::permit::LimiterSet;
use crate::attempt::{Outcome, step};
use crate::drive::Execution;
use crate::machine::BodyKind;
use crate::policy::Plan;
use crate::{Classify, Failure, Limiter, Policy, Verdict};

/// Runs each request to a service as a call under a policy.
///
/// The request is cloned for each attempt. The service's error must be
/// [`Classify`](trait@Classify), as tower's `BoxError` is, and any response is a
/// success. To judge results otherwise, put a `map_result` inside this layer.
///
/// ```
/// use nresilience::tower::PolicyLayer;
/// use nresilience::{Limiter, Policy};
/// use std::io;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// static CACHE: Policy = Policy::builder().name("cache").build();
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let cache = ServiceBuilder::new()
///     .layer(PolicyLayer::new(&CACHE).limit(Limiter::concurrency(8)))
///     .service_fn(|key: String| async move { io::Result::Ok(key.len()) });
/// assert_eq!(cache.oneshot("bolts".to_owned()).await?, 5);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct PolicyLayer {
    policy: Arc<dyn Borrow<Policy> + Send + Sync>,
    limiters: LimiterSet,
}

impl PolicyLayer {
    /// A layer for a `&'static Policy`, a `Policy` or an `Arc<Policy>`.
    pub fn new(policy: impl Borrow<Policy> + Send + Sync + 'static) -> Self {
        Self {
            policy: Arc::new(policy),
            limiters: LimiterSet::default(),
        }
    }

    /// Makes each attempt hold a permit of `limiter`: a `&'static Limiter`, a
    /// `Limiter` or an `Arc<Limiter>`. Call it again to add another. An attempt
    /// takes all its permits or none.
    pub fn limit(mut self, limiter: impl Borrow<Limiter> + Send + Sync + 'static) -> Self {
        self.limiters.add(limiter);
        self
    }

    fn policy(&self) -> &Policy {
        (*self.policy).borrow()
    }
}

impl fmt::Debug for PolicyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyLayer")
            .field("policy", &self.policy().name())
            .finish_non_exhaustive()
    }
}

impl<S> Layer<S> for PolicyLayer {
    type Service = PolicyService<S>;

    fn layer(&self, inner: S) -> PolicyService<S> {
        PolicyService {
            inner,
            layer: Arc::new(self.clone()),
        }
    }
}

/// The service of a [`PolicyLayer`].
#[derive(Clone, Debug)]
pub struct PolicyService<S> {
    inner: S,
    layer: Arc<PolicyLayer>,
}

impl<S, R> Service<R> for PolicyService<S>
where
    S: Service<R> + Clone + Send + 'static,
    S::Response: Send,
    S::Error: Classify + Send,
    S::Future: Send,
    R: Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Failure<S::Error>;
    type Future = ResponseFuture<S::Response, S::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let (inner, layer) = (self.inner.clone(), self.layer.clone());
        ResponseFuture(Box::pin(async move {
            let limiters = &layer.limiters;
            let operation = move || attempt(limiters, inner.clone(), request.clone());
            Execution::new(Plan::new(layer.policy()), BodyKind::Plain, false, operation).await
        }))
    }
}

async fn attempt<S: Service<R, Error: Classify>, R>(
    limiters: &LimiterSet,
    mut service: S,
    request: R,
) -> Outcome<S::Response, S::Error> {
    let mut ready = Ok(());
    step::steps! {
        queue(permits) {
            let permits = limiters.acquire().await;
            if permits.is_ok() {
                ready = future::poll_fn(|cx| service.poll_ready(cx)).await;
            }
            permits
        }
        body {
            match ready {
                Ok(()) => {
                    let call = async { service.call(request).await };
                    Outcome::classified(step::holding(&mut permits, call).await, |_| Verdict::OK)
                }
                Err(error) => Outcome::unsent(error),
            }
        }
    }
}
