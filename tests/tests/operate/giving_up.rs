//! The warning of a call that gives up.

use nresilience::{Classify, Failure, Policy, Verdict, resilient};
use nresilience_tests::{Dependency, Said, exact, hang, ms, opens_after, secs};
use tokio::time::{sleep, timeout};
use tracing::level_filters::LevelFilter;

use crate::logs::{call, listen, printed};

/// The warnings since this was last asked, without their errors or the hint about nesting.
fn warnings() -> Vec<String> {
    let lines = printed()
        .into_iter()
        .filter(|line| !line.contains("`retry_nested`"));
    lines
        .map(|line| line.split(" error=").next().unwrap().to_owned())
        .collect()
}

fn down() -> Dependency {
    Dependency::always(Verdict::TRANSIENT)
}

#[tokio::test(start_paused = true)]
async fn it_warns_once_in_thirty_seconds_and_counts_the_rest() {
    listen(LevelFilter::INFO);
    let (policy, dependency) = (exact().no_backoff().no_budget().build(), down());
    for _ in 0..31 {
        call(&policy, &dependency).await;
        sleep(secs(1)).await;
    }
    assert_eq!(
        printed(),
        [
            r#"WARN call gave up policy="default" reason="attempts_exhausted" attempts=3 left_out=0 error="request 3 was transient""#,
            r#"WARN call gave up policy="default" reason="attempts_exhausted" attempts=3 left_out=29 error="request 93 was transient""#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn each_reason_has_its_own_warning() {
    listen(LevelFilter::INFO);
    let policy = exact()
        .repeatable_if_unsent()
        .deadline(secs(1))
        .max_pushback(ms(500))
        .build();
    let unsent = Verdict::TRANSIENT.not_carried_out();
    for step in [
        unsent.into(),
        Verdict::TRANSIENT.into(),
        hang(),
        unsent.after(ms(600)).into(),
    ] {
        Dependency::always(step).calls(&policy, 2).await;
    }
    assert_eq!(
        warnings(),
        [
            r#"WARN call gave up policy="default" reason="attempts_exhausted" attempts=3 left_out=0"#,
            r#"WARN call gave up policy="default" reason="attempts_exhausted" safeguard="not_repeatable" attempts=1 left_out=0"#,
            r#"WARN call gave up policy="default" reason="deadline_exceeded" attempts=1 left_out=0"#,
            r#"WARN call gave up policy="default" reason="pushback_too_long" attempts=1 left_out=0"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_a_recovery_and_a_drop_are_no_warning() {
    listen(LevelFilter::INFO);
    let policy = exact().build();
    call(
        &policy,
        &Dependency::new([Verdict::TRANSIENT, Verdict::PERMANENT]),
    )
    .await;
    call(&policy, &Dependency::new([Verdict::TRANSIENT, Verdict::OK])).await;
    timeout(ms(150), down().call(&policy)).await.unwrap_err();
    assert_eq!(printed(), [""; 0]);
}

#[cfg(feature = "http")]
#[tokio::test(start_paused = true)]
async fn a_server_that_fails_and_forbids_a_retry_is_a_warning() {
    use nresilience::http::ResponseExt;

    listen(LevelFilter::INFO);
    let answer = || async {
        let response = http::Response::builder()
            .status(503)
            .header("x-should-retry", "false");
        response.body(()).unwrap().ensure_success()
    };
    exact().build().run(answer).await.unwrap_err();
    assert_eq!(
        warnings(),
        [r#"WARN call gave up policy="default" reason="permanent" attempts=1 left_out=0"#]
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejection_warns_only_as_one() {
    listen(LevelFilter::INFO);
    let policy = exact().deadline(secs(1)).build();
    call(
        &policy,
        &Dependency::always(Verdict::refused().after(secs(5))),
    )
    .await;
    assert_eq!(
        warnings(),
        [
            r#"WARN call rejected policy="default" reason="deadline_exceeded" pause=100ms left_out=0"#
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn of_nested_calls_only_the_one_that_gave_up_first_warns() {
    listen(LevelFilter::INFO);
    let [top, inner] = ["top", "inner"].map(|name| exact().name(name).build());
    let (middle, dependency) = (exact().name("middle").attempts(1).build(), down());
    top.run(|| middle.run(|| dependency.call(&inner)))
        .await
        .unwrap_err();
    assert_eq!(
        warnings(),
        [r#"WARN call gave up policy="inner" reason="attempts_exhausted" attempts=3 left_out=0"#]
    );
}

fn isolated() -> Policy {
    let policy = exact().name("inner").breaker(opens_after(1)).build();
    policy.isolate().unwrap();
    policy
}

#[tokio::test(start_paused = true)]
async fn a_nested_rejection_covers_only_the_call_whose_error_it_is() {
    let (outer, inner, dependency) = (
        exact().name("outer").attempts(1).build(),
        isolated(),
        down(),
    );
    listen(LevelFilter::INFO);
    outer.run(|| dependency.call(&inner)).await.unwrap_err();
    assert_eq!(
        warnings(),
        [
            r#"WARN call rejected policy="inner" reason="dependency_unavailable" pause=100ms left_out=0"#
        ]
    );

    let ignoring = || async {
        dependency.call(&inner).await.unwrap_err();
        dependency.request().await
    };
    outer.run(ignoring).await.unwrap_err();
    assert_eq!(
        warnings(),
        [r#"WARN call gave up policy="outer" reason="attempts_exhausted" attempts=1 left_out=0"#]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_warns_if_the_one_inside_was_cut_before_it_could() {
    listen(LevelFilter::INFO);
    let (inner, dependency) = (exact().name("inner").build(), down());
    let by_policy = exact().name("a").attempt_timeout(ms(150)).build();
    by_policy.run(|| dependency.call(&inner)).await.unwrap_err();
    let by_hand = || async {
        timeout(ms(150), dependency.call(&inner)).await.unwrap_err();
        Err::<(), _>(Said(0, Verdict::TRANSIENT))
    };
    exact().name("b").build().run(by_hand).await.unwrap_err();
    assert_eq!(
        warnings(),
        ["a", "b"].map(|name| format!(
            r#"WARN call gave up policy="{name}" reason="attempts_exhausted" safeguard="nested_retries" attempts=1 left_out=0"#
        ))
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_retried_after_the_one_inside_warns_too() {
    listen(LevelFilter::INFO);
    let (inner, dependency) = (exact().name("inner").build(), down());
    let outer = exact().name("outer").attempts(2).retry_nested(true).build();
    outer.run(|| dependency.call(&inner)).await.unwrap_err();
    assert_eq!(
        warnings(),
        [
            r#"WARN call gave up policy="inner" reason="attempts_exhausted" attempts=3 left_out=0"#,
            r#"WARN call gave up policy="outer" reason="attempts_exhausted" attempts=2 left_out=0"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_fallback_hides_no_outage_and_covers_no_enclosing_call_unless_it_fails() {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error("down")]
    #[transient]
    struct Down;

    #[resilient(name = "cache", fallback = |failure| if has_default { Ok(()) } else { Err(failure) })]
    async fn cached(has_default: bool) -> Result<(), Failure<Down>> {
        Err(Down)?
    }

    listen(LevelFilter::INFO);
    let outer = exact().name("outer").attempts(1).build();
    outer.run(|| cached(false)).await.unwrap_err();
    assert_eq!(
        warnings(),
        [
            r#"WARN call gave up policy="cache" reason="attempts_exhausted" attempts=3 fallback=true left_out=0"#
        ]
    );

    let then_fails = || async {
        cached(true).await.unwrap();
        Err::<(), _>(Down)
    };
    outer.run(then_fails).await.unwrap_err();
    assert_eq!(
        warnings(),
        [r#"WARN call gave up policy="outer" reason="attempts_exhausted" attempts=1 left_out=0"#]
    );
}

#[tokio::test(start_paused = true)]
async fn policies_built_for_one_call_warn_as_the_namesake_whose_budget_they_share() {
    static SHARED: Policy = Policy::builder().name("api").build();
    listen(LevelFilter::INFO);
    for name in ["api", "api", "api", "other"] {
        let policy = exact().name(name).attempts(1).budget_of(&SHARED);
        call(&policy.build(), &down()).await;
    }
    sleep(secs(30)).await;
    call(&SHARED, &down()).await;
    assert_eq!(
        warnings(),
        [
            r#"WARN call gave up policy="api" reason="attempts_exhausted" attempts=1 left_out=0"#,
            r#"WARN call gave up policy="other" reason="attempts_exhausted" attempts=1 left_out=0"#,
            r#"WARN call gave up policy="api" reason="attempts_exhausted" attempts=3 left_out=2"#,
        ]
    );
}
