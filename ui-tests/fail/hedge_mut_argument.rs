use std::io;

use nresilience::resilient;

#[resilient(hedge)]
async fn fetch(log: &mut Vec<u8>) -> io::Result<()> {
    log.push(1);
    Ok(())
}

fn main() {}
