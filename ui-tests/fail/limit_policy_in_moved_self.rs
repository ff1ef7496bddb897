use std::io;

use nresilience::{Policy, resilient};

use std::sync::Arc;

struct Client {
    policy: Policy,
}

impl Client {
    #[resilient(policy = self.policy)]
    async fn fetch(self: Arc<Self>) -> io::Result<Arc<Self>> {
        Ok(self)
    }
}

fn main() {}
