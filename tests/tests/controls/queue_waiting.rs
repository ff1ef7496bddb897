//! Calls that wait for rejections, at a limiter.

use std::sync::Mutex;

use futures_util::future::join_all;
use nresilience::{Error, ErrorKind, Limiter, Policy};
use nresilience_tests::{Said, exact, ms, secs, timed};
use tokio::time::{Instant, sleep};

async fn work() -> Result<(), Said> {
    sleep(ms(10)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn they_are_served_in_order_at_the_full_rate_whatever_the_queue() {
    for policy in [Policy::batch().build(), Policy::forever().build()] {
        for limiter in [
            Limiter::concurrency(1),
            Limiter::concurrency(1).queue(3),
            Limiter::per_second(100).burst(1),
            Limiter::per_window(1, ms(10)).per_key(),
        ] {
            let (starts, began) = (Mutex::new(Vec::new()), Instant::now());
            let call = |index: u64| {
                let starts = &starts;
                let body = move || {
                    starts.lock().unwrap().push((index, began.elapsed()));
                    work()
                };
                policy.run(body).key(1).limit(&limiter).report()
            };
            let reports = join_all((0..300).map(call)).await;
            assert!(
                reports
                    .into_iter()
                    .all(|it| it.unwrap().attempt_count() == 1)
            );
            let expected: Vec<_> = (0..300).map(|index| (index, ms(10 * index))).collect();
            assert_eq!(starts.into_inner().unwrap(), expected, "{limiter:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn they_take_no_place_from_callers_that_do_not_wait() {
    let (batch, other) = (Policy::batch().build(), exact().attempts(1).build());
    let limiter = Limiter::concurrency(1).queue(2);
    let waiting = join_all((0..10).map(|_| batch.run(work).limit(&limiter)));
    let others = async {
        sleep(ms(1)).await;
        assert_eq!(limiter.queued(), 9);
        join_all((0..3).map(|_| timed(other.run(work).limit(&limiter)))).await
    };
    let (waiting, others) = tokio::join!(waiting, others);
    assert!(waiting.iter().all(Result::is_ok));
    let ends: Vec<_> = others
        .iter()
        .map(|(result, took)| (result.is_ok(), *took))
        .collect();
    assert_eq!(ends, [(true, ms(109)), (true, ms(119)), (false, ms(0))]);
    assert_eq!((limiter.queued(), limiter.in_use()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_weight_that_can_never_fit_ends_the_call() {
    let (policy, limiter) = (Policy::forever().build(), Limiter::concurrency(10));
    let _held = limiter.weight(5).acquire().await.unwrap();
    let call = |weight: u32| timed(policy.run(work).limit(limiter.weight(weight)));
    let lower = async {
        sleep(secs(5)).await;
        limiter.set_limit(7).unwrap();
    };
    let (never, no_longer, ()) = tokio::join!(call(11), call(8), lower);
    let ends = [never, no_longer]
        .map(|(result, took)| (result.unwrap_err().library_error().map(Error::kind), took));
    let overweight = Some(ErrorKind::Overweight);
    assert_eq!(ends, [(overweight, secs(0)), (overweight, secs(5))]);
}

#[tokio::test(start_paused = true)]
async fn a_permit_that_its_body_takes_by_hand_does_not_queue() {
    let (policy, limiter) = (Policy::batch().build(), Limiter::concurrency(1));
    let _held = limiter.acquire().await.unwrap();
    let body = || async { Ok::<_, Said>(limiter.acquire().await.is_ok()) };
    let (granted, took) = timed(policy.run(body)).await;
    assert_eq!((granted.unwrap(), took), (false, ms(0)));
}

/// By their weights, the last would start after two hours.
#[tokio::test(start_paused = true)]
async fn none_is_given_up_for_weights_that_will_be_settled_down() {
    let (policy, limiter) = (Policy::batch().build(), Limiter::per_window(100, secs(60)));
    let body = || async {
        work().await?;
        limiter.settle(5);
        Ok::<_, Said>(())
    };
    let calls = (0..240).map(|_| policy.run(body).limit(limiter.weight(50)));
    assert!(join_all(calls).await.iter().all(Result::is_ok));
}
