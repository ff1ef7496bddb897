//! Calls in tasks that an attempt spawned with `inherit`.

use std::sync::{Arc, Mutex};

use nresilience::{Attempt, ErrorKind, Policy, Safeguard, Verdict, inherit};
use nresilience_tests::{Dependency, after, exact, ms, secs};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::combined::{Called, flaky, hedging, number};

static ONCE: Policy = exact().repeatable(false).build();
static RETRYING: Policy = exact().no_budget().build();

/// Calls `dependency` after `wait` milliseconds.
async fn later(wait: u64, dependency: Arc<Dependency>, policy: &Policy) -> Called {
    sleep(ms(wait)).await;
    assert!(Attempt::current().is_none());
    dependency.call(policy).await
}

#[tokio::test(start_paused = true)]
async fn of_tasks_that_start_late_only_one_attempts_may_write() {
    // The attempts start at 0, 100 and 300 ms.
    for (waits, start) in [([1000, 1000, 1000], 1000), ([5000, 1000, 5000], 1100)] {
        let (write, tasks) = (
            Arc::new(Dependency::always(Verdict::OK)),
            Mutex::new(JoinSet::new()),
        );
        let body = || async {
            let task = later(waits[number() as usize - 1], write.clone(), &ONCE);
            tasks.lock().unwrap().spawn(inherit(task));
            flaky()
        };
        assert_eq!(
            exact().build().run(body).await.unwrap_err().attempt_count(),
            3
        );
        let results = tasks.into_inner().unwrap().join_all().await;
        let denied = results
            .iter()
            .filter_map(|it| it.as_ref().err()?.library_error());
        let denied: Vec<_> = denied
            .map(|error| (error.kind(), error.may_have_run()))
            .collect();
        assert_eq!(
            (write.arrivals(), denied),
            (vec![start], vec![(ErrorKind::AlreadyStarted, true); 2])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_starts_during_the_backoff_calls_the_retry_off() {
    let (policy, write) = (exact().build(), Arc::new(Dependency::always(Verdict::OK)));
    let body = || async {
        tokio::spawn(inherit(later(50, write.clone(), &ONCE)));
        flaky()
    };
    let failure = policy.run(body).await.unwrap_err();
    assert_eq!(
        (failure.attempt_count(), failure.safeguard()),
        (1, Some(Safeguard::NestedWork))
    );
    assert_eq!(
        (write.requests(), policy.status().budget_tokens()),
        (1, Some(30.0))
    );
}

#[tokio::test(start_paused = true)]
async fn one_attempt_may_spawn_many_writes_at_any_depth() {
    let (outer, middle) = (exact().build(), exact().attempts(1).build());
    let write = Arc::new(Dependency::always(after(5, Verdict::OK)));
    let spawner = || async {
        let write = write.clone();
        let nested = async move {
            let [a, b] =
                [1, 2].map(|wait| tokio::spawn(inherit(later(wait, write.clone(), &ONCE))));
            a.await.unwrap().and(b.await.unwrap())
        };
        tokio::spawn(inherit(nested)).await.unwrap()
    };
    let body = || async {
        middle
            .run(spawner)
            .await
            .map_or_else(|_| Ok(0), |_| flaky())
    };
    assert_eq!(
        (
            outer.run(body).await.unwrap_err().attempt_count(),
            write.requests()
        ),
        (1, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_in_a_task_of_one_racing_copy_drops_the_other() {
    let (policy, write) = (
        hedging(exact()).await,
        Arc::new(Dependency::always(after(500, Verdict::OK))),
    );
    let body = || async {
        let _ = tokio::spawn(inherit(later(70, write.clone(), &ONCE))).await;
        Ok::<_, nresilience::Error>(number())
    };
    assert_eq!(
        (policy.run(body).await.unwrap(), write.arrivals()),
        (1, vec![70])
    );
}

#[tokio::test(start_paused = true)]
async fn the_retries_of_tasks_add_up() {
    let down = Arc::new(Dependency::always(after(1000, Verdict::TRANSIENT)));
    let outer = exact().attempt_timeout(ms(200)).build();
    let body = || async {
        tokio::spawn(inherit(later(0, down.clone(), &RETRYING)))
            .await
            .unwrap()
    };
    outer.run(body).await.unwrap_err();
    sleep(secs(60)).await;
    // One from each of the three tasks, and two retries by the first.
    assert_eq!(down.arrivals(), [0, 300, 700, 1100, 2300]);
}

#[tokio::test(start_paused = true)]
async fn retry_nested_lets_each_attempts_task_write() {
    let write = Arc::new(Dependency::always(Verdict::OK));
    let body = || async {
        tokio::spawn(inherit(later(0, write.clone(), &ONCE)))
            .await
            .unwrap()?;
        flaky()
    };
    exact()
        .retry_nested(true)
        .build()
        .run(body)
        .await
        .unwrap_err();
    assert_eq!(write.requests(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_future_that_inherits_can_be_awaited_in_place() {
    let write = Dependency::always(Verdict::OK);
    let body = || async { inherit(write.call(&ONCE)).await.and(flaky()) };
    let failure = exact().build().run(body).await.unwrap_err();
    assert_eq!(
        (write.requests(), failure.safeguard()),
        (1, Some(Safeguard::NestedWork))
    );
}

#[test]
fn a_chain_of_tasks_that_each_spawn_the_next_holds_no_more_as_it_grows() {
    fn step(left: u32) -> futures_util::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            let spawn = || async move {
                left.checked_sub(1)
                    .map(|left| tokio::spawn(inherit(step(left))));
                Ok::<_, nresilience::Error>(())
            };
            RETRYING.run(spawn).await.unwrap();
        })
    }
    let peak = |length| {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        let chain = async { (step(length).await, sleep(secs(1)).await) };
        allocation_counter::measure(|| runtime.block_on(chain).0).bytes_max
    };
    peak(10);
    let (short, long) = (peak(500), peak(5000));
    assert!(long <= short, "{short} and {long} bytes");
}
