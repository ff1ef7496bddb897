//! Answers and bodies that take their time.

use std::time::Duration;

use fastrand::Rng;

use crate::compare::Totals;
use crate::models::DRAFT_07;
use crate::network::{Call, Run};
use crate::support::{ms, secs};

fn call(id: usize, random: &mut Rng) -> Call {
    let mut gaps = |most: u64| -> Vec<Duration> {
        (0..random.usize(1..6))
            .map(|_| ms(random.u64(..most)))
            .collect()
    };
    let call = match id % 5 {
        // An event stream, or a watch.
        0 => Call {
            gaps: gaps(600_000),
            ..Call::get("/events")
        },
        // A download that keeps moving.
        1 => Call {
            gaps: gaps(9_000),
            has_length: true,
            ..Call::get("/files/1")
        },
        // A read or a write that takes most of the deadline.
        2 => Call {
            work: ms(random.u64(..29_000)),
            ..Call::post("/reports", "report").method(["GET", "POST", "PUT"][id % 3])
        },
        // A request that says how long it may take.
        _ => Call {
            timeout: Some(secs(300)),
            gaps: gaps(30_000),
            has_length: random.bool(),
            work: ms(random.u64(..120_000)),
            ..Call::post("/exports", "export").method(["GET", "POST"][id % 2])
        },
    };
    let start = ms(random.u64(..60_000));
    Call { id, start, ..call }
}

#[tokio::test(start_paused = true)]
async fn slow_and_silent_answers_complete() {
    let mut totals = Totals::default();
    for seed in crate::seeds(5) {
        let random = &mut Rng::with_seed(seed);
        let calls: Vec<_> = (0..40).map(|id| call(id, random)).collect();
        let bare = Run::bare(&DRAFT_07).make_all(&calls).await;
        let ours = Run::ours(&DRAFT_07).make_all(&calls).await;
        totals.add(&format!("seed {seed}"), &bare, &ours);
    }
    assert_eq!(totals.completed, [totals.calls; 2]);
}
