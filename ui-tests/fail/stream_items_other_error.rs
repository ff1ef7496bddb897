use std::io;

use futures_util::{Stream, stream};
use nresilience::resilient;

#[resilient(stream)]
async fn events() -> io::Result<impl Stream<Item = Result<u64, String>>> {
    Ok(stream::iter([Ok(1)]))
}

fn main() {}
