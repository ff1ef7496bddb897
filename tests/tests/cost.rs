//! What a call costs in allocations and in the size of its future.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use allocation_counter::{AllocationInfo, measure};
use nresilience::{Attempt, Ceiling, Hedge, Limiter, Policy, Verdict, resilient};
use nresilience_tests::{ms, secs};

/// Holds `N` bytes across one suspension.
async fn body<const N: usize>() -> io::Result<u8> {
    let held = [1; N];
    let mut suspended = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut suspended, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
    Ok(std::hint::black_box(&held)[0])
}

async fn bare<const N: usize>() -> io::Result<u8> {
    body::<N>().await
}

#[resilient(policy = "http")]
async fn annotated<const N: usize>() -> io::Result<u8> {
    body::<N>().await
}

fn admit_all(attempt: &Attempt) -> Verdict {
    if attempt.number() > 0 {
        Verdict::OK
    } else {
        Verdict::refused()
    }
}

static RATE: Limiter = Limiter::per_second(1_000_000);
static WINDOW: Limiter = Limiter::per_window(1000, secs(1));
static SLOTS: Limiter = Limiter::adaptive().queue(5);

#[resilient(policy = "http", admit = admit_all, limit = [RATE, WINDOW.weight(2), SLOTS], key = tenant, hedge, ceiling)]
async fn with_everything(tenant: &str) -> io::Result<u8> {
    body::<8>().await
}

#[resilient(policy = "http", hedge)]
async fn hedged<const N: usize>() -> io::Result<u8> {
    body::<N>().await
}

fn finish<T, E>(call: impl Future<Output = Result<T, E>>) {
    let (mut call, mut context) = (pin!(call), Context::from_waker(Waker::noop()));
    loop {
        if let Poll::Ready(result) = call.as_mut().poll(&mut context) {
            return assert!(result.is_ok());
        }
    }
}

/// What a hundred runs of `action` allocate, after one to warm up.
fn allocations(action: impl Fn()) -> u64 {
    action();
    measure(|| (0..100).for_each(|_| action())).count_total
}

#[tokio::test(start_paused = true)]
async fn a_successful_call_allocates_nothing() {
    static POLICY: Policy = Policy::http().on_event(|_| {}).build();
    assert_eq!(allocations(|| drop(std::hint::black_box(Box::new(1)))), 100);
    assert_eq!(measure(|| finish(annotated::<8>())).count_total, 0);
    assert_eq!(allocations(|| finish(annotated::<8>())), 0);
    assert_eq!(allocations(|| finish(with_everything("north"))), 0);
    assert_eq!(
        allocations(|| finish(
            POLICY
                .run(body::<8>)
                .admit(admit_all)
                .key(7)
                .limit(&RATE)
                .report()
        )),
        0
    );
    assert_eq!(allocations(|| finish(RATE.acquire())), 0);
}

#[tokio::test(start_paused = true)]
async fn spans_that_no_subscriber_wants_allocate_nothing() {
    static POLICY: Policy = Policy::http().spans(true).build();
    assert_eq!(allocations(|| finish(POLICY.run(body::<8>))), 0);
}

#[test]
fn the_future_grows_by_a_constant() {
    fn growth<const N: usize>() -> [usize; 3] {
        static POLICY: Policy = Policy::http().build();
        let sizes = [
            size_of_val(&annotated::<N>()),
            size_of_val(&hedged::<N>()),
            size_of_val(&POLICY.run(bare::<N>)),
        ];
        sizes.map(|size| size - size_of_val(&bare::<N>()))
    }
    let [plain, hedged, run] = growth::<8>();
    println!("{plain} {hedged} {run}");
    // Live configuration and the sandbox each add a few words.
    let extra = 48 * usize::from(cfg!(any(feature = "operate", feature = "testing")));
    assert!(
        hedged <= 256 + extra && run <= 280 + extra,
        "{hedged} and {run} bytes"
    );
    // Only a function that could hedge has a word for its hedges.
    let word = 8 * usize::from(!cfg!(feature = "operate"));
    assert_eq!(hedged, plain + word);
    assert_eq!(
        [growth::<1024>(), growth::<65_536>()],
        [[plain, hedged, run]; 2]
    );
}

#[tokio::test(start_paused = true)]
async fn a_limiter_for_each_key_holds_a_bounded_table() {
    let limiter = Limiter::per_window(90_000, secs(60)).per_key();
    let take = |key: u32| drop(limiter.weight(9).key(key).acquire_blocking());
    let AllocationInfo { bytes_max, .. } = measure(|| (0..12_000).for_each(take));
    println!("{bytes_max}");
    assert_eq!(limiter.keys(), Some(10_000));
    assert!(bytes_max < 16 << 20, "{bytes_max} bytes");
    assert_eq!(allocations(|| take(7)), 0);
}

#[tokio::test(start_paused = true)]
async fn a_million_keys_hold_a_few_megabytes() {
    let plain = Policy::http().build();
    let measuring = Policy::http()
        .hedge(Hedge::new().min_delay(ms(50)))
        .ceiling(Ceiling::new())
        .build();
    for (policy, keys, most) in [(&plain, 1_000_000, 1 << 20), (&measuring, 20_000, 4 << 20)] {
        let AllocationInfo { bytes_max, .. } = measure(|| {
            (0..keys).for_each(|key| finish(policy.run(|| async { io::Result::Ok(()) }).key(key)));
        });
        println!("{bytes_max}");
        assert!(bytes_max < most, "{bytes_max} bytes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_allocates_nothing_for_an_item() {
    use futures_util::{Stream, StreamExt, TryStreamExt, stream};

    #[resilient(policy = "http", idle_timeout = "5s", limit = SLOTS, resume(after = |n| Some(*n)))]
    async fn numbers(after: u32, last: u32) -> io::Result<impl Stream<Item = io::Result<u32>>> {
        Ok(stream::iter(after + 1..=last).then(async |n| body::<8>().await.map(|_| n)))
    }

    let read = |last| {
        allocations(|| {
            finish(async { numbers(0, last).await?.try_for_each(async |_| Ok(())).await })
        })
    };
    assert_eq!(read(1), read(100));
}
