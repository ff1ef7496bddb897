use std::io;

use futures_util::{Stream, stream};
use nresilience::resilient;

#[resilient(resume(after = |id| Some(*id)))]
async fn events() -> io::Result<impl Stream<Item = io::Result<u64>>> {
    Ok(stream::iter([Ok(1)]))
}

fn main() {}
