//! Which of the things that a server has said of its quota is believed.

use http::Response;
use tokio::time::{advance, sleep};

use crate::quota::{once, reading, refusal, sent_of, sent_within};
use crate::support::*;

/// Gives these answers, each after its milliseconds, and then takes four seconds for each.
fn saying<const N: usize>(answers: [(u64, Response<String>); N]) -> Fake {
    Fake::slow(once(), move |index, _| match answers.get(index) {
        Some((latency, answer)) => (ms(*latency), answer.clone()),
        None => (secs(4), response(200, &[])),
    })
}

#[tokio::test(start_paused = true)]
async fn of_two_answers_that_crossed_the_later_window_wins_and_then_the_lower_count() {
    // What remains and the reset, in answers that take one second and two.
    for (first, second, wait) in [
        ((5, 60), (0, 60), Some(60)),
        ((0, 60), (5, 60), Some(59)),
        ((0, 60), (0, 60), Some(60)),
        ((0, 60), (0, 58), Some(59)),
        ((0, 60), (5, 61), Some(59)),
        ((0, 60), (5, 62), None),
        ((5, 60), (0, 57), Some(57)),
        ((5, 60), (0, 56), None),
    ] {
        let fake = saying([
            (1000, reading(9, first.0, first.1)),
            (2000, reading(9, second.0, second.1)),
        ]);
        assert_eq!(sent_of(2, &fake).await, 2);
        assert_eq!(refusal(&fake).await, wait.map(secs), "{first:?} {second:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_crossed_a_reset_counts_only_if_it_is_surely_of_the_new_window() {
    for (reset, sent) in [(1, 5), (2, 5), (3, 0)] {
        let fake = saying([(0, reading(5, 4, 2)), (2000, reading(5, 0, reset))]);
        fake.get().await.unwrap();
        advance(secs(1)).await;
        fake.get().await.unwrap();
        assert_eq!(sent_within(ms(600), 9, &fake).await, sent, "{reset}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_taken_as_counted_half_a_second_after_it_went() {
    for (gap, third) in [(499, 2000), (500, 500)] {
        let fake = saying([
            (0, reading(9, 8, 60)),
            (2000, response(200, &[])),
            (0, reading(9, 1, 60)),
            (0, reading(9, 0, 60)),
        ]);
        fake.get().await.unwrap();
        let later = async {
            sleep(ms(gap)).await;
            fake.get().await.unwrap();
            fake.get().await.unwrap();
        };
        tokio::join!(fake.get(), later).0.unwrap();
        assert_eq!(fake.arrivals()[3], third);
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_of_zero_or_below_what_remains_is_no_limit() {
    for (limit, remaining, sent) in [(3, 3, 3), (1, 0, 1), (2, 3, 9), (0, 0, 9)] {
        let fake = saying([(0, reading(limit, remaining, 5))]);
        fake.get().await.unwrap();
        advance(secs(5)).await;
        assert_eq!(
            sent_within(ms(600), 9, &fake).await,
            sent,
            "{remaining} of {limit}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn beyond_eight_windows_the_one_with_most_left_is_forgotten() {
    for (others, sent) in [(7, 2), (8, 5)] {
        let others: Vec<_> = (0..others).map(|name| format!("w{name};r=0;t=1")).collect();
        let fake = saying([
            (0, response(200, &[("ratelimit", "long;r=2;t=60")])),
            (0, response(200, &[("ratelimit", &others.join(", "))])),
        ]);
        assert_eq!(sent_of(2, &fake).await, 2);
        advance(secs(1)).await;
        assert_eq!(sent_within(ms(600), 5, &fake).await, sent);
    }
}

fn with_retry_after(quota: &str, wait: &str) -> Response<String> {
    response(202, &[("ratelimit", quota), ("retry-after", wait)])
}

#[tokio::test(start_paused = true)]
async fn retry_after_does_not_end_a_window_that_has_room() {
    let fake = saying([(0, with_retry_after("a;r=2;t=3000", "60"))]);
    fake.get().await.unwrap();
    advance(secs(60)).await;
    assert_eq!(sent_within(ms(600), 5, &fake).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_without_a_reset_does_not_lift_a_retry_after() {
    let fake = saying([
        (1000, with_retry_after("a;r=0;t=50", "3")),
        (2000, response(200, &[("ratelimit", "a;r=5")])),
    ]);
    assert_eq!(sent_of(2, &fake).await, 2);
    assert_eq!(refusal(&fake).await, Some(secs(2)));
}
