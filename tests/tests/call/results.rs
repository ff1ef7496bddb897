//! What the caller gets, and what becomes of results that it does not.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use nresilience::{Attempt, Classify, ErrorKind, Policy, StopReason, Verdict};
use nresilience_tests::{Dependency, Said, after, exact, hang, ms, secs};

#[derive(Debug, PartialEq)]
struct Response(u16);

impl Classify for Response {
    fn verdict(&self) -> Verdict {
        if self.0 == 503 {
            Verdict::TRANSIENT
        } else {
            Verdict::OK
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_final_failed_value_comes_back_as_ok() {
    let policy = exact().build();
    let unavailable = || async { Ok::<_, Said>(Response(503)) };
    let report = policy
        .run(unavailable)
        .classify_ok()
        .report()
        .await
        .unwrap();
    assert_eq!(
        (report.reason(), report.attempts().len()),
        (StopReason::AttemptsExhausted, 3)
    );
    assert_eq!(report.into_value(), Response(503));
    let report = policy.run(unavailable).report().await.unwrap();
    assert_eq!(
        (report.reason(), report.attempts()[0].verdict()),
        (StopReason::Succeeded, Verdict::OK)
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_attempt_decides_whose_error_it_is() {
    let policy = exact().attempts(2).build();
    let failure = Dependency::new([hang(), Verdict::TRANSIENT.into()])
        .call(&policy)
        .await
        .unwrap_err();
    assert!(failure.library_error().is_none());
    assert_eq!(
        failure.to_string(),
        "request 2 was transient (attempts_exhausted after 2 attempts)"
    );
    let failure = Dependency::new([Verdict::TRANSIENT.into(), hang()])
        .call(&policy)
        .await
        .unwrap_err();
    assert_eq!(
        (failure.error(), failure.library_error().unwrap().kind()),
        (None, ErrorKind::DeadlineExceeded)
    );
}

#[tokio::test(start_paused = true)]
async fn may_have_run_covers_every_attempt() {
    let (policy, dependency) = (exact().build(), Dependency::always(hang()));
    for (admitted, may_have_run) in [(0, false), (1, true)] {
        let guard = |attempt: &Attempt| {
            if attempt.number() <= admitted {
                Verdict::OK
            } else {
                Verdict::refused()
            }
        };
        let failure = policy
            .run(|| dependency.request())
            .admit(guard)
            .await
            .unwrap_err();
        let error = failure.library_error().unwrap();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_eq!(
            (failure.may_have_run(), error.may_have_run()),
            (may_have_run, may_have_run)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_has_each_attempt() {
    let pushback = Verdict::refused().after(ms(30));
    let dependency = Dependency::new([after(5, Verdict::TRANSIENT), after(7, pushback), hang()]);
    let failure = dependency
        .call(&exact().attempt_timeout(secs(1)).build())
        .await
        .unwrap_err();
    let log: Vec<_> = failure
        .attempts()
        .iter()
        .map(|a| (a.number(), a.verdict(), a.delay(), a.duration()))
        .collect();
    assert_eq!(
        log,
        [
            (1, Verdict::TRANSIENT, ms(0), ms(5)),
            (2, pushback, ms(100), ms(7)),
            (3, Verdict::TRANSIENT, ms(30), secs(1))
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_log_keeps_the_first_and_the_latest() {
    let policy = Policy::builder()
        .attempts(5000)
        .no_backoff()
        .no_budget()
        .build();
    let failure = Dependency::always(Verdict::TRANSIENT)
        .call(&policy)
        .await
        .unwrap_err();
    let numbers: Vec<_> = failure
        .attempts()
        .iter()
        .map(|attempt| attempt.number())
        .collect();
    assert_eq!(numbers, (1..=32).chain(4969..=5000).collect::<Vec<_>>());
    assert_eq!(failure.attempt_count(), 5000);
}

#[tokio::test(start_paused = true)]
async fn a_superseded_result_is_dropped_before_the_next_attempt() {
    let (policy, connection) = (exact().build(), Arc::new(()));
    let none_left = || assert_eq!(Arc::strong_count(&connection), 1);
    let call = policy.run(|| async { Ok::<_, ()>(connection.clone()) });
    let report = call
        .before_attempt(none_left)
        .classify(|_| Verdict::TRANSIENT)
        .report()
        .await
        .unwrap();
    assert_eq!(
        (report.attempt_count(), Arc::strong_count(&connection)),
        (3, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_failing_call_yields_and_a_successful_one_need_not() {
    let policy = Policy::builder().no_backoff().build();
    for (verdict, yields) in [
        (Verdict::OK, 0),
        (Verdict::PERMANENT, 1),
        (Verdict::TRANSIENT, 2),
    ] {
        let dependency = Dependency::always(verdict);
        let mut call = Box::pin(dependency.call(&policy));
        let mut pending = 0;
        while call.as_mut().now_or_never().is_none() {
            pending += 1;
        }
        assert_eq!(pending, yields, "{verdict}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_passes_through_and_leaves_no_attempt_behind() {
    let policy = exact().build();
    let call =
        policy.run(|| async { std::panic::resume_unwind(Box::new("boom")) as Result<(), Said> });
    let panic = AssertUnwindSafe(call).catch_unwind().await.unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"boom"));
    assert!(Attempt::current().is_none());
}

#[tokio::test(start_paused = true)]
async fn what_the_closure_moves_is_cloned_and_a_call_can_be_spawned() {
    static POLICY: Policy = exact().build();
    let mut order = vec![0];
    let append = move || async move {
        order.push(Attempt::current().unwrap().number());
        if order[1] < 3 {
            Err(Said(0, Verdict::TRANSIENT))
        } else {
            Ok(order)
        }
    };
    assert_eq!(
        tokio::spawn(POLICY.run(append)).await.unwrap().unwrap(),
        [0, 3]
    );
}

#[tokio::test(start_paused = true)]
async fn a_body_sees_its_attempt() {
    let policy = exact().deadline(secs(3)).attempt_timeout(secs(2)).build();
    let seen = std::sync::Mutex::new(Vec::new());
    let look = || async {
        let attempt = Attempt::current().unwrap();
        seen.lock()
            .unwrap()
            .push((attempt.number(), attempt.previous(), attempt.time_left()));
        std::future::pending::<Result<(), Said>>().await
    };
    policy.run(look).await.unwrap_err();
    assert_eq!(
        *seen.lock().unwrap(),
        [(1, None, secs(2)), (2, Some(Verdict::TRANSIENT), ms(900))]
    );
    let unbounded = exact().deadline(Duration::MAX).build();
    let left = unbounded.run(|| async { Ok::<_, Said>(Attempt::current().unwrap().time_left()) });
    assert_eq!(left.await.unwrap(), Duration::MAX);
}

#[test]
fn what_users_share_between_threads_and_across_a_panic_allows_it() {
    use std::panic::{RefUnwindSafe, UnwindSafe};
    fn shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    shareable::<nresilience::Policy>();
    shareable::<nresilience::Limiter>();
    shareable::<nresilience::Error>();
    shareable::<nresilience::Failure<u8>>();
}
