use std::io;

use futures_util::{Stream, stream};
use nresilience::resilient;

#[resilient(policy = "database", resume(after = |id| Some(*id)))]
async fn events(after: u64) -> io::Result<impl Stream<Item = io::Result<u64>>> {
    Ok(stream::iter([Ok(after)]))
}

fn main() {}
