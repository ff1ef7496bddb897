use std::io;

use nresilience::{Verdict, resilient};

#[resilient(admit = async || nresilience::Verdict::OK)]
fn fetch() -> io::Result<Verdict> {
    Ok(Verdict::OK)
}

fn main() {}
