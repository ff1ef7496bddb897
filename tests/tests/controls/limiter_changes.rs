//! Changing a limit while it is in use.

use futures_util::future::join_all;
use nresilience::{ErrorKind, Limiter};
use nresilience_tests::{Said, exact, ms, secs, timed};
use tokio::time::sleep;

use crate::limiter::granted;

fn kinds(limit: u32) -> [Limiter; 3] {
    [
        Limiter::per_window(limit, secs(60)),
        Limiter::per_second(limit),
        Limiter::concurrency(limit),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_higher_limit_serves_waiters_at_once() {
    for limiter in kinds(1) {
        let limiter = limiter.queue(5);
        let _held = limiter.acquire().await.unwrap();
        let raise = async {
            sleep(ms(10)).await;
            limiter.set_limit(4).unwrap();
        };
        let waiters = join_all((0..3).map(|_| timed(limiter.acquire())));
        let (served, ()) = tokio::join!(waiters, raise);
        assert!(
            served
                .iter()
                .all(|(permit, waited)| permit.is_ok() && *waited == ms(10))
        );
        assert_eq!((limiter.limit(), limiter.in_use()), (4, 4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lower_limit_waits_for_what_is_in_use() {
    for (limiter, wait) in kinds(1000).into_iter().zip([secs(60), ms(100), secs(100)]) {
        let limiter = limiter.queue(1);
        let held = limiter.weight(1000).acquire().await.unwrap();
        limiter.set_limit(10).unwrap();
        let release = async {
            sleep(secs(100)).await;
            drop(held);
        };
        let ((permit, waited), ()) = tokio::join!(timed(limiter.acquire()), release);
        assert_eq!((permit.is_ok(), waited), (true, wait));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_whose_weight_no_longer_fits_fails_and_holds_up_nobody() {
    for limiter in kinds(100) {
        let limiter = limiter.queue(5);
        let _held = limiter.weight(30).acquire().await.unwrap();
        let lower = async {
            sleep(ms(10)).await;
            limiter.set_limit(50).unwrap();
        };
        let wait = |weight: u32| timed(limiter.weight(weight).acquire());
        let (heavy, light, ()) = tokio::join!(wait(90), wait(5), lower);
        assert_eq!(
            (heavy.0.unwrap_err().kind(), heavy.1),
            (ErrorKind::Overweight, ms(10))
        );
        assert_eq!(
            (light.0.is_ok(), light.1, limiter.queued()),
            (true, ms(10), 0)
        );

        limiter.set_limit(500).unwrap();
        assert!(limiter.weight(400).acquire().await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_a_lower_rate_would_serve_too_late_is_refused_at_once() {
    let limiter = Limiter::per_second(100).burst(1).queue(50);
    let policy = exact().attempts(1).deadline(secs(5)).build();
    let call = |_| timed(policy.run(|| async { Ok::<_, Said>(()) }).limit(&limiter));
    let lower = async {
        sleep(ms(5)).await;
        limiter.set_limit(1).unwrap();
    };
    let (results, ()) = tokio::join!(join_all((0..10).map(call)), lower);
    let ends = results
        .iter()
        .map(|(result, took)| (result.is_ok(), took.as_millis()));
    let mut expected = vec![(true, 0), (true, 505), (true, 1505)];
    expected.resize(10, (false, 5));
    assert_eq!(ends.collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_burst_follows_the_rate_unless_it_was_set() {
    let (follows, own) = (Limiter::per_second(10), Limiter::per_second(10).burst(10));
    for (limiter, burst) in [(follows, 50), (own, 10)] {
        limiter.set_limit(50).unwrap();
        assert_eq!(granted(&limiter, 99).await, burst);
        limiter.set_burst(3).unwrap();
        limiter.set_limit(20).unwrap();
        assert_eq!(
            (limiter.limit(), limiter.status().per_second()),
            (3, Some(20))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_of_an_adaptive_limiter_is_the_most_that_it_may_reach() {
    let (concurrency, rate) = (Limiter::adaptive(), Limiter::adaptive_rate());
    concurrency.set_limit(2).unwrap();
    rate.set_limit(100).unwrap();
    assert_eq!((concurrency.limit(), rate.limit()), (2, 100));
    assert_eq!(
        (granted(&concurrency, 99).await, granted(&rate, 99).await),
        (2, 3)
    );
}

#[test]
fn a_value_that_does_not_fit_names_its_key_and_changes_nothing() {
    let (rate, slots) = (Limiter::per_second(5), Limiter::concurrency(5));
    let keys = [rate.set_limit(0), rate.set_burst(0), slots.set_burst(2)]
        .map(|result| result.unwrap_err().problems()[0].key());
    assert_eq!(keys, ["limit", "burst", "burst"]);
    assert_eq!((rate.limit(), slots.limit()), (5, 5));
}
