//! A limiter for each key.

use futures_util::future::join_all;
use nresilience::{ErrorKind, Limiter, Policy, resilient};
use nresilience_tests::{Said, exact, ms, secs, timed};
use tokio::time::sleep;

use crate::limiter::granted;

async fn work() -> Result<(), Said> {
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_limit_and_calls_without_one_share_another() {
    static TENANT: Limiter = Limiter::per_window(2, secs(60)).per_key();
    static ONCE: Policy = exact().attempts(1).build();

    #[resilient(attempts = 1, key = tenant, limit = TENANT)]
    async fn read(tenant: String) -> std::io::Result<usize> {
        Ok(tenant.len())
    }

    // The attribute, the builder and a permit by hand all mean one key.
    assert!(read("north".into()).await.is_ok());
    assert!(ONCE.run(work).limit(&TENANT).key("north").await.is_ok());
    assert!(TENANT.weight(1).key("north").acquire().await.is_err());
    assert!(read("north".into()).await.is_err());
    assert!(read("south".into()).await.is_ok());
    assert_eq!(granted(&TENANT, 3).await, 2);
    assert!(ONCE.run(work).limit(&TENANT).await.is_err());

    let in_use = ["north", "south", "west"].map(|key| TENANT.status_of(key).in_use());
    assert_eq!((in_use, TENANT.keys()), ([2, 1, 0], Some(2)));
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_queue_beside_a_limit_for_all() {
    let (tenant, all) = (
        Limiter::per_second(10).burst(1).queue(2).per_key(),
        Limiter::concurrency(1).queue(10),
    );
    let policy = exact().attempts(1).build();
    let calls =
        [1, 1, 1, 1, 2, 2].map(|key| timed(policy.run(work).key(key).limit([&tenant, &all])));
    let watch = async {
        sleep(ms(1)).await;
        (tenant.queued(), tenant.status_of(2).queued())
    };
    let (results, queued) = tokio::join!(join_all(calls), watch);
    let waits = results
        .iter()
        .map(|(result, waited)| result.as_ref().ok().map(|()| waited.as_millis()));
    let expected = [Some(0), Some(100), Some(200), None, Some(0), Some(100)];
    assert_eq!(
        (waits.collect::<Vec<_>>(), queued),
        (expected.into(), (3, 1))
    );
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_never_lets_a_key_exceed_its_limit() {
    for limiter in [
        Limiter::per_window(1, secs(1)),
        Limiter::per_second(1),
        Limiter::concurrency(1),
    ] {
        let limiter = limiter.name("tenants").max_keys(4);
        let acquire = |key: u32| limiter.weight(1).key(key).acquire();
        let held: Vec<_> = join_all((0..1000).map(acquire)).await;
        assert_eq!(
            (held.iter().flatten().count(), limiter.keys()),
            (4, Some(4))
        );
        let refusal = acquire(999).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Refused);
        assert_eq!(
            refusal.to_string(),
            "refused in this process by tenants, whose 4 keys are in use (set by `max_keys`)"
        );
        assert!(acquire(0).await.is_err());

        drop(held);
        if !limiter.explain().contains("at once") {
            assert!(
                acquire(999).await.is_err(),
                "the permits are not earned back"
            );
        }
        sleep(secs(1)).await;
        assert!(acquire(999).await.is_ok());
    }
    assert!(Limiter::per_second(1).try_max_keys(0).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_key_keeps_its_limit_when_its_policy_has_no_room_for_it() {
    let policy = exact().attempts(1).max_keys(1).build();
    let limiter = Limiter::concurrency(1).per_key();
    let slow = || async {
        sleep(ms(10)).await;
        work().await
    };
    let calls = [1, 2, 3, 2].map(|key| policy.run(slow).key(key).limit(&limiter));
    let admitted: Vec<_> = join_all(calls).await.iter().map(Result::is_ok).collect();
    assert_eq!(admitted, [true, true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_settlement_and_a_new_limit_reach_the_keys() {
    let (policy, tokens) = (
        exact().build(),
        Limiter::per_window(100, secs(60)).per_key(),
    );
    let call = |key: u32| {
        let tokens = &tokens;
        let body = move || async move {
            sleep(ms(1)).await;
            tokens.settle(key);
            work().await
        };
        policy.run(body).key(key).limit(tokens.weight(90))
    };
    assert!(join_all([call(5), call(7)]).await.iter().all(Result::is_ok));
    tokens.set_limit(50).unwrap();
    let statuses = [5_u32, 7, 9].map(|key| tokens.status_of(key));
    assert_eq!(
        statuses.map(|it| (it.in_use(), it.limit())),
        [(5, 50), (7, 50), (0, 50)]
    );
    assert_eq!((tokens.in_use(), tokens.limit()), (7, 50));
}
