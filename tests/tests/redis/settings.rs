//! Building a shared limiter. Nothing here connects.

use std::time::Duration;

use nresilience::redis::Store;
use nresilience::{ErrorKind, InvalidPolicy, Limiter};

fn store() -> Store {
    Store::open("redis://user:hunter2@127.0.0.1:0/").unwrap()
}

fn blamed(result: Result<Limiter, InvalidPolicy>) -> Vec<&'static str> {
    let invalid = result.unwrap_err();
    let problems = invalid.problems().iter();
    problems.map(|problem| problem.key()).collect()
}

#[test]
fn every_problem_is_listed() {
    let (store, rate) = (store(), || Limiter::per_second(10));
    assert_eq!(blamed(rate().shared(&store, "k", 0)), ["local_share"]);
    assert_eq!(blamed(rate().shared(&store, "k", 11)), ["local_share"]);
    let shared = rate().shared(&store, "k", 10).unwrap();
    assert_eq!(blamed(shared.shared(&store, "k", 1)), ["shared"]);
    let hasty = store.timeout(Duration::ZERO);
    assert_eq!(
        blamed(Limiter::concurrency(1).shared(&hasty, "", 0)),
        ["key", "timeout", "shared", "local_share"]
    );
}

#[test]
fn debug_shows_no_credentials() {
    assert_eq!(
        format!("{:?}", store()),
        "Store { address: 127.0.0.1:0, timeout: 100ms }"
    );
}

#[tokio::test]
async fn a_weight_above_the_whole_limit_is_permanent() {
    let limiter = Limiter::per_second(10).shared(&store(), "k", 1).unwrap();
    let error = limiter.weight(11).acquire().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overweight);
}
