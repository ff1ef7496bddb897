use std::io;

use futures_util::{Stream, stream};
use nresilience::{Policy, resilient};

static ONCE: Policy = Policy::http().repeatable(false).build();

#[resilient(policy = ONCE, resume(after = |id| Some(*id)))]
async fn events(after: u64) -> io::Result<impl Stream<Item = io::Result<u64>>> {
    Ok(stream::iter([Ok(after)]))
}

fn main() {}
