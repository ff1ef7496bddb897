//! The time of an uncontended rate permit, beside governor's `check`.

use std::num::NonZeroU32;

use governor::{Quota, RateLimiter};
use nresilience::Limiter;
use nresilience_benches::{medians, runtime, time};

const RATE: NonZeroU32 = NonZeroU32::new(1_000_000_000).unwrap();
/// The most that a limiter can have and still count each permit under its lock.
const SMALL_BURST: NonZeroU32 = NonZeroU32::new(1023).unwrap();
const PERMITS: u32 = 100_000;

fn main() {
    let runtime = runtime();
    for burst in [RATE, SMALL_BURST] {
        let ours = Limiter::per_second(RATE.get()).burst(burst.get());
        let theirs = RateLimiter::direct(Quota::per_second(RATE).allow_burst(burst));
        let acquire = || async { assert!(ours.acquire().await.is_ok()) };
        let check = || async { assert!(theirs.check().is_ok()) };
        let times = medians(vec![
            (
                "nresilience",
                Box::new(|| runtime.block_on(time(PERMITS, acquire))),
            ),
            (
                "governor",
                Box::new(|| runtime.block_on(time(PERMITS, check))),
            ),
        ]);
        println!("\nOne permit, with a burst of {burst}:");
        for (name, time) in &times {
            println!(
                "{name:<20}{time:>6.1} ns  {:>5.2} of governor",
                time / times[1].1
            );
        }
    }
}
