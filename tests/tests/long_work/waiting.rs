//! `on_rejection = "wait"`.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use futures_util::future::join_all;
use futures_util::poll;
use nresilience::StopReason::*;
use nresilience::{
    Attempt, Breaker, Budget, ErrorKind, Failure, Jitter, OnRejection, Policy, PolicyBuilder,
    Safeguard, Verdict,
};
use nresilience_tests::{Dependency, Said, Timeline, after, exact, ms, opens_after, secs, timed};
use tokio::time::{Instant, sleep, timeout};

use crate::ending;

const DOWN: Verdict = Verdict::TRANSIENT;

const fn waiting() -> PolicyBuilder {
    exact().on_rejection(OnRejection::Wait)
}

/// Opens at one failure, for a second each time.
const BRITTLE: Breaker = opens_after(1).break_for(secs(1)).max_break(secs(1));

/// A policy whose breaker has just opened.
async fn opened(builder: PolicyBuilder) -> Policy {
    let policy = builder.breaker(BRITTLE).build();
    open(&policy).await;
    policy
}

async fn open(policy: &Policy) {
    let down = Dependency::always(DOWN);
    assert!(
        policy
            .run(|| down.request())
            .repeatable(false)
            .await
            .is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_the_breaker_and_uses_no_attempt() {
    let (policy, timeline) = Timeline::of(waiting().attempts(1).breaker(BRITTLE));
    open(&policy).await;
    timeline.take();
    let dependency = Dependency::always(Verdict::OK);
    let report = policy.run(|| dependency.request()).report().await.unwrap();
    assert_eq!(report.attempts()[0].delay(), secs(1));
    assert_eq!(
        timeline.take(),
        [
            "0 Waiting { reason: Breaker }",
            "1000 breaker half-opened",
            "1000 attempt 1 ok",
            "1000 breaker closed",
            "1000 finished succeeded after 1"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn waiters_take_turns_as_probes_and_leave_in_order_and_apart() {
    let (policy, began, starts) = (
        opened(waiting()).await,
        Instant::now(),
        RefCell::new(vec![]),
    );
    let call = |name| {
        let starts = &starts;
        policy.run(move || async move {
            starts
                .borrow_mut()
                .push(format!("{name} {}", began.elapsed().as_millis()));
            if began.elapsed() < secs(3) {
                Err(Said(0, DOWN))
            } else {
                Ok(())
            }
        })
    };
    assert!(
        join_all(["a", "b", "c", "d"].map(call))
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(
        starts.into_inner(),
        ["a 1000", "b 2010", "c 3020", "d 3030", "a 3040", "b 3050"]
    );
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_waiters_leave_within_about_a_second() {
    let (policy, dependency) = (opened(waiting()).await, Dependency::always(Verdict::OK));
    join_all((0..10_000).map(|_| dependency.call(&policy))).await;
    let arrivals = dependency.arrivals();
    assert_eq!(
        (arrivals.len(), arrivals[0], arrivals[9_999]),
        (10_000, 1000, 2000)
    );
    assert_eq!(
        arrivals.chunk_by(|a, b| a == b).map(<[_]>::len).max(),
        Some(10)
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_probe_uses_an_attempt_and_the_deadline_ends_the_wait() {
    let down = Dependency::always(DOWN);
    assert_eq!(
        ending(down.call(&opened(waiting()).await).await),
        (AttemptsExhausted, None, 3)
    );

    let policy = opened(waiting().deadline(ms(750))).await;
    let (result, took) = timed(down.call(&policy)).await;
    let failure = result.unwrap_err();
    let kind = failure.library_error().map(|error| error.kind());
    assert_eq!(
        (failure.reason(), kind, failure.may_have_run(), took),
        (
            DeadlineExceeded,
            Some(ErrorKind::BreakerOpen),
            false,
            ms(750)
        )
    );

    let policy = opened(waiting().deadline(ms(1500))).await;
    let failure = down.call(&policy).await.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.error()),
        (DeadlineExceeded, Some(&Said(4, DOWN)))
    );
}

#[tokio::test(start_paused = true)]
async fn waiters_shorten_no_break() {
    let breaker = Breaker::new().consecutive_failures(1).jitter(Jitter::None);
    let (own, inner) = (
        waiting().breaker(breaker).build(),
        exact().breaker(breaker).build(),
    );
    let outer = waiting().build();
    open(&own).await;
    open(&inner).await;
    let [direct, nested] = [(); 2].map(|()| Dependency::always(Verdict::OK));
    tokio::join!(
        join_all((0..500).map(|_| direct.call(&own))),
        join_all((0..500).map(|_| outer.run(|| nested.call(&inner)))),
    );
    assert_eq!([direct.arrivals()[0], nested.arrivals()[0]], [1000; 2]);
    assert_eq!([direct.requests(), nested.requests()], [500; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_or_not_polled_holds_up_nobody() {
    let (policy, dependency) = (opened(waiting()).await, Dependency::always(Verdict::OK));
    assert!(timeout(ms(50), dependency.call(&policy)).await.is_err());
    let mut set_aside = pin!(dependency.call(&policy));
    assert!(poll!(&mut set_aside).is_pending());
    assert_eq!(dependency.call(&policy).await.unwrap(), 1);
    assert_eq!(set_aside.await.unwrap(), 2);
    assert_eq!(dependency.arrivals(), [1150, 1160]);
}

#[tokio::test(start_paused = true)]
async fn a_call_inside_a_probe_does_not_wait_behind_the_waiters() {
    let (policy, dependency) = (opened(waiting()).await, Dependency::always(Verdict::OK));
    let (outer, other) = tokio::join!(
        policy.run(|| dependency.call(&policy)),
        dependency.call(&policy)
    );
    assert_eq!((outer.unwrap(), other.unwrap()), (1, 2));
    assert_eq!(dependency.arrivals(), [1000, 1010]);
}

#[tokio::test(start_paused = true)]
async fn an_isolated_breaker_is_waited_for_until_it_is_reset() {
    let (policy, dependency) = (
        waiting().breaker(BRITTLE).build(),
        Dependency::always(Verdict::OK),
    );
    policy.isolate().unwrap();
    let reset = async { (sleep(ms(4950)).await, policy.reset().unwrap()) };
    assert!(tokio::join!(dependency.call(&policy), reset).0.is_ok());
    assert_eq!(dependency.arrivals(), [5000]);
}

#[tokio::test(start_paused = true)]
async fn retries_wait_for_tokens_in_order() {
    let policy = waiting()
        .budget(Budget::new().fraction(0.01).min_per_second(1.0).burst(1))
        .build();
    let dependencies = [(); 3].map(|()| Dependency::new([DOWN, Verdict::OK]));
    let results = join_all(dependencies.iter().map(|it| it.call(&policy))).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(dependencies.map(|it| it.arrivals()[1]), [100, 1100, 2100]);
}

#[tokio::test(start_paused = true)]
async fn a_token_comes_back_if_the_wait_for_the_breaker_is_given_up() {
    let budget = Budget::new().min_per_second(0.0).burst(5);
    let policy = waiting().budget(budget).breaker(BRITTLE).build();
    assert!(
        timeout(ms(500), Dependency::always(DOWN).call(&policy))
            .await
            .is_err()
    );
    assert_eq!(policy.status().budget_tokens(), Some(5.0));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_waited_out_for_at_least_100_ms_and_is_no_attempt() {
    let (policy, numbers) = (waiting().attempts(2).build(), RefCell::new(vec![]));
    let soon = Verdict::refused().after(ms(1));
    let dependency = Dependency::new([soon, Verdict::refused(), DOWN, soon, Verdict::OK]);
    let body = || {
        numbers
            .borrow_mut()
            .push(Attempt::current().unwrap().number());
        dependency.request()
    };
    let report = policy.run(body).report().await.unwrap();
    let logged: Vec<_> = report
        .attempts()
        .iter()
        .map(|it| (it.number(), it.verdict()))
        .collect();
    assert_eq!(logged, [(1, DOWN), (2, Verdict::OK)]);
    assert_eq!(numbers.into_inner(), [1, 1, 1, 2, 2]);
    assert_eq!(dependency.arrivals(), [0, 100, 1100, 1200, 1300]);
}

#[tokio::test(start_paused = true)]
async fn an_unrepeatable_body_waits_only_before_it_starts() {
    let (policy, asked) = (
        waiting().attempts(1).repeatable(false).build(),
        Cell::new(0),
    );
    let admit = || {
        if asked.replace(asked.get() + 1) < 5 {
            Verdict::refused()
        } else {
            Verdict::OK
        }
    };
    let dependency = Dependency::always(Verdict::refused());
    let result = policy.run(|| dependency.request()).admit(admit).await;
    assert_eq!(
        ending(result),
        (AttemptsExhausted, Some(Safeguard::NotRepeatable), 1)
    );
    assert_eq!(dependency.arrivals(), [5000]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_rejection_is_waited_out_and_its_retries_cost_one_attempt() {
    let (outer, inner) = (waiting().attempts(1).build(), opened(exact()).await);
    let dependency = Dependency::always(Verdict::OK);
    assert!(outer.run(|| dependency.call(&inner)).await.is_ok());
    assert_eq!(dependency.arrivals(), [1000]);

    let (outer, inner, down) = (
        waiting().attempts(2).build(),
        exact().build(),
        Dependency::always(DOWN),
    );
    // A spawned task makes the attempts share their footprints.
    let body = || async {
        (
            nresilience::inherit(async {}).await,
            down.call(&inner).await,
        )
            .1
    };
    assert_eq!(ending(outer.run(body).await), (AttemptsExhausted, None, 2));
    assert_eq!(down.arrivals(), [0, 100, 300, 400, 500, 700]);
}

#[tokio::test(start_paused = true)]
async fn nested_retries_are_counted_even_if_the_attempt_ends_in_a_refusal() {
    let (outer, inner, down) = (waiting().build(), exact().build(), Dependency::always(DOWN));
    let body = || async {
        (
            down.call(&inner).await,
            Err::<(), _>(Said(0, Verdict::refused())),
        )
            .1
    };
    assert_eq!(ending(outer.run(body).await), (AttemptsExhausted, None, 3));
    assert_eq!(down.requests(), 9);
}

#[tokio::test(start_paused = true)]
async fn nested_unrepeatable_work_ends_even_a_call_that_runs_forever() {
    let (forever, once) = (Policy::forever().build(), exact().repeatable(false).build());
    for verdict in [DOWN, Verdict::refused()] {
        let (write, next) = (Dependency::always(Verdict::OK), Dependency::always(verdict));
        let body = || async { (write.call(&once).await, next.request().await).1 };
        let guarded = (AttemptsExhausted, Some(Safeguard::NestedWork), 1);
        assert_eq!(
            (ending(forever.run(body).await), write.requests()),
            (guarded, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn tasks_from_before_and_after_a_wait_do_not_both_write() {
    static ONCE: Policy = exact().repeatable(false).build();
    let write = std::sync::Arc::new(Dependency::always(Verdict::OK));
    let (policy, next) = (
        waiting().build(),
        Dependency::new([Verdict::refused(), Verdict::OK]),
    );
    let body = || {
        let write = write.clone();
        let late = async move { (sleep(secs(5)).await, write.call(&ONCE).await) };
        tokio::spawn(nresilience::inherit(late));
        next.request()
    };
    assert!(policy.run(body).await.is_ok());
    sleep(secs(10)).await;
    assert_eq!(write.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_no_evidence_against_an_enclosing_call() {
    let inner = waiting().deadline(secs(60)).breaker(BRITTLE).build();
    inner.isolate().unwrap();
    let (outer, dependency) = (
        exact().breaker(BRITTLE).build(),
        Dependency::always(after(1, DOWN)),
    );
    let result: Result<_, Failure<_>> = outer.run(|| dependency.call(&inner)).await;
    assert_eq!(ending(result), (DeadlineExceeded, None, 1));
    assert_eq!(
        outer.status().breaker(),
        Some(nresilience::BreakerState::Closed)
    );
}

#[test]
fn blocking_calls_wait_their_turn_on_their_threads() {
    let breaker = opens_after(1).break_for(ms(150));
    let policy = waiting().attempts(1).breaker(breaker).build();
    assert!(policy.run_blocking(|| Err::<(), _>(Said(0, DOWN))).is_err());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| policy.run_blocking(|| Ok::<_, Said>(())).unwrap());
        }
    });
}

#[cfg(feature = "testing")]
#[tokio::test(start_paused = true)]
async fn a_drain_ends_every_wait_at_once() {
    nresilience::testing::Sandbox::start();
    let no_tokens = waiting()
        .budget(Budget::new().min_per_second(0.0).burst(1))
        .build();
    let (open, forever) = (opened(waiting()).await, Policy::forever().build());
    let (down, refused) = (
        Dependency::always(DOWN),
        Dependency::always(Verdict::refused()),
    );
    let drain = async { (sleep(ms(555)).await, nresilience::drain(secs(60))) };
    let calls = [
        down.call(&open),
        down.call(&open),
        down.call(&no_tokens),
        refused.call(&forever),
    ];
    for (result, took) in tokio::join!(join_all(calls.map(timed)), drain).0 {
        assert_eq!((result.unwrap_err().reason(), took), (Draining, ms(555)));
    }
}
