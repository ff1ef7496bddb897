//! `before_attempt`, `admit` and `on_retry`, through `Policy::run`.

use std::error::Error as StdError;
use std::io;
use std::sync::Mutex;

use nresilience::{Attempt, BreakerState, ErrorKind, Policy, StopReason, Verdict};
use nresilience_tests::{
    Dependency, Said, Timeline, after, exact, hang, ms, opens_after, secs, timed,
};
use tokio::time::sleep;

#[tokio::test(start_paused = true)]
async fn a_verdict_of_admit_is_retried_as_the_bodys_and_is_no_evidence() {
    for verdict in [
        Verdict::TRANSIENT,
        Verdict::throttled(),
        Verdict::refused().after(ms(5)),
        Verdict::PERMANENT,
    ] {
        let mut traces = Vec::new();
        for source in ["body", "verdict", "error"] {
            let (policy, timeline) = Timeline::of(exact().breaker(opens_after(3)));
            let dependency = Dependency::always(verdict);
            let guard = || match source {
                "body" => Ok(Verdict::OK),
                "verdict" => Ok(verdict),
                _ => Err(Said(0, verdict)),
            };
            let failure = policy
                .run(|| dependency.request())
                .admit(guard)
                .await
                .unwrap_err();
            assert_eq!(dependency.requests() > 0, source == "body");
            assert_eq!(failure.error().is_some(), source != "verdict");
            traces.push((
                failure.reason(),
                failure.attempts().to_vec(),
                timeline.take_only("retrying"),
                policy.status().budget_tokens(),
            ));
            let is_open = policy.status().breaker() == Some(nresilience::BreakerState::Open);
            assert_eq!(is_open, source == "body" && verdict == Verdict::TRANSIENT);
        }
        assert_eq!(
            (&traces[1], &traces[2]),
            (&traces[0], &traces[0]),
            "{verdict}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_run_in_order_however_they_are_given() {
    let (policy, seen) = (exact().attempts(2).build(), Mutex::new(Vec::new()));
    let note = |what: String| seen.lock().unwrap().push(what);
    let body = || async {
        note("body".into());
        Err::<(), _>(Said(1, Verdict::TRANSIENT))
    };
    policy
        .run(body)
        .on_retry(|error, delay| note(format!("{} {delay:?}", error.unwrap())))
        .admit(|attempt: &Attempt| {
            note(format!("admit {}", attempt.number()));
            Verdict::OK
        })
        .before_attempt(|attempt: &Attempt| {
            note(format!(
                "before {:?}",
                attempt.previous().map(Verdict::kind)
            ))
        })
        .await
        .unwrap_err();
    assert_eq!(
        *seen.lock().unwrap(),
        [
            "before None",
            "admit 1",
            "body",
            "request 1 was transient 100ms",
            "before Some(Transient)",
            "admit 2",
            "body"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn on_retry_has_no_error_after_a_timeout() {
    let (policy, dependency) = (
        exact().build(),
        Dependency::new([hang(), Verdict::OK.into()]),
    );
    let mut seen = Vec::new();
    policy
        .run(|| dependency.request())
        .on_retry(|error, delay| seen.push((error.copied(), delay)))
        .await
        .unwrap();
    assert_eq!(seen, [(None, ms(100))]);
}

#[tokio::test(start_paused = true)]
async fn on_retry_sees_the_attempt_that_failed() {
    let policy = exact().deadline(secs(5)).build();
    let dependency = Dependency::always(Verdict::TRANSIENT);
    let mut seen = Vec::new();
    let call = policy.run(|| dependency.request()).on_retry(|_, _| {
        let attempt = Attempt::current().unwrap();
        seen.push((attempt.number(), attempt.previous(), attempt.time_left()));
    });
    call.await.unwrap_err();
    assert_eq!(
        seen,
        [(1, None, secs(5)), (2, Some(Verdict::TRANSIENT), ms(4900))]
    );
    assert!(Attempt::current().is_none());
}

#[test]
fn on_retry_sees_its_own_call_and_not_one_around_it_or_inside_it() {
    let policy = Policy::builder().attempts(4).no_backoff().build();
    let number = || Attempt::current().unwrap().number();
    let fails = || Err::<(), _>(io::Error::from(io::ErrorKind::TimedOut));
    let mut seen = Vec::new();
    let around = policy.run_blocking(|| {
        let call = policy.blocking(fails).on_retry(|_, _| {
            let inside = policy.run_blocking(|| io::Result::Ok(number())).unwrap();
            seen.push((number(), inside));
        });
        call.call().unwrap_err();
        io::Result::Ok(number())
    });
    assert_eq!((around.unwrap(), seen), (1, vec![(1, 1), (2, 1), (3, 1)]));
}

#[tokio::test(start_paused = true)]
async fn an_error_of_before_attempt_ends_the_call_unclassified() {
    let (policy, dependency) = (
        exact().breaker(opens_after(1)).build(),
        Dependency::always(Verdict::OK),
    );
    let refresh = || async { Err::<(), _>(Said(0, Verdict::TRANSIENT)) };
    let failure = policy
        .run(|| dependency.request())
        .before_attempt(refresh)
        .await
        .unwrap_err();
    assert_eq!(
        (failure.reason(), failure.may_have_run()),
        (StopReason::Permanent, false)
    );
    assert_eq!(failure.into_error(), Some(Said(0, Verdict::TRANSIENT)));
    assert_eq!(
        (dependency.requests(), policy.status().breaker()),
        (0, Some(BreakerState::Closed))
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_deadline_bounds_before_attempt() {
    let policy = exact()
        .attempts(1)
        .deadline(secs(10))
        .attempt_timeout(secs(1))
        .breaker(opens_after(1))
        .build();
    let dependency = Dependency::new([after(900, Verdict::OK), hang()]);
    let (result, took) = timed(
        policy
            .run(|| dependency.request())
            .before_attempt(|| sleep(secs(5))),
    )
    .await;
    assert_eq!((result.unwrap(), took), (1, ms(5900)));

    let (failure, took) = timed(
        policy
            .run(|| dependency.request())
            .before_attempt(|| sleep(secs(60))),
    )
    .await;
    let failure = failure.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.may_have_run(), took),
        (StopReason::DeadlineExceeded, false, secs(10))
    );
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));

    let (_, took) = timed(
        policy
            .run(|| dependency.request())
            .before_attempt(|| sleep(secs(5))),
    )
    .await;
    assert_eq!(
        (took, policy.status().breaker()),
        (secs(6), Some(BreakerState::Open))
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_admit_uses_the_attempts_time_but_is_not_the_dependencys_fault() {
    for (admit_takes, breaker, ran) in [
        (400, BreakerState::Open, true),
        (600, BreakerState::Closed, true),
        (5000, BreakerState::Closed, false),
    ] {
        let policy = exact()
            .attempts(1)
            .attempt_timeout(secs(1))
            .breaker(opens_after(1))
            .build();
        let dependency = Dependency::always(after(700, Verdict::OK));
        let guard = || async move {
            sleep(ms(admit_takes)).await;
            Verdict::OK
        };
        let (failure, took) = timed(policy.run(|| dependency.request()).admit(guard)).await;
        let failure = failure.unwrap_err();
        assert_eq!(
            (failure.library_error().unwrap().kind(), took),
            (ErrorKind::AttemptTimeout, secs(1))
        );
        assert_eq!(
            (policy.status().breaker(), failure.may_have_run()),
            (Some(breaker), ran)
        );
    }
}

type Boxed = Box<dyn StdError + Send + Sync>;

async fn second_attempt_only(attempt: &Attempt) -> Verdict {
    tokio::task::yield_now().await;
    if attempt.number() == 2 {
        Verdict::OK
    } else {
        Verdict::refused()
    }
}

async fn refresh(_: &Attempt) -> io::Result<()> {
    Ok(())
}

async fn first_word(text: &str) -> Result<&str, Boxed> {
    Ok(text.split(' ').next().ok_or("no words")?)
}

#[tokio::test(start_paused = true)]
async fn every_shape_of_hook_can_be_spawned_while_it_borrows() {
    async fn caller(policy: &Policy, text: &str) -> Vec<u32> {
        let run = || policy.run(|| first_word(text));
        let fallible = || {
            text.parse::<u8>()
                .map(|_| Verdict::OK)
                .or(io::Result::Ok(Verdict::OK))
        };
        let closure = async |attempt: &Attempt| {
            if attempt.number() as usize > text.len() - 6 {
                Verdict::OK
            } else {
                Verdict::refused()
            }
        };
        let reports = [
            run()
                .admit(second_attempt_only)
                .before_attempt(refresh)
                .report()
                .await,
            run().admit(fallible).before_attempt(|| ()).report().await,
            run()
                .admit(closure)
                .before_attempt(|| async { drop(text.to_owned()) })
                .report()
                .await,
        ];
        reports.map(|report| report.unwrap().attempt_count()).into()
    }
    let task = tokio::spawn(async { caller(&exact().build(), &String::from("one more")).await });
    assert_eq!(task.await.unwrap(), [2, 1, 3]);
}
