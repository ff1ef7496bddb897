use std::io;

use futures_util::{Stream, stream};
use nresilience::{Hedge, Policy, resilient};

static HEDGED: Policy = Policy::http().hedge(Hedge::new()).build();

#[resilient(policy = HEDGED, stream)]
async fn events(after: u64) -> io::Result<impl Stream<Item = io::Result<u64>>> {
    Ok(stream::iter([Ok(after)]))
}

fn main() {}
