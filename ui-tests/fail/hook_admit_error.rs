use std::io;

use nresilience::{Verdict, resilient};

struct Closed;

fn gate() -> Result<Verdict, Closed> {
    Err(Closed)
}

#[resilient(admit = gate)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
