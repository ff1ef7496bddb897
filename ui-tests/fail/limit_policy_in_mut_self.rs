use std::io;

use nresilience::{Policy, resilient};

struct Client {
    policy: Policy,
    calls: u32,
}

impl Client {
    #[resilient(policy = self.policy)]
    async fn fetch(&mut self) -> io::Result<()> {
        self.calls += 1;
        Ok(())
    }
}

fn main() {}
