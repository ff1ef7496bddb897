//! A policy and a limiter that the receiver owns.

use std::io;
use std::sync::Arc;

use nresilience::{Limiter, Policy, resilient};

struct Client {
    policy: Policy,
    limiter: Limiter,
}

impl Client {
    #[resilient(policy = self.policy, limit = self.limiter, attempts = 2)]
    async fn fetch(self: Arc<Self>) -> io::Result<usize> {
        Ok(Arc::strong_count(&self))
    }
}

#[tokio::test]
async fn runs() {
    let (policy, limiter) = (Policy::http().build(), Limiter::concurrency(1));
    assert_eq!(
        Arc::new(Client { policy, limiter }).fetch().await.unwrap(),
        1
    );
}
