use std::io;

use nresilience::{Failure, Policy};

async fn refresh() {}

fn fetch(policy: &Policy) -> Result<(), Failure<io::Error>> {
    let call = policy.blocking(|| Ok(())).before_attempt(refresh);
    call.call()
}

fn main() {}
