use std::io;

use nresilience::resilient;

#[resilient]
async fn fetch(logs: Vec<&mut String>) -> io::Result<()> {
    for log in logs {
        log.clear();
    }
    Ok(())
}

fn main() {}
