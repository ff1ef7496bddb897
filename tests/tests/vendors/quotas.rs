//! Random traffic, from well within a vendor's quota to several times as much.

use fastrand::Rng;

use crate::compare::Totals;
use crate::models::*;
use crate::network::{Call, Run};
use crate::support::ms;

/// A first call of each user's, and then a few jobs, each a burst or a stream of calls.
fn traffic(vendor: &Vendor, random: &mut Rng) -> Vec<Call> {
    let mut calls: Vec<_> = (0..2)
        .map(|user| Call {
            user,
            ..(vendor.call)(random)
        })
        .collect();
    for _ in 0..random.usize(2..6) {
        let (start, user) = (random.u64(1000..60_000), u8::from(random.u8(..4) == 0));
        let (gap, slowest) = (
            [0, 20, 100, 500][random.usize(..4)],
            [20, 300, 3000][random.usize(..3)],
        );
        let kind = random.bool().then(|| (vendor.call)(random));
        for index in 0..random.u64(5..90) {
            calls.push(Call {
                start: ms(start + index * gap),
                user,
                transit: ms(random.u64(5..30)),
                work: ms(random.u64(..slowest)),
                ..kind.clone().unwrap_or_else(|| (vendor.call)(random))
            });
        }
    }
    (calls.into_iter().enumerate())
        .map(|(id, call)| Call { id, ..call })
        .collect()
}

async fn compare(vendor: &Vendor) -> Totals {
    let mut totals = Totals::default();
    for seed in crate::seeds(10) {
        // The library's jitter draws from the thread's generator.
        fastrand::seed(seed);
        let calls = traffic(vendor, &mut Rng::with_seed(seed));
        let bare = Run::bare(vendor).make_all(&calls).await;
        let ours = Run::ours(vendor).make_all(&calls).await;
        totals.add(&format!("{}, seed {seed}", vendor.name), &bare, &ours);
    }
    println!("{}: {totals:?}", vendor.name);
    let [bare, ours] = totals.completed;
    assert!(
        bare < totals.calls * 19 / 20,
        "the quota hardly mattered: {totals:?}"
    );
    assert!(ours >= bare, "{totals:?}");
    assert!(totals.before_a_probe <= totals.calls / 20, "{totals:?}");
    assert!(totals.displaced <= totals.calls / 10, "{totals:?}");
    assert!(totals.writes_cut <= totals.calls / 200, "{totals:?}");
    totals
}

/// Also checks that the bare client is throttled `times` as often, at least.
async fn compare_throttling(vendor: &Vendor, times: usize) {
    let totals = compare(vendor).await;
    assert!(
        totals.throttled[1] * times <= totals.throttled[0],
        "{totals:?}"
    );
}

/// Nothing outside the body tells two models apart, so room in one lets requests
/// for the other go. Only with one model is much throttling avoided.
async fn compare_models(vendor: Vendor) {
    compare(&vendor).await;
    let call = |random: &mut Rng| Call {
        subject: "large",
        ..(OPENAI.call)(random)
    };
    compare_throttling(&Vendor { call, ..vendor }, 3).await;
}

#[tokio::test(start_paused = true)]
async fn github() {
    compare_throttling(&GITHUB, 3).await;
}

#[tokio::test(start_paused = true)]
async fn gitlab() {
    compare_throttling(&GITLAB, 3).await;
}

#[tokio::test(start_paused = true)]
async fn discord() {
    compare_throttling(&DISCORD, 3).await;
}

#[tokio::test(start_paused = true)]
async fn openai() {
    compare_models(OPENAI).await;
}

#[tokio::test(start_paused = true)]
async fn anthropic() {
    compare_models(ANTHROPIC).await;
}

#[tokio::test(start_paused = true)]
async fn sliding_windows_behind_a_cache() {
    compare_throttling(&IETF, 3).await;
}

#[tokio::test(start_paused = true)]
async fn fixed_windows() {
    compare_throttling(&DRAFT_07, 3).await;
}

#[tokio::test(start_paused = true)]
async fn only_retry_after() {
    compare_throttling(&RETRY_AFTER, 2).await;
}

/// With nothing published there is nothing to hold by, and each retry may be throttled too.
#[tokio::test(start_paused = true)]
async fn stripe() {
    compare(&STRIPE).await;
}
