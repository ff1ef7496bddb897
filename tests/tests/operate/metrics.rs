//! What a real Prometheus exporter renders.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, SharedString, Unit};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use nresilience::{Budget, Hedge, Limiter, Policy, Verdict, health};
use nresilience_tests::{Dependency, after, exact, hang, ms, opens_after, secs};
use tokio::time::{sleep, timeout};

use crate::{listed, turn};

/// An exporter for this thread.
pub(crate) struct Scraper {
    handle: PrometheusHandle,
    _installed: metrics::LocalRecorderGuard<'static>,
}

impl Scraper {
    pub(crate) fn new() -> Self {
        Self::with(PrometheusBuilder::new())
    }

    fn with(builder: PrometheusBuilder) -> Self {
        let builder = builder.set_buckets(&[1.0]).unwrap();
        let recorder = Box::leak(Box::new(builder.build_recorder()));
        Self {
            handle: recorder.handle(),
            _installed: metrics::set_default_local_recorder(recorder),
        }
    }

    /// The sorted samples that contain `part` and are not zero, without their prefix.
    pub(crate) fn samples(&self, part: &str) -> Vec<String> {
        let text = self.handle.render();
        let mut samples: Vec<_> = (text.lines())
            .filter(|line| line.contains(part) && !line.ends_with(" 0"))
            .filter_map(|line| line.strip_prefix("nresilience_"))
            .filter(|line| !line.contains("_bucket"))
            .map(Into::into)
            .collect();
        samples.sort();
        samples
    }
}

#[tokio::test(start_paused = true)]
async fn calls_and_attempts_are_counted_and_timed() {
    let scraper = Scraper::new();
    let policy = exact().name("p").no_budget().no_backoff().build();
    let dependency = Dependency::new([
        after(250, Verdict::OK),
        after(500, Verdict::throttled()),
        after(0, Verdict::refused().after(secs(2))),
        after(250, Verdict::TRANSIENT),
        hang(),
    ]);
    dependency.calls(&policy, 2).await;
    timeout(secs(1), dependency.call(&policy))
        .await
        .unwrap_err();
    assert_eq!(
        scraper.samples(r#"policy="p""#),
        [
            r#"attempt_duration_seconds_count{policy="p"} 3"#,
            r#"attempt_duration_seconds_sum{policy="p"} 1"#,
            r#"attempts_total{policy="p",verdict="ok",origin="dependency"} 1"#,
            r#"attempts_total{policy="p",verdict="throttled",origin="dependency"} 1"#,
            r#"attempts_total{policy="p",verdict="throttled",origin="local"} 1"#,
            r#"attempts_total{policy="p",verdict="transient",origin="dependency"} 1"#,
            r#"call_duration_seconds_count{policy="p"} 3"#,
            r#"call_duration_seconds_sum{policy="p"} 4"#,
            r#"calls_total{policy="p",outcome="attempts_exhausted"} 1"#,
            r#"calls_total{policy="p",outcome="dropped"} 1"#,
            r#"calls_total{policy="p",outcome="succeeded"} 1"#,
            r#"retries_total{policy="p"} 2"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn the_breaker_and_the_budget_are_gauges() {
    let _turn = turn().await;
    let scraper = Scraper::new();
    let budget = Budget::new().burst(4).min_per_second(0.0);
    let policy = listed("g", exact().budget(budget).breaker(opens_after(2)));
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 2)
        .await;
    for (part, sample) in [
        ("breakers{", r#"breakers{policy="g",state="open"} 1"#),
        ("budget", r#"budget_used_ratio{policy="g"} 0.25"#),
        (
            "transitions",
            r#"breaker_transitions_total{policy="g",state="open"} 1"#,
        ),
        (
            "rejections",
            r#"rejections_total{policy="g",reason="dependency_unavailable"} 2"#,
        ),
    ] {
        assert_eq!(scraper.samples(part), [sample]);
    }

    // The break ends with no call to notice it.
    sleep(secs(1)).await;
    health::record_gauges();
    assert_eq!(
        scraper.samples(r#"breakers{policy="g""#),
        [r#"breakers{policy="g",state="half_open"} 1"#]
    );
}

#[tokio::test(start_paused = true)]
async fn successful_calls_keep_the_gauges_of_an_unlisted_policy_fresh() {
    let scraper = Scraper::new();
    let policy = exact().budget(Budget::new().burst(4).min_per_second(0.0).fraction(1.0));
    let (policy, dependency) = (policy.build(), Dependency::always(Verdict::OK));
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 1)
        .await;
    assert_eq!(
        scraper.samples("budget"),
        [r#"budget_used_ratio{policy="default"} 0.5"#]
    );
    sleep(secs(1)).await;
    dependency.calls(&policy, 1).await;
    assert_eq!(
        scraper.samples("budget"),
        [r#"budget_used_ratio{policy="default"} 0.25"#]
    );
}

#[tokio::test(start_paused = true)]
async fn hedges_are_counted_by_outcome() {
    let budget = Budget::new().burst(1).min_per_second(0.0);
    let policy = exact().name("h").hedge(Hedge::new()).budget(budget).build();
    Dependency::always(after(20, Verdict::OK))
        .calls(&policy, 60)
        .await;
    let scraper = Scraper::new();
    let slow = after(500, Verdict::OK);
    Dependency::new([slow, after(20, Verdict::OK), slow])
        .calls(&policy, 2)
        .await;
    assert_eq!(
        scraper.samples("hedges"),
        [
            r#"hedges_total{policy="h",outcome="started"} 1"#,
            r#"hedges_total{policy="h",outcome="suppressed",gate="budget"} 1"#,
            r#"hedges_total{policy="h",outcome="won"} 1"#,
        ]
    );
    assert_eq!(
        scraper.samples("attempts_total"),
        [
            r#"attempts_total{policy="h",verdict="discarded",origin="local"} 1"#,
            r#"attempts_total{policy="h",verdict="ok",origin="dependency"} 2"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_limiter_shows_its_permits_limit_and_queue() {
    let _turn = turn().await;
    let scraper = Scraper::new();
    let limiter = Arc::new(Limiter::concurrency(3).queue(1).name("pool"));
    health::register(&limiter);
    let held = limiter.weight(2).acquire().await.unwrap();
    let mut waiting = Box::pin(limiter.weight(2).acquire());
    timeout(ms(1), &mut waiting).await.unwrap_err();
    health::record_gauges();
    assert_eq!(
        scraper.samples("pool"),
        [
            r#"limiter_limit{limiter="pool"} 3"#,
            r#"limiter_permits_in_use{limiter="pool"} 2"#,
            r#"limiter_queued{limiter="pool"} 1"#,
        ]
    );

    // Any call refreshes them too.
    drop((waiting, held));
    Dependency::always(Verdict::OK)
        .calls(&exact().build(), 1)
        .await;
    assert_eq!(
        scraper.samples("pool"),
        [r#"limiter_limit{limiter="pool"} 3"#]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_writes_the_gauges_of_four_limiters_at_most_and_calls_cover_them_all() {
    let _turn = turn().await;
    let policy = exact().build();
    let tenant = |n| Arc::new(Limiter::concurrency(9).with_name(format!("tenant-{n}")));
    let limiters: Vec<_> = (0..100).map(tenant).collect();
    limiters.iter().for_each(health::register);

    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..60 {
        sleep(secs(1)).await;
        let scraper = Scraper::new();
        Dependency::always(Verdict::OK).calls(&policy, 1).await;
        let written = scraper.samples("limiter_limit{");
        assert!(written.len() <= 4, "{written:?}");
        seen.extend(written.into_iter().filter(|line| line.contains("tenant-")));
    }
    assert_eq!(seen.len(), 100);
}

#[tokio::test(start_paused = true)]
async fn keys_add_no_series() {
    let scraper = Scraper::new();
    let policy = exact()
        .attempts(1)
        .breaker(opens_after(1))
        .host_labels(true)
        .build();
    let dependency = Dependency::always(Verdict::TRANSIENT);
    for tenant in 0..50 {
        let call = policy.run(|| dependency.request());
        call.key(format!("secret-{tenant}")).await.unwrap_err();
    }
    assert!(!scraper.handle.render().contains("secret"));
    assert_eq!(
        scraper.samples("breakers{"),
        [
            r#"breakers{policy="default",state="closed"} 1"#,
            r#"breakers{policy="default",state="open"} 50"#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_name_stays_inside_its_label() {
    let scraper = Scraper::new();
    let policy = Policy::builder().build().with_name("a\"} 1\nb");
    Dependency::always(Verdict::OK).calls(&policy, 1).await;
    assert_eq!(
        scraper.samples("calls_total"),
        [r#"calls_total{policy="a\"} 1\nb",outcome="succeeded"} 1"#]
    );
}

#[tokio::test(start_paused = true)]
async fn every_metric_has_help_and_keeps_its_name_under_recommended_naming() {
    let scraper = Scraper::with(PrometheusBuilder::new().with_recommended_naming(true));
    let policy = exact().breaker(opens_after(2)).build();
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 1)
        .await;
    let text = scraper.handle.render();
    let named = |prefix| {
        let lines = text.lines().filter_map(|line| line.strip_prefix(prefix));
        let names = lines.filter_map(|line| line.split(' ').next());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with("limiter")).collect();
        names.sort_unstable();
        names
    };
    assert_eq!(named("# HELP nresilience_"), named("# TYPE nresilience_"));
    assert_eq!(
        named("# TYPE nresilience_"),
        [
            "attempt_duration_seconds",
            "attempts_total",
            "breaker_transitions_total",
            "breakers",
            "budget_used_ratio",
            "call_duration_seconds",
            "calls_total",
            "rejections_total",
            "retries_total",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_installed_recorder_of_no_size_is_heard() {
    static COUNTERS: AtomicU32 = AtomicU32::new(0);
    struct Tally;
    impl metrics::Recorder for Tally {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
            COUNTERS.fetch_add(1, Ordering::Relaxed);
            Counter::noop()
        }
        fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::noop()
        }
        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }
    // Boxed, as `set_global_recorder` does it.
    let _installed = metrics::set_default_local_recorder(Box::leak(Box::new(Tally)));
    Dependency::always(Verdict::OK)
        .calls(&exact().build(), 1)
        .await;
    assert_eq!(COUNTERS.load(Ordering::Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn policies_or_limiters_of_one_name_add_up() {
    let _turn = turn().await;
    let policy = || Arc::new(exact().breaker(opens_after(1)).name("twin").build());
    let limiter = |limit| Arc::new(Limiter::concurrency(limit).name("twin"));
    let (policies, limiters) = ([policy(), policy()], [limiter(2), limiter(3)]);
    policies.iter().for_each(health::register);
    limiters.iter().for_each(health::register);
    policies[0].isolate().unwrap();

    let scraper = Scraper::new();
    health::record_gauges();
    assert_eq!(
        scraper.samples("twin"),
        [
            r#"breakers{policy="twin",state="closed"} 1"#,
            r#"breakers{policy="twin",state="isolated"} 1"#,
            r#"limiter_limit{limiter="twin"} 5"#,
        ]
    );
}
