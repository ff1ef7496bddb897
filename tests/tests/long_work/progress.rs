//! `Attempt::progress`.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nresilience::StopReason::*;
use nresilience::{
    Attempt, BreakerState, Budget, Deadline, Hedge, Policy, Safeguard, Verdict, inherit,
};
use nresilience_tests::{Dependency, Said, after, exact, hang, ms, opens_after, secs, timed};
use tokio::time::{Instant, sleep};

use crate::ending;

const DOWN: Verdict = Verdict::TRANSIENT;
static ONCE: Policy = exact().repeatable(false).build();

fn number() -> u32 {
    Attempt::current().unwrap().number()
}

/// A request, after progress in the attempts with these numbers.
async fn advancing(dependency: &Dependency, numbers: &[u32]) -> Result<usize, Said> {
    if numbers.contains(&number()) {
        Attempt::progress();
    }
    dependency.request().await
}

/// Makes progress every `step`, `count` times.
async fn steady(step: Duration, count: u32) -> Result<(), Said> {
    for _ in 0..count {
        sleep(step).await;
        Attempt::progress();
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_count_and_the_backoff_start_afresh_and_the_next_retry_is_free() {
    let policy = exact()
        .budget(Budget::new().min_per_second(0.0).burst(10))
        .build();
    let down = Dependency::always(DOWN);
    let result = policy.run(|| advancing(&down, &[3, 4])).await;
    assert_eq!(ending(result), (AttemptsExhausted, None, 6));
    assert_eq!(down.arrivals(), [0, 100, 300, 400, 500, 700]);
    assert_eq!(policy.status().budget_tokens(), Some(7.0));
}

#[tokio::test(start_paused = true)]
async fn that_retry_waits_100_ms_and_one_attempt_still_means_no_retry() {
    let dependency = Dependency::new([DOWN, DOWN, Verdict::OK]);
    let policy = exact().no_backoff().build();
    assert!(policy.run(|| advancing(&dependency, &[1])).await.is_ok());
    assert_eq!(dependency.arrivals(), [0, 100, 100]);

    let (single, down) = (exact().attempts(1).build(), Dependency::always(DOWN));
    assert_eq!(ending(single.run(|| advancing(&down, &[1])).await).2, 1);
}

#[tokio::test(start_paused = true)]
async fn outside_a_body_it_does_nothing() {
    Attempt::progress();
    let (policy, down) = (exact().build(), Dependency::always(DOWN));
    let call = policy
        .run(|| down.request())
        .before_attempt(Attempt::progress);
    assert_eq!(ending(call.await).2, 3);
}

#[tokio::test(start_paused = true)]
async fn only_a_written_deadline_ends_a_body_that_always_advances() {
    let long = || steady(secs(8), 100);
    for policy in [
        exact(),
        exact().attempt_timeout(secs(9)),
        exact().repeatable(false),
    ] {
        assert_eq!(timed(policy.build().run(long)).await.1, secs(800));
    }
    let (result, took) = timed(exact().deadline(secs(60)).build().run(long)).await;
    assert_eq!(
        (ending(result), took),
        ((DeadlineExceeded, None, 1), secs(60))
    );

    let obedient = exact().ambient_deadline(true).build();
    let (result, took) = timed(Deadline::after(secs(100)).scope(obedient.run(long))).await;
    assert_eq!(
        (ending(result), took),
        ((DeadlineExceeded, None, 1), secs(100))
    );
}

#[tokio::test(start_paused = true)]
async fn a_stall_after_progress_is_cut_even_in_the_last_attempt() {
    let (policy, began) = (exact().no_backoff().build(), Instant::now());
    let dependency = Dependency::new([DOWN.into(), DOWN.into(), hang(), Verdict::OK.into()]);
    let body = || async {
        if number() == 3 {
            steady(secs(25), 1).await?;
        }
        dependency.request().await
    };
    assert_eq!(
        (policy.run(body).await.unwrap(), began.elapsed()),
        (4, ms(35_100))
    );
}

#[tokio::test(start_paused = true)]
async fn the_time_left_is_fresh_at_once() {
    let body = || async {
        steady(secs(9), 4).await?;
        Ok::<_, Said>(Attempt::current().unwrap().time_left())
    };
    assert_eq!(exact().build().run(body).await.unwrap(), secs(10));
    let obedient = exact().ambient_deadline(true).build();
    let scoped = Deadline::after(secs(40)).scope(obedient.run(body));
    assert_eq!(scoped.await.unwrap(), secs(4));
}

#[tokio::test(start_paused = true)]
async fn the_presets_of_enclosing_calls_make_room_and_what_they_wrote_holds() {
    let inner = exact().ambient_deadline(true).build();
    let long = || inner.run(|| steady(secs(8), 100));
    assert!(exact().build().run(long).await.is_ok());
    let written = exact().attempts(1).attempt_timeout(secs(20)).build();
    assert_eq!(timed(written.run(long)).await.1, secs(20));
}

#[tokio::test(start_paused = true)]
async fn progress_in_a_spawned_task_counts() {
    let body = || async { tokio::spawn(inherit(steady(secs(8), 100))).await.unwrap() };
    let report = exact().build().run(body).report().await.unwrap();
    assert_eq!(report.attempts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_cuts_at_once_open_no_breaker_and_all_come_back() {
    let policy = Policy::http().breaker(opens_after(5)).build();
    let body = || async {
        steady(secs(1), 1).await?;
        if number() <= 8 {
            Err(Said(0, DOWN))
        } else {
            Ok(())
        }
    };
    let results = join_all((0..1000).map(|_| policy.run(body))).await;
    assert!(results.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_probe_closes_the_breaker_with_its_first_progress() {
    let policy = exact().attempts(1).breaker(opens_after(1)).build();
    assert!(Dependency::always(DOWN).call(&policy).await.is_err());
    sleep(secs(1)).await;
    let watch = async {
        let before = (sleep(ms(500)).await, policy.status().breaker()).1;
        (before, (sleep(secs(1)).await, policy.status().breaker()).1)
    };
    let (_, states) = tokio::join!(policy.run(|| steady(secs(1), 60)), watch);
    assert_eq!(
        states,
        (Some(BreakerState::HalfOpen), Some(BreakerState::Closed))
    );
}

/// Writes, makes progress, and then fails, until its fifth attempt.
async fn write_and_fail(write: &Dependency) -> Result<(), Said> {
    write.call(&ONCE).await.unwrap();
    Attempt::progress();
    if number() < 5 {
        Err(Said(0, DOWN))
    } else {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn it_lifts_the_protection_of_ended_work_for_the_innermost_call_alone() {
    let (policy, write) = (exact().build(), Dependency::always(Verdict::OK));
    let body = || async {
        policy.run(|| write_and_fail(&write)).await.unwrap();
        Err::<(), _>(Said(0, DOWN))
    };
    let guarded = (AttemptsExhausted, Some(Safeguard::NestedWork), 1);
    assert_eq!(
        (ending(policy.run(body).await), write.requests()),
        (guarded, 5)
    );
}

#[tokio::test(start_paused = true)]
async fn work_that_follows_it_or_is_still_running_stays_protected() {
    let (policy, write) = (exact().build(), Dependency::always(after(50, Verdict::OK)));
    let guarded = (AttemptsExhausted, Some(Safeguard::NestedWork), 1);
    let later = || async {
        (
            Attempt::progress(),
            write.call(&ONCE).await,
            Err::<(), _>(Said(0, DOWN)),
        )
            .2
    };
    assert_eq!(ending(policy.run(later).await), guarded);
    let beside = || async {
        let _ = tokio::join!(write.call(&ONCE), steady(ms(10), 1));
        Err::<(), _>(Said(0, DOWN))
    };
    assert_eq!(ending(policy.run(beside).await), guarded);
}

#[tokio::test(start_paused = true)]
async fn repeatable_still_holds_and_the_work_may_have_run() {
    let unsent = DOWN.not_carried_out();
    let policy = exact().repeatable_if_unsent().build();
    for (verdict, safeguard, count) in
        [(DOWN, Some(Safeguard::NotRepeatable), 1), (unsent, None, 3)]
    {
        let dependency = Dependency::always(verdict);
        let failure = policy
            .run(|| advancing(&dependency, &[1]))
            .await
            .unwrap_err();
        assert_eq!(
            (
                failure.safeguard(),
                failure.attempt_count(),
                failure.may_have_run()
            ),
            (safeguard, count, true)
        );
    }
    // The proof does not let an enclosing call start over.
    let (single, refused) = (
        exact().attempts(1).repeatable_if_unsent().build(),
        Dependency::always(unsent),
    );
    let result = exact()
        .build()
        .run(|| single.run(|| advancing(&refused, &[1])))
        .await;
    assert_eq!(
        ending(result),
        (AttemptsExhausted, Some(Safeguard::NestedWork), 1)
    );
}

async fn hedging() -> Policy {
    let policy = exact().hedge(Hedge::new()).build();
    Dependency::always(after(10, Verdict::OK))
        .calls(&policy, 50)
        .await;
    policy
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_has_advanced_is_not_hedged_and_its_copies_are_dropped() {
    let (policy, ends) = (hedging().await, RefCell::new(vec![]));
    let report = policy.run(|| steady(ms(5), 100)).report().await.unwrap();
    assert_eq!(report.attempts().len(), 1);

    let body = || async {
        match number() {
            1 => steady(ms(50), 10).await?,
            _ => sleep(ms(100)).await,
        }
        ends.borrow_mut().push(number());
        Ok::<_, Said>(())
    };
    let report = policy.run(body).report().await.unwrap();
    assert_eq!(
        (report.attempts()[1].is_discarded(), ends.take()),
        (true, vec![1])
    );
}

#[tokio::test(start_paused = true)]
async fn a_task_from_an_earlier_point_can_neither_write_nor_make_progress() {
    let (policy, write) = (exact().build(), Arc::new(Dependency::always(Verdict::OK)));
    let body = || async {
        if number() == 1 {
            let write = write.clone();
            tokio::spawn(inherit(async move {
                sleep(secs(1)).await;
                assert!(write.call(&ONCE).await.is_err());
                steady(secs(2), 1).await
            }));
        } else {
            write.call(&ONCE).await.unwrap();
            Attempt::progress();
            sleep(secs(2)).await;
            write.call(&ONCE).await.unwrap();
            sleep(secs(2)).await;
        }
        Err::<(), _>(Said(0, DOWN))
    };
    let guarded = (AttemptsExhausted, Some(Safeguard::NestedWork), 2);
    assert_eq!(
        (ending(policy.run(body).await), write.requests()),
        (guarded, 2)
    );
}

#[test]
fn a_blocking_body_makes_progress_too() {
    let (policy, next) = (exact().attempts(2).no_backoff().build(), Cell::new(0));
    let copied = policy.run_blocking(|| {
        next.set(next.get() + 1);
        Attempt::progress();
        if next.get() < 4 {
            Err(Said(0, DOWN))
        } else {
            Ok(next.get())
        }
    });
    assert_eq!(copied.unwrap(), 4);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_let_an_earlier_task_repeat_what_another_attempts_task_did() {
    static RETRYING: Policy = exact().no_backoff().build();
    // Tasks of the first attempt start at 200 ms, and of the second at 300 ms.
    for (nested, verdict, arrivals) in [
        (&ONCE, Verdict::OK, vec![200, 450]),
        (&RETRYING, DOWN, vec![200, 200, 200, 300, 450, 450, 450]),
    ] {
        let dependency = Arc::new(Dependency::always(verdict));
        let spawn = || {
            let dependency = dependency.clone();
            tokio::spawn(inherit(async move {
                sleep(ms(200)).await;
                dependency.call(nested).await.is_ok()
            }))
        };
        let body = || async {
            spawn();
            if number() == 1 {
                return Err(Said(0, DOWN));
            }
            steady(ms(150), 1).await?;
            // A task that starts from the later point is new work.
            Ok(spawn().await.unwrap())
        };
        assert_eq!(
            exact().build().run(body).await.unwrap(),
            verdict == Verdict::OK
        );
        assert_eq!(dependency.arrivals(), arrivals);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_of_either_copy_leaves_one_copy_that_can_finish_its_writes() {
    // The hedge makes progress before the first copy's task writes, or after.
    for (delay, winner) in [(ms(500), 2), (ms(105), 1)] {
        let (policy, write) = (hedging().await, Arc::new(Dependency::always(Verdict::OK)));
        let body = || async {
            let early = write.clone();
            let task = tokio::spawn(inherit(async move {
                sleep(delay).await;
                early.call(&ONCE).await
            }));
            steady(if number() == 1 { secs(1) } else { ms(100) }, 1).await?;
            task.await.unwrap().unwrap();
            write.call(&ONCE).await.unwrap();
            Ok::<_, Said>(number())
        };
        assert_eq!(
            (policy.run(body).await.unwrap(), write.requests()),
            (winner, 2)
        );
    }
}
