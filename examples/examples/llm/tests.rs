//! The tour, and the failures that are too slow or too many for it.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use nresilience::testing::Sandbox;
use tokio::time::{interval, sleep};

use super::*;

/// As [`start`], for a paused clock. That jumps to the next timer even while bytes are on their
/// way, so this keeps a timer near.
async fn start_paused() -> ([Server; 2], [Provider; 2]) {
    Sandbox::start().seed(1);
    tokio::spawn(async {
        loop {
            sleep(Duration::from_millis(5)).await;
        }
    });
    start().await.unwrap()
}

#[test]
fn the_tour_passes() {
    main().unwrap();
}

#[tokio::test(start_paused = true)]
async fn calls_that_meet_an_expired_token_share_one_sign_in() {
    let ([first, second], providers) = start_paused().await;
    ask_many(&providers, 1).await.unwrap();
    first.take_counts();
    first.expire_token();
    assert_eq!(
        ask_many(&providers, 100).await.unwrap(),
        [first.answer; 100]
    );
    assert_eq!(first.take_counts().sign_ins, 1);
    assert_eq!(second.take_counts().requests, 0);
}

#[tokio::test(start_paused = true)]
async fn the_second_provider_renews_its_token_while_the_first_is_down() {
    let ([first, second], providers) = start_paused().await;
    first.set(Mode::Down);
    for _ in 0..2 {
        assert_eq!(ask_many(&providers, 1).await.unwrap(), [second.answer]);
        assert_eq!(second.take_counts().sign_ins, 1);
        second.expire_token();
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_before_the_first_word_is_hidden_and_a_later_one_ends_the_answer() {
    for fault in [Fault::Cut, Fault::End, Fault::Stall] {
        let ([first, second], providers) = start_paused().await;
        first.set(Mode::After(0, fault));
        assert_eq!(ask_many(&providers, 1).await.unwrap(), [second.answer]);

        first.set(Mode::After(2, fault));
        let _ = (first.take_counts(), second.take_counts());
        let items: Vec<_> = ask(&providers, PROMPT).await.unwrap().collect().await;
        let items: Vec<_> = items.iter().map(|item| item.as_deref().ok()).collect();
        assert_eq!(items, [Some("Air "), Some("scatters "), None], "{fault:?}");
        let requests = [&first, &second].map(|server| server.take_counts().requests);
        assert_eq!(requests, [1, 0], "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_steady_load_loses_nothing_when_the_first_provider_fails() {
    for mode in [
        Mode::Down,
        Mode::After(0, Fault::Cut),
        Mode::After(0, Fault::Stall),
    ] {
        let ([first, second], providers) = start_paused().await;
        first.set(mode);
        let ticks = stream::unfold(interval(Duration::from_millis(250)), async |mut it| {
            Some((it.tick().await, it))
        });
        let calls = ticks.take(240).map(|_| ask_many(&providers, 1));
        let answers: Vec<_> = calls.buffer_unordered(240).collect().await;
        let lost: Vec<_> = answers.iter().filter_map(|it| it.as_ref().err()).collect();
        assert_eq!(lost.len(), 0, "{mode:?}: {:?}", lost[0]);
        assert_eq!(second.take_counts().requests, 240, "{mode:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_is_larger_than_the_quota_fails_over_whole() {
    for mode in [
        Mode::Down,
        Mode::After(0, Fault::Cut),
        Mode::After(0, Fault::Stall),
    ] {
        let ([first, second], providers) = start_paused().await;
        first.set(mode);
        let answers = ask_many(&providers, 100).await;
        assert_eq!(
            answers.unwrap_or_else(|error| panic!("{mode:?}: {error}")),
            [second.answer; 100]
        );
    }
}
