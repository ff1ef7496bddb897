//! The time that a policy adds to each item of a stream that is always ready.

use std::hint::black_box;
use std::io;
use std::time::Instant;

use futures_util::{Stream, StreamExt, stream};
use nresilience::resilient;
use nresilience_benches::{medians, runtime};

const ITEMS: u32 = 1000;

fn bare(after: u32) -> impl Stream<Item = io::Result<u32>> {
    stream::iter(after + 1..=ITEMS).map(|item| Ok(black_box(item)))
}

#[resilient(policy = "http", stream)]
async fn retried() -> io::Result<impl Stream<Item = io::Result<u32>>> {
    Ok(bare(0))
}

#[resilient(policy = "http", resume(after = |item| Some(*item)))]
async fn resumed(after: u32) -> io::Result<impl Stream<Item = io::Result<u32>>> {
    Ok(bare(after))
}

async fn per_item(open: impl Future<Output = io::Result<impl Stream>>) -> f64 {
    let began = Instant::now();
    let count = open.await.expect("it opens").count().await;
    assert_eq!(count, ITEMS as usize);
    began.elapsed().as_secs_f64() * 1e9 / f64::from(ITEMS)
}

fn main() {
    let runtime = runtime();
    let times = medians(vec![
        (
            "bare",
            Box::new(|| runtime.block_on(per_item(async { Ok(bare(0)) }))),
        ),
        ("stream", Box::new(|| runtime.block_on(per_item(retried())))),
        (
            "resume",
            Box::new(|| runtime.block_on(per_item(resumed(0)))),
        ),
    ]);
    for (name, time) in times {
        println!("{name:<20}{time:>6.1} ns");
    }
}
