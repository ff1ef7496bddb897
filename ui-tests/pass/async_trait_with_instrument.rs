//! `#[async_trait]`, `#[instrument]` and a policy in a field, together.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use nresilience::{Policy, resilient};

#[async_trait(?Send)]
trait Counter {
    async fn add(&mut self, step: u8, spare: Option<&mut u8>) -> io::Result<u8>;
    async fn finish(self: Box<Self>) -> io::Result<u8>;
}

#[derive(Clone)]
struct Remote {
    policy: Arc<Policy>,
    total: u8,
}

#[async_trait(?Send)]
impl Counter for Remote {
    #[resilient(policy = self.policy)]
    #[tracing::instrument(skip(self))]
    async fn add(&mut self, mut step: u8, spare: Option<&mut u8>) -> io::Result<u8> {
        step += spare.map_or(0, std::mem::take);
        self.total += step;
        Ok(self.total)
    }

    #[resilient(policy = self.policy)]
    async fn finish(mut self: Box<Self>) -> io::Result<u8> {
        self.total += 1;
        Ok(self.total)
    }
}

#[tokio::test]
async fn runs() {
    let policy = Arc::new(Policy::http().build());
    let mut remote = Box::new(Remote { policy, total: 1 });
    assert_eq!(remote.add(2, Some(&mut 3)).await.unwrap(), 6);
    assert_eq!(remote.finish().await.unwrap(), 7);
}
