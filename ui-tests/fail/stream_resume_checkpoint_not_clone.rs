use std::io;

use futures_util::{Stream, stream};
use nresilience::resilient;

struct Cursor(u64);

#[resilient(resume(after = |id| Some(Cursor(*id))))]
async fn events(after: Cursor) -> io::Result<impl Stream<Item = io::Result<u64>>> {
    Ok(stream::iter([Ok(after.0)]))
}

fn main() {}
