use std::io;

use futures_util::{Stream, stream};
use nresilience::resilient;

#[resilient(stream)]
async fn events() -> io::Result<impl Stream<Item = u64>> {
    Ok(stream::iter(0..9))
}

fn main() {}
