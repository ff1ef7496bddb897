//! What a real subscriber prints.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Once;

use nresilience::{Budget, Classify, Policy, Verdict, config};
use nresilience_tests::{Dependency, Said, exact, ms, opens_after, secs};
use tokio::time::sleep;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

use crate::{listed, turn};

// One subscriber serves every thread. With one for each test, whether a callsite
// is enabled would depend on which test reached it first.
thread_local! {
    static LEVEL: Cell<LevelFilter> = const { Cell::new(LevelFilter::OFF) };
    static PRINTED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        PRINTED.with_borrow_mut(|printed| printed.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn subscribe() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let format = tracing_subscriber::fmt::layer().without_time();
        tracing_subscriber::registry()
            .with(format.with_ansi(false).with_writer(|| ThisThread))
            .with(dynamic_filter_fn(|record, _| {
                *record.level() <= LEVEL.get()
            }))
            .init();
    });
}

pub(crate) fn listen(level: LevelFilter) {
    subscribe();
    LEVEL.set(level);
    PRINTED.take();
}

/// The lines since this was last asked.
pub(crate) fn printed() -> Vec<String> {
    let text = String::from_utf8(PRINTED.take()).unwrap();
    let tidy = |line: &str| line.trim_start().replacen(" nresilience:", "", 1);
    text.lines().map(tidy).collect()
}

/// One call that fails with a derived error, whose text events carry.
pub(crate) async fn call(policy: &Policy, dependency: &Dependency) {
    #[derive(Debug, thiserror::Error, Classify)]
    #[error(transparent)]
    struct Derived(Said);
    drop(
        policy
            .run(|| async { dependency.request().await.map_err(Derived) })
            .await,
    );
}

#[tokio::test(start_paused = true)]
async fn a_healthy_call_logs_only_at_trace() {
    let (policy, dependency) = (Policy::http().build(), Dependency::always(Verdict::OK));
    listen(LevelFilter::DEBUG);
    dependency.calls(&policy, 1).await;
    assert_eq!(printed(), [""; 0]);

    listen(LevelFilter::TRACE);
    dependency.calls(&policy, 1).await;
    assert_eq!(
        printed(),
        [
            r#"TRACE attempt ended policy="http" attempt=1 verdict="ok" self_imposed=false duration=0ns"#,
            r#"TRACE call succeeded policy="http" attempts=1 duration=0ns"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn retries_are_debug_and_say_whose_doing_they_are() {
    listen(LevelFilter::DEBUG);
    let dependency = Dependency::new([Verdict::TRANSIENT, Verdict::refused(), Verdict::PERMANENT]);
    call(&exact().build(), &dependency).await;
    assert_eq!(
        printed(),
        [
            r#"DEBUG retrying policy="default" attempt=1 verdict="transient" self_imposed=false delay=100ms error="request 1 was transient""#,
            r#"DEBUG retrying policy="default" attempt=2 verdict="throttled" self_imposed=true delay=2s error="request 2 was refused""#,
            r#"DEBUG call failed policy="default" reason="permanent" attempts=3 duration=2.1s error="request 3 was permanent""#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_breaker_warns_when_it_opens_and_informs_when_it_closes() {
    listen(LevelFilter::INFO);
    let policy = exact().attempts(1).breaker(opens_after(1)).build();
    let dependency = Dependency::new([Verdict::TRANSIENT, Verdict::TRANSIENT, Verdict::OK]);
    for pause in [1, 2, 0, 0] {
        call(&policy, &dependency).await;
        sleep(secs(pause)).await;
    }
    policy.isolate().unwrap();
    assert_eq!(
        printed(),
        [
            r#"WARN breaker opened policy="default" duration=1s left_out=0 error="request 1 was transient""#,
            r#"WARN call gave up policy="default" reason="attempts_exhausted" attempts=1 left_out=0 error="request 1 was transient""#,
            r#"INFO breaker closed policy="default""#,
            r#"WARN breaker isolated policy="default" left_out=0"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn rejections_warn_once_in_thirty_seconds_for_each_policy_and_reason() {
    let scarce = Budget::new().burst(1).min_per_second(0.0);
    let builder = exact().budget(scarce).breaker(opens_after(100));
    let (first, second) = (builder.name("a").build(), builder.name("b").build());
    let dependency = Dependency::always(Verdict::TRANSIENT);
    second.isolate().unwrap();
    listen(LevelFilter::WARN);

    dependency.calls(&first, 3).await;
    first.isolate().unwrap();
    // Each takes 100 ms, so the 301st comes 30 s after the first.
    dependency.calls(&first, 301).await;
    dependency.calls(&second, 1).await;

    let cut = |line: &String| line.split(" error=").next().unwrap().to_owned();
    assert_eq!(
        printed().iter().map(cut).collect::<Vec<_>>(),
        [
            r#"WARN call rejected policy="a" reason="budget_exhausted" pause=100ms left_out=0"#,
            r#"WARN breaker isolated policy="a" left_out=0"#,
            r#"WARN call rejected policy="a" reason="dependency_unavailable" pause=100ms left_out=0"#,
            r#"WARN call rejected policy="a" reason="dependency_unavailable" pause=100ms left_out=299"#,
            r#"WARN call rejected policy="b" reason="dependency_unavailable" pause=100ms left_out=0"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_that_nobody_classified_is_mentioned_once() {
    listen(LevelFilter::WARN);
    let policy = exact().build();
    let classified =
        || async { Err::<(), _>(anyhow::Error::new(io::Error::from(io::ErrorKind::NotFound))) };
    policy.run(classified).await.unwrap_err();
    assert_eq!(printed(), [""; 0]);

    for _ in 0..2 {
        let erased = || async { Err::<(), _>(anyhow::anyhow!("boom")) };
        policy.run(erased).await.unwrap_err();
    }
    let lines = printed();
    assert_eq!(lines.len(), 1);
    assert!(lines[0].contains("derive `Classify`"), "{lines:?}");
    assert!(lines[0].ends_with(r#"attempt=1 error="boom""#), "{lines:?}");
}

#[tokio::test(start_paused = true)]
async fn a_nested_retry_is_mentioned_once() {
    listen(LevelFilter::WARN);
    let (outer, inner) = (exact().name("outer").build(), exact().build());
    let dependency = Dependency::always(Verdict::TRANSIENT);
    for _ in 0..2 {
        outer.run(|| dependency.call(&inner)).await.unwrap_err();
    }
    let lines = printed();
    assert_eq!(lines.len(), 2);
    assert!(lines[0].starts_with(r#"WARN call gave up policy="default""#));
    assert!(lines[1].contains(r#"`retry_nested` to allow it policy="outer""#));
}

async fn logged_error(text: String) -> String {
    listen(LevelFilter::DEBUG);
    let fail = || async { Err::<(), _>(io::Error::new(io::ErrorKind::TimedOut, text.clone())) };
    let policy = exact().attempts(1).deadline(ms(5)).build();
    policy.run(fail).await.unwrap_err();
    let error = |line: &String| line.split_once(" error=").unwrap().1.to_owned();
    let [failed, gave_up] = &printed()[..] else {
        panic!("one event printed several lines");
    };
    assert_eq!(error(failed), error(gave_up));
    error(failed)
}

#[tokio::test(start_paused = true)]
async fn the_text_of_a_peer_stays_inside_its_field() {
    let text = "bad\r\nERROR x\u{1b}[2J\u{2028}\u{202e}\" policy=\"other";
    assert_eq!(
        logged_error(text.into()).await,
        r#""bad  ERROR x�[2J �\" policy=\"other""#
    );
    assert_eq!(
        logged_error("é".repeat(100_000)).await,
        format!("\"{}…\"", "é".repeat(512))
    );
}

#[tokio::test]
async fn a_reload_says_what_it_changed() {
    let _turn = turn().await;
    let _policy = listed("audited", exact());
    listen(LevelFilter::INFO);
    for _ in 0..2 {
        config::apply_toml("policy.audited = { deadline = '2 s', attempts = 2 }").unwrap();
    }
    config::apply_toml("").unwrap();
    assert_eq!(
        printed(),
        [
            r#"INFO overrides applied policy="audited" overrides="attempts = 2, deadline = 2s""#,
            r#"INFO overrides removed policy="audited""#,
        ]
    );
}

#[tokio::test]
async fn a_late_policy_that_the_configuration_does_not_fit_says_so() {
    let _turn = turn().await;
    let first = listed("misfit", exact().breaker(opens_after(1).slow_call(secs(1))));
    config::apply_toml("policy.misfit = { attempts = 9, breaker.slow_ratio = 0.9 }").unwrap();
    listen(LevelFilter::WARN);
    let late = listed("misfit", exact());
    assert_eq!([&first, &late].map(|one| one.explain().peak_load()), [9, 3]);
    let lines = printed();
    assert_eq!(lines.len(), 1);
    assert!(lines[0].contains("`slow_ratio` does nothing alone"));
}
