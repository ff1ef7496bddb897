//! Programs that many users of these vendors have.

use futures_util::future::join_all;

use crate::compare::Totals;
use crate::meters::Rule::Refilling;
use crate::models::*;
use crate::network::{Call, Reply, Run};
use crate::support::{ms, secs};

fn numbered(calls: impl IntoIterator<Item = Call>) -> Vec<Call> {
    (calls.into_iter().enumerate())
        .map(|(id, call)| Call { id, ..call })
        .collect()
}

/// The calls completed and the requests throttled, of the bare client and then of ours.
fn outcome(bare: &Run, ours: &Run) -> [(usize, usize); 2] {
    let mut totals = Totals::default();
    totals.add("scenario", bare, ours);
    let failed: Vec<_> = ours
        .endings()
        .into_iter()
        .filter(|it| it.result.is_err())
        .collect();
    assert_eq!(
        totals.displaced + totals.before_a_probe,
        0,
        "{totals:?} {failed:?}"
    );
    [bare, ours].map(|run| (run.completed(), run.throttled()))
}

async fn at_their_times(vendor: &Vendor, calls: &[Call]) -> [(usize, usize); 2] {
    let bare = Run::bare(vendor).make_all(calls).await;
    outcome(&bare, &Run::ours(vendor).make_all(calls).await)
}

/// Each worker makes its share of the calls, one after another.
async fn by_workers(workers: usize, vendor: &Vendor, calls: &[Call]) -> [(usize, usize); 2] {
    let work = async |run: Run| {
        let worker = async |first| {
            for call in calls.iter().skip(first).step_by(workers) {
                run.make(call.clone()).await;
            }
        };
        join_all((0..workers).map(worker)).await;
        run
    };
    let bare = work(Run::bare(vendor)).await;
    outcome(&bare, &work(Run::ours(vendor)).await)
}

#[tokio::test(start_paused = true)]
async fn a_hundred_urls_under_one_quota_of_twenty_in_two_seconds() {
    for prefix in ["/items/", "/"] {
        let calls = numbered((0..100).map(|index| Call {
            start: ms(if index == 0 { 0 } else { 50 }),
            ..Call::get(format!("{prefix}{index}"))
        }));
        assert_eq!(
            at_their_times(&DRAFT_07, &calls).await,
            [(20, 80), (100, 4)]
        );
        for workers in [1, 10] {
            let [_, (completed, throttled)] = by_workers(workers, &DRAFT_07, &calls).await;
            assert!(
                completed == 100 && throttled <= 10,
                "{workers}: {completed}, {throttled}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hundred_urls_from_a_cold_start_do_not_run_out_of_retry_budget() {
    let calls = numbered((0..100).map(|index| Call::get(format!("/items/{index}"))));
    let [bare, ours] = at_their_times(&DRAFT_07, &calls).await;
    assert_eq!((bare, ours), ((20, 80), (100, 83)));
}

/// 500 requests a minute, of which another program has just taken all but ten.
const NEARLY_EMPTY: Vendor = Vendor {
    serve: |meters, call| {
        let rule = Refilling(500, 60.0);
        let cost = if call.id == 0 { 490 } else { 1 };
        let count = meters.charge("requests".into(), rule, cost);
        Reply::new(if count.allowed { 200 } else { 429 })
            .with("x-ratelimit-limit-requests", count.limit)
            .with("x-ratelimit-remaining-requests", count.remaining)
            .with("x-ratelimit-reset-requests", format!("{:.3}s", count.reset))
    },
    ..OPENAI
};

#[tokio::test(start_paused = true)]
async fn ten_workers_whose_bodies_all_differ() {
    for (vendor, work) in [
        (&NEARLY_EMPTY, 0),
        (&NEARLY_EMPTY, 700),
        (&OPENAI, 2000),
        (&ANTHROPIC, 2000),
    ] {
        let calls = numbered((0..300).map(|index| Call {
            work: ms(work + index * 37 % 100),
            tokens: 100,
            ..Call::post("/v1/responses", "large")
        }));
        let [bare, ours] = by_workers(10, vendor, &calls).await;
        println!("{}, {work} ms: {bare:?} {ours:?}", vendor.name);
        assert!(
            bare.1 > 50 && ours.0 == 300 && ours.1 <= 10,
            "{work}: {bare:?} {ours:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn ten_workers_under_a_limit_of_tokens() {
    for vendor in [&OPENAI, &ANTHROPIC] {
        let calls = numbered((0..200).map(|index| Call {
            work: ms(2000 + index * 37 % 100),
            tokens: 700,
            ..Call::post("/v1/responses", "large")
        }));
        let [bare, ours] = by_workers(10, vendor, &calls).await;
        assert!(
            ours.0 == 200 && ours.1 <= 10 && bare.1 > 100,
            "{bare:?} {ours:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn one_resource_is_spent_while_another_is_in_use() {
    let every = |gap: u64, count: u64, path: &'static str| {
        (0..count).map(move |index| Call {
            start: ms(gap * index),
            ..Call::get(format!("{path}{index}"))
        })
    };
    let calls = numbered(every(250, 100, "/repos/a/").chain(every(100, 250, "/search/code?q=")));
    // The one that widens the hold, and the probes after 5 s and 15 s.
    assert_eq!(
        at_their_times(&GITHUB, &calls).await,
        [(130, 220), (130, 3)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_throttled_model_leaves_the_fallback_free() {
    let call = |start, model| Call {
        start: secs(start),
        tokens: 19_000,
        ..Call::post("/v1/messages", model)
    };
    let calls = numbered([call(0, "large"), call(1, "large"), call(2, "small")]);
    assert_eq!(at_their_times(&ANTHROPIC, &calls).await, [(2, 1), (2, 1)]);
}
