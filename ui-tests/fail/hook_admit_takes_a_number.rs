use std::io;

use nresilience::{Verdict, resilient};

fn gate(_: u32) -> Verdict {
    Verdict::OK
}

#[resilient(admit = gate)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
