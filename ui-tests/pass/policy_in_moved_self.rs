//! A body that moves `self` can have its policy through an `Arc` of its own.

use std::io;
use std::sync::Arc;

use nresilience::{Policy, resilient};

struct Client {
    policy: Arc<Policy>,
}

impl Client {
    #[resilient(policy = Arc::clone(&self.policy))]
    async fn fetch(self: Arc<Self>) -> io::Result<Arc<Self>> {
        Ok(self)
    }
}

#[tokio::test]
async fn runs() {
    let policy = Arc::new(Policy::http().build());
    let client = Arc::new(Client { policy }).fetch().await.unwrap();
    assert_eq!(Arc::strong_count(&client.policy), 1);
}
