use std::io;

use futures_util::stream::{Empty, empty};
use nresilience::resilient;

#[resilient(stream)]
async fn events() -> io::Result<Empty<io::Result<u64>>> {
    Ok(empty())
}

fn main() {}
