use std::io;

use nresilience::Policy;

static POLICY: Policy = Policy::builder().build();

async fn fill(buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.push(1);
    Ok(())
}

async fn fetch(buffer: &mut Vec<u8>) {
    _ = POLICY.run(|| fill(buffer)).await;
}

fn main() {}
