//! The list of policies, their readings, and breakers switched by name.

use std::io;
use std::sync::{Arc, LazyLock};

use nresilience::health::{self, Error, PolicyHealth};
use nresilience::{BreakerState, Budget, Ceiling, Limiter, Policy, Verdict, resilient};
use nresilience_tests::{Dependency, after, exact, ms, opens_after, secs};
use serde_json::json;
use tokio::time::sleep;

use crate::{listed, turn};

fn named(name: &str) -> Vec<PolicyHealth> {
    let mut policies = health::report().policies;
    policies.retain(|policy| policy.name == name);
    policies
}

static NAMED_TWICE: Policy = Policy::http().name("named twice").build();
static LAZY: LazyLock<Arc<Policy>> = LazyLock::new(|| listed("lazy", Policy::http()));

#[expect(dead_code, reason = "they are listed without being called")]
mod never_called {
    use super::*;

    #[resilient]
    async fn own() -> io::Result<()> {
        Ok(())
    }

    #[resilient(policy = NAMED_TWICE)]
    async fn first() -> io::Result<()> {
        Ok(())
    }

    #[resilient(policy = LAZY)]
    async fn lazy() -> io::Result<()> {
        Ok(())
    }

    struct Client<T>(T);

    impl<T> Client<T> {
        #[resilient(policy = NAMED_TWICE, attempts = 1)]
        async fn second(&self) -> io::Result<()> {
            Ok(())
        }
    }
}

#[tokio::test]
async fn annotated_functions_and_their_statics_are_listed_once_before_any_call() {
    let _turn = turn().await;
    health::register(&NAMED_TWICE);
    for name in ["operate::health::never_called::own", "named twice", "lazy"] {
        assert_eq!(named(name).len(), 1, "{name}: {:#?}", health::report());
    }
    assert!(
        health::report()
            .policies
            .is_sorted_by_key(|policy| &policy.name)
    );
}

#[tokio::test]
async fn any_other_policy_is_listed_from_its_registration_until_it_is_dropped() {
    let _turn = turn().await;
    static PLAIN: Policy = Policy::builder().name("plain").build();
    static LATER: LazyLock<Policy> = LazyLock::new(|| Policy::builder().name("later").build());
    assert_eq!(named("plain"), []);
    let shared = listed("shared", exact());
    for _ in 0..2 {
        health::register(&PLAIN);
        health::register(&LATER);
        health::register(&shared);
    }
    assert_eq!(
        ["plain", "later", "shared"].map(|name| named(name).len()),
        [1; 3]
    );
    drop(shared);
    assert_eq!(named("shared"), []);
}

#[tokio::test(start_paused = true)]
async fn a_report_serialises_its_readings() {
    let _turn = turn().await;
    let budget = Budget::new().burst(4).min_per_second(0.0);
    let builder = exact().budget(budget).breaker(opens_after(2));
    let policy = listed("read", builder.ceiling(Ceiling::new()));
    assert_eq!(named("read")[0].latency, None);
    // The top of a bucket is 16.384 ms.
    Dependency::always(after(16, Verdict::OK))
        .calls(&policy, 20)
        .await;
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 1)
        .await;
    assert_eq!(
        serde_json::to_value(&named("read")[0]).unwrap(),
        json!({
            "name": "read",
            "breaker": "open",
            "break_left_seconds": 0.9,
            "budget_used": 0.25,
            "latency": { "p50_seconds": 0.016384, "p95_seconds": 0.016384, "p99_seconds": 0.016384 },
            "keys": null,
            "overrides": [],
        })
    );
}

#[tokio::test(start_paused = true)]
async fn a_report_takes_no_probe() {
    let _turn = turn().await;
    let policy = listed("probed", exact().attempts(1).breaker(opens_after(1)));
    let dependency = Dependency::new([Verdict::TRANSIENT, Verdict::OK]);
    dependency.calls(&policy, 1).await;
    sleep(secs(1)).await;
    assert_eq!(named("probed")[0].breaker, Some(BreakerState::HalfOpen));
    assert_eq!(dependency.calls(&policy, 2).await, 2);
}

#[tokio::test(start_paused = true)]
async fn keys_are_summarised_by_the_worst() {
    let _turn = turn().await;
    let policy = listed("keyed", exact().attempts(1).breaker(opens_after(1)));
    let (up, down) = [Verdict::OK, Verdict::TRANSIENT]
        .map(Dependency::always)
        .into();
    for tenant in 0..100 {
        let dependency = if tenant < 30 { &down } else { &up };
        drop(policy.run(|| dependency.request()).key(tenant).await);
    }
    sleep(ms(400)).await;
    let health = named("keyed").remove(0);
    assert_eq!(health.breaker, Some(BreakerState::Open));
    assert_eq!(health.break_left, Some(ms(600)));
    let keys = health.keys.unwrap();
    assert_eq!(
        (keys.count, keys.not_closed, keys.troubled.len()),
        (100, 30, 20)
    );
    assert_eq!(
        serde_json::to_value(&keys.troubled[0]).unwrap(),
        json!({ "host": null, "breaker": "open", "break_left_seconds": 0.6 })
    );
}

#[tokio::test(start_paused = true)]
async fn breakers_are_isolated_and_reset_by_name() {
    let _turn = turn().await;
    let namesakes = [(); 2].map(|()| listed("switched", Policy::http()));
    let dependency = Dependency::always(Verdict::OK);
    health::isolate("switched").unwrap();
    for policy in &namesakes {
        assert_eq!(dependency.calls(policy, 1).await, 0);
    }
    health::reset("switched").unwrap();
    for policy in &namesakes {
        assert_eq!(dependency.calls(policy, 1).await, 1);
    }
}

#[tokio::test]
async fn a_name_that_cannot_be_switched_says_why() {
    let _turn = turn().await;
    let _policy = listed("unguarded", exact());
    let error = health::isolate("unguarded").unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"the policy "unguarded" has no breaker"#
    );
    let error = health::reset("absent").unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"no policy named "absent" is registered"#
    );
    assert!(matches!(
        health::explain("absent"),
        Err(Error::UnknownPolicy { .. })
    ));
    assert_eq!(health::explain("unguarded").unwrap().peak_load(), 3);
}

#[tokio::test(start_paused = true)]
async fn limiters_are_listed_too() {
    let _turn = turn().await;
    static ROWS: Limiter = Limiter::concurrency(10).name("rows");
    health::register(&ROWS);
    let _held = ROWS.weight(7).acquire().await.unwrap();
    let limiters = health::report().limiters;
    assert_eq!(
        serde_json::to_value(limiters.iter().find(|limiter| limiter.name == "rows")).unwrap(),
        json!({ "name": "rows", "limit": 10, "in_use": 7, "queued": 0 })
    );
}
