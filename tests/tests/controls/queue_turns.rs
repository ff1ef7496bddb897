//! Waiting for several limiters at once.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nresilience::{Limiter, Policy, Weighted};
use nresilience_tests::{ms, secs, timed};
use tokio::time::{Instant, sleep, timeout};

static PATIENT: Policy = Policy::builder()
    .attempts(1)
    .deadline(secs(1_000_000))
    .build();

/// Unlike `join_all`, it polls only the futures that were woken, however few there are.
pub(crate) async fn each<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let numbered = |(number, future)| async move { (number, F::into_future(future).await) };
    let futures: FuturesUnordered<_> = futures.into_iter().enumerate().map(numbered).collect();
    let mut outputs: Vec<_> = futures.collect().await;
    outputs.sort_by_key(|output| output.0);
    outputs.into_iter().map(|output| output.1).collect()
}

/// Asks at `at`, works for `takes`, and gives the time at which the work began.
async fn job<const N: usize>(claims: [&Limiter; N], at: u64, takes: u64) -> Option<u64> {
    let origin = Instant::now();
    sleep(ms(at)).await;
    let work = || async {
        let began = origin.elapsed();
        sleep(ms(takes)).await;
        std::io::Result::Ok(began.as_millis() as u64)
    };
    PATIENT.run(work).limit(claims).await.ok()
}

#[tokio::test(start_paused = true)]
async fn a_turn_is_kept_while_another_limiter_is_briefly_full() {
    // The second limiter is full from 50 ms, and the turn at the first comes at 100 ms.
    for (full_for, expected) in [(99, (149, 159)), (5000, (5050, 200))] {
        let (first, second) = (Limiter::concurrency(1).queue(9), Limiter::concurrency(1));
        let (_, _, both, behind) = tokio::join!(
            job([&first], 0, 100),
            job([&second], 50, full_for),
            job([&first, &second], 1, 10),
            job([&first], 2, 10),
        );
        assert_eq!((both, behind), (Some(expected.0), Some(expected.1)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_served_though_its_limiters_are_never_free_together() {
    let [a, b] = [(); 2].map(|()| Limiter::concurrency(1).queue(99));
    let busy =
        |limiter, offset: u64| each((0..50).map(move |n| job([limiter], offset + 900 * n, 1000)));
    let (_, _, both) = tokio::join!(busy(&a, 0), busy(&b, 550), job([&a, &b], 600, 10));
    // It keeps a turn for 100 ms, 200 ms and 400 ms, and then for long enough.
    assert_eq!(both, Some(3500));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_limiter_keeps_its_waiters_queued_and_in_order() {
    let (rate, slot) = (
        Limiter::per_second(10).burst(1).queue(99),
        Limiter::concurrency(1),
    );
    let jobs = (0..20).map(|n| job([&rate, &slot], n, if n == 0 { 5000 } else { 10 }));
    let onlooker = async {
        sleep(secs(1)).await;
        let queued = (rate.queued(), slot.queued());
        (queued, timed(rate.acquire()).await.1)
    };
    let (began, seen) = tokio::join!(each(jobs), onlooker);
    let expected = [0].into_iter().chain((0..19).map(|n| 5000 + 100 * n));
    assert_eq!(began, expected.map(Some).collect::<Vec<_>>());
    assert_eq!(seen, ((19, 0), ms(0)));
}

#[tokio::test(start_paused = true)]
async fn the_polls_of_a_waiter_do_not_grow_with_the_queue() {
    async fn polls_each(limiters: [Limiter; 2], jobs: u64) -> u64 {
        let [a, b] = limiters.map(|limiter| limiter.queue(9999));
        let polls = Cell::new(0);
        let counted = async |n: u64| {
            let work = || async {
                sleep(ms(10 + n * 53 % 300)).await;
                std::io::Result::Ok(())
            };
            let mut call = pin!(PATIENT.run(work).limit([a.weight(1), b.weight(1 + n % 3)]));
            poll_fn(|cx| {
                polls.set(polls.get() + 1);
                call.as_mut().poll(cx)
            })
            .await
        };
        assert!(each((0..jobs).map(counted)).await.iter().all(Result::is_ok));
        polls.get() / jobs
    }
    let pairs: [fn() -> [Limiter; 2]; 4] = [
        || [Limiter::per_second(30).burst(2), Limiter::concurrency(9)],
        || [Limiter::concurrency(4), Limiter::per_second(50).burst(3)],
        || [Limiter::concurrency(4), Limiter::concurrency(8)],
        || [(10, 7), (20, 6)].map(|(quota, period)| Limiter::per_window(quota, secs(period))),
    ];
    for pair in pairs {
        let polls = [
            polls_each(pair(), 200).await,
            polls_each(pair(), 2000).await,
        ];
        assert!(polls[1] <= polls[0] + 3, "{polls:?} for {:?}", pair());
    }
}

/// Callers name any limiters in any order, and some stop being polled or are dropped.
#[tokio::test(start_paused = true)]
async fn every_waiter_is_served_and_no_limit_is_exceeded() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let limiters = [
            Limiter::per_second(40).burst(4),
            Limiter::per_window(6, ms(200)),
            Limiter::concurrency(3),
            Limiter::concurrency(5),
        ]
        .map(|limiter| limiter.queue(999));
        let (origin, starts) = (Instant::now(), &RefCell::new(Vec::new()));
        let running = &[(); 4].map(|()| Rc::new(()));
        let calls = (0..80).map(|_| {
            let weights = [(); 4].map(|()| random.usize(0..=3) * random.usize(0..=1));
            let mut claims: [Weighted; 4] = std::array::from_fn(|n| limiters[n].weight(weights[n]));
            random.shuffle(&mut claims);
            let (at, takes, kind) = (random.u64(..1500), random.u64(..300), random.u8(..5));
            let (polled_for, pause) = (ms(random.u64(..400)), ms(random.u64(..900)));
            let work = move || async move {
                let _held = [2, 3].map(|n| vec![running[n].clone(); weights[n]]);
                let held = [2, 3].map(|n| Rc::strong_count(&running[n]) - 1);
                assert!(held[0] <= 3 && held[1] <= 5, "seed {seed}");
                let now = origin.elapsed().as_millis() as usize;
                starts.borrow_mut().push((now, weights));
                sleep(ms(takes)).await;
                std::io::Result::Ok(())
            };
            async move {
                sleep(ms(at)).await;
                let mut call = pin!(PATIENT.run(work).limit(claims));
                match (timeout(polled_for, &mut call).await, kind) {
                    (Ok(result), _) => return result.unwrap(),
                    (_, 0) => return,
                    (_, 1) => sleep(pause).await,
                    _ => {}
                }
                call.await.unwrap();
            }
        });
        let (_, took) = timed(each(calls.collect::<Vec<_>>())).await;
        assert!(took < secs(20), "seed {seed} took {took:?}");
        let starts = starts.take();
        for (first, (from, _)) in starts.iter().enumerate() {
            let (mut rate, mut window) = (0, 0);
            for (to, weights) in &starts[first..] {
                (rate, window) = (rate + weights[0], window + weights[1]);
                assert!(rate * 25 <= 100 + to - from, "seed {seed}");
                assert!(window <= 6 || to - from >= 200, "seed {seed}");
            }
        }
        sleep(secs(1)).await;
        for limiter in &limiters {
            assert_eq!((limiter.queued(), limiter.in_use()), (0, 0), "seed {seed}");
            let (permit, waited) = timed(limiter.weight(limiter.limit()).acquire()).await;
            assert_eq!((permit.is_ok(), waited), (true, ms(0)), "seed {seed}");
        }
    }
}
