//! A shared limiter for each key.

use nresilience::{Limiter, Policy};
use nresilience_tests::Said;

use crate::server::{HOUR, Redis, granted};

static ONCE: Policy = Policy::builder().attempts(1).build();

async fn is_admitted(limiter: &Limiter, key: &str) -> bool {
    let call = ONCE.run(|| async { Ok::<_, Said>(()) });
    call.key(key).limit(limiter).await.is_ok()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn each_key_has_one_count_for_the_fleet() {
    let redis = Redis::start();
    let here = redis.hourly("k", 2).per_key();
    let there = Limiter::per_window(2, HOUR).per_key();
    let there = there.shared(&redis.store(), "k", 1).unwrap();
    let mut admitted = Vec::new();
    for (limiter, key) in [(&here, "a"), (&there, "a"), (&here, "a"), (&there, "b")] {
        admitted.push(is_admitted(limiter, key).await);
    }
    assert_eq!(admitted, [true, true, false, true]);
    assert_eq!(
        (granted(&here, 3).await, here.status_of("a").in_use()),
        (2, 2)
    );
}

/// The names must not depend on the process, the machine or the compiler.
#[tokio::test]
#[ignore = "needs Redis"]
async fn a_key_is_stored_under_the_start_of_its_sha1() {
    let redis = Redis::start();
    let limiter = redis.hourly("k", 2).per_key();
    drop(limiter.weight(1).key("north").acquire().await.unwrap());
    drop(limiter.weight(1).key(7_usize).acquire().await.unwrap());
    let mut names: Vec<String> = redis.command(&["KEYS", "*"]);
    names.sort();
    assert_eq!(
        names,
        ["620764fdec265a5b", "67ef7f7d2fcdd376"]
            .map(|id| format!("nresilience:keyed-window:k:{id}"))
    );
}
