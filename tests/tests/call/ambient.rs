//! Criticality, and the inherited deadline.

use nresilience::Criticality::{self, Critical, CriticalPlus, Sheddable, SheddablePlus};
use nresilience::{
    Attempt, BreakerState, Budget, Deadline, ErrorKind, StopReason, Verdict, inherit,
};
use nresilience_tests::{Dependency, Said, after, exact, hang, ms, opens_after, secs, timed};
use tokio::task::yield_now;

#[test]
fn levels_are_ordered_and_read_from_the_wire() {
    assert!([Sheddable, SheddablePlus, Critical, CriticalPlus].is_sorted());
    for (text, level) in [
        ("Sheddable", Some(Sheddable)),
        (" SHEDDABLE\t", Some(Sheddable)),
        ("SheddablePlus", Some(SheddablePlus)),
        ("sheddable_plus", Some(SheddablePlus)),
        ("Sheddable-Plus", Some(SheddablePlus)),
        ("critical", Some(Critical)),
        ("CRITICAL_PLUS", Some(Critical)),
        (&CriticalPlus.to_string(), Some(Critical)),
        ("", None),
        ("critical_", None),
        ("critical plus", None),
        ("critical--plus", None),
        ("sheddablé", None),
        ("plus", None),
    ] {
        assert_eq!(Criticality::from_wire(text), level, "{text:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn scopes_nest_and_do_not_leak() {
    let look = || async {
        yield_now().await;
        Criticality::current()
    };
    let nested =
        Sheddable.scope(async { (look().await, CriticalPlus.scope(look()).await, look().await) });
    assert_eq!(
        tokio::join!(nested, look()),
        ((Sheddable, CriticalPlus, Sheddable), Critical)
    );
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_inherits_only_when_asked() {
    let look = || async {
        (
            Criticality::current(),
            Deadline::current().map(|deadline| deadline.time_left()),
        )
    };
    let spawn = async {
        (
            tokio::spawn(look()).await.unwrap(),
            tokio::spawn(inherit(look())).await.unwrap(),
        )
    };
    let seen = Deadline::after(secs(2)).scope(Sheddable.scope(spawn)).await;
    assert_eq!(seen, ((Critical, None), (Sheddable, Some(secs(2)))));
}

#[tokio::test(start_paused = true)]
async fn sheddable_work_leaves_half_the_budget() {
    for (level, on, retries) in [
        (Sheddable, true, 10),
        (SheddablePlus, true, 20),
        (Critical, true, 20),
        (Sheddable, false, 20),
    ] {
        let budget = Budget::new().min_per_second(0.0).burst(20);
        let policy = exact()
            .attempts(99)
            .no_backoff()
            .budget(budget)
            .ambient_criticality(on)
            .build();
        let dependency = Dependency::always(Verdict::TRANSIENT);
        let (failure, took) = timed(level.scope(dependency.call(&policy))).await;
        assert_eq!(
            (failure.unwrap_err().reason(), took),
            (StopReason::BudgetExhausted, ms(100))
        );
        assert_eq!(dependency.requests(), 1 + retries);
    }
}

#[tokio::test(start_paused = true)]
async fn the_nearer_deadline_applies_if_the_policy_asks() {
    for (on, scope, took) in [(true, 2, 2), (true, 9, 5), (false, 2, 5)] {
        let policy = exact().deadline(secs(5)).ambient_deadline(on).build();
        let dependency = Dependency::always(hang());
        let call = Deadline::after(secs(scope))
            .scope(Deadline::after(secs(60)).scope(dependency.call(&policy)));
        assert_eq!(timed(call).await.1, secs(took));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_already_past_fails_without_calling() {
    let (policy, dependency) = (
        exact().ambient_deadline(true).build(),
        Dependency::always(Verdict::OK),
    );
    let failure = Deadline::after(ms(0))
        .scope(dependency.call(&policy))
        .await
        .unwrap_err();
    assert_eq!(
        (failure.reason(), failure.may_have_run()),
        (StopReason::DeadlineExceeded, false)
    );
    assert_eq!(
        (
            failure.library_error().unwrap().kind(),
            dependency.requests()
        ),
        (ErrorKind::DeadlineExceeded, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_impatient_caller_opens_no_breaker_at_any_depth() {
    for outer_obeys in [false, true] {
        let outer = exact()
            .ambient_deadline(outer_obeys)
            .breaker(opens_after(1))
            .build();
        let inner = exact()
            .ambient_deadline(true)
            .breaker(opens_after(1))
            .build();
        let dependency = Dependency::always(after(50, Verdict::OK));
        let failure = Deadline::after(ms(5))
            .scope(outer.run(|| dependency.call(&inner)))
            .await
            .unwrap_err();
        assert_eq!(
            (failure.reason(), failure.attempt_count()),
            (StopReason::DeadlineExceeded, 1)
        );
        assert_eq!(
            [outer.status().breaker(), inner.status().breaker()],
            [Some(BreakerState::Closed); 2]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_a_deadline_for_what_runs_inside_it() {
    let outer = exact().attempt_timeout(secs(2)).build();
    let look = || async {
        Ok::<_, Said>((
            Deadline::current().unwrap().time_left(),
            Attempt::current().unwrap().time_left(),
        ))
    };
    for (on, own_bound) in [(true, secs(2)), (false, secs(10))] {
        let inner = exact().ambient_deadline(on).build();
        assert_eq!(
            outer.run(|| inner.run(look)).await.unwrap(),
            (secs(2), own_bound)
        );
    }
    assert_eq!(Deadline::current(), None);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_can_be_an_instant() {
    let now = tokio::time::Instant::now();
    assert_eq!(Deadline::at(now + secs(3)), Deadline::after(secs(3)));
    assert_eq!(Deadline::at(now.into_std() + secs(3)).time_left(), secs(3));
    assert_eq!(Deadline::at(now - secs(3)).time_left(), secs(0));
}
