//! What applying a configuration does to calls and to state.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;

use nresilience::config::{self, Config, apply_toml};
use nresilience::{BreakerState, Budget, Policy, StopReason, Verdict, health, resilient};
use nresilience_tests::{Dependency, after, exact, hang, ms, opens_after, secs, timed};
use tokio::time::sleep;

use crate::{listed, messages, overrides, turn};

/// When each attempt of one call arrives, in milliseconds, if all fail at once.
async fn arrivals(policy: &Policy) -> Vec<u64> {
    let dependency = Dependency::always(Verdict::TRANSIENT);
    dependency.calls(policy, 1).await;
    dependency.arrivals()
}

async fn ask(dependency: &Dependency) -> io::Result<usize> {
    (dependency.request().await).map_err(|_| io::ErrorKind::ConnectionReset.into())
}

#[tokio::test(start_paused = true)]
async fn it_reaches_a_function_that_has_not_been_called() {
    #[resilient(name = "uncalled", attempts = 2)]
    async fn named(dependency: &Dependency) -> io::Result<usize> {
        ask(dependency).await
    }

    let _turn = turn().await;
    apply_toml("[policy.uncalled]\nattempts = 5").unwrap();
    let dependency = Dependency::always(Verdict::TRANSIENT);
    named(&dependency).await.unwrap_err();
    assert_eq!(dependency.requests(), 5);
}

#[tokio::test(start_paused = true)]
async fn keys_that_are_left_out_or_removed_have_the_value_in_the_code() {
    let _turn = turn().await;
    let policy = listed("layered", exact().attempts(4));
    for (text, expected) in [
        ("policy.layered.backoff.factor = 1", &[0, 100, 200, 300][..]),
        ("policy.layered.attempts = 3", &[0, 100, 300]),
        ("policy.layered.backoff = false", &[0, 0, 0, 0]),
        ("[policy.layered]", &[0, 100, 300, 700]),
        ("policy.layered.backoff.factor = 1.0", &[0, 100, 200, 300]),
        ("", &[0, 100, 300, 700]),
    ] {
        apply_toml(text).unwrap();
        assert_eq!(arrivals(&policy).await, expected, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn setting_one_bound_keeps_the_default_of_the_other() {
    let _turn = turn().await;
    let policy = listed("bounded", exact().no_backoff());
    for (key, arrivals, took) in [
        ("deadline = '1h'", &[0, 10_000, 20_000][..], 3600),
        ("attempt_timeout = '20s'", &[0, 20_000], 30),
        ("attempt_timeout = '40s'", &[0], 40),
        ("deadline = '4s'", &[0], 4),
    ] {
        apply_toml(&format!("policy.bounded.{key}")).unwrap();
        let dependency = Dependency::always(hang());
        let (_, elapsed) = timed(dependency.call(&policy)).await;
        assert_eq!(
            (&dependency.arrivals()[..], elapsed),
            (arrivals, secs(took)),
            "{key}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn backoff_can_be_turned_on_where_the_code_has_none() {
    let _turn = turn().await;
    let policy = listed("eager", exact().no_backoff());
    apply_toml("policy.eager.backoff = true").unwrap();
    assert!(policy.explain().to_string().contains("waits up to 200ms"));
}

#[tokio::test(start_paused = true)]
async fn a_file_lies_over_an_attribute_but_cannot_make_its_work_repeatable() {
    static SHARED: Policy = exact().name("overridden").no_budget().build();

    #[resilient(policy = SHARED, attempts = 4, attempt_timeout = "1s", backoff(factor = 3))]
    async fn read(dependency: &Dependency) -> io::Result<usize> {
        ask(dependency).await
    }

    #[resilient(policy = SHARED, repeatable = false)]
    async fn charge(dependency: &Dependency) -> io::Result<usize> {
        ask(dependency).await
    }

    let _turn = turn().await;
    for (keys, expected) in [
        ("", &[0, 1_100, 2_400, 4_300][..]),
        ("attempts = 2", &[0, 1_100]),
        ("attempt_timeout = '20s'", &[0, 20_100, 40_400, 61_300]),
        ("deadline = '2s'", &[0, 1_100]),
        ("backoff.transient_base = '1s'", &[0, 2_000, 6_000, 16_000]),
        ("repeatable = false", &[0]),
    ] {
        apply_toml(&format!("[policy.overridden]\n{keys}")).unwrap();
        let dependency = Dependency::always(hang());
        read(&dependency).await.unwrap_err();
        assert_eq!(dependency.arrivals(), expected, "{keys}");
    }

    apply_toml("policy.overridden.repeatable = true").unwrap();
    let dependency = Dependency::always(hang());
    charge(&dependency).await.unwrap_err();
    assert_eq!(dependency.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_file_gives_repeatable_each_of_its_three_values() {
    let _turn = turn().await;
    let policy = listed("three", Policy::database().attempts(3));
    for (keys, without_proof, with_proof) in [
        ("repeatable = true", 3, 3),
        ("repeatable = 'if_unsent'", 1, 3),
        ("repeatable = 'If-Unsent'", 1, 3),
        // Only the code can say that a hedge may repeat the work.
        ("hedge = true", 1, 3),
    ] {
        apply_toml(&format!("[policy.three]\n{keys}")).unwrap();
        let proven = Dependency::always(Verdict::TRANSIENT.not_carried_out());
        proven.calls(&policy, 1).await;
        let requests = (arrivals(&policy).await.len(), proven.requests());
        assert_eq!(requests, (without_proof, with_proof), "{keys}");
    }
    apply_toml("policy.three.repeatable = 'off'").unwrap();
    assert_eq!(overrides("three"), ["repeatable = false"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_finishes_under_its_old_settings() {
    let _turn = turn().await;
    let policy = listed("flying", exact());
    apply_toml("policy.flying.attempts = 4").unwrap();
    let (old, new) = tokio::join!(arrivals(&policy), async {
        sleep(ms(50)).await;
        apply_toml("policy.flying = { attempts = 2, backoff = false }").unwrap();
        arrivals(&policy).await
    });
    assert_eq!((old, new), (vec![0, 100, 300, 700], vec![0, 0]));
}

#[tokio::test(start_paused = true)]
async fn the_breaker_and_the_budget_keep_their_state_and_take_new_settings() {
    let _turn = turn().await;
    let budget = Budget::new().burst(10).min_per_second(0.0);
    let policy = listed("kept", exact().budget(budget).breaker(opens_after(50)));
    assert_eq!(arrivals(&policy).await.len(), 3);

    apply_toml(
        "[policy.kept]\nbudget.burst = 5\nbreaker = { consecutive_failures = 4, break_for = '1m' }",
    )
    .unwrap();
    assert_eq!(policy.status().budget_tokens(), Some(3.0));
    assert_eq!(arrivals(&policy).await.len(), 1);

    apply_toml("").unwrap();
    assert_eq!(policy.status().budget_tokens(), Some(8.0));
    assert_eq!(policy.status().break_left(), Some(ms(59_900)));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_is_turned_back_on_starts_closed_and_ignores_old_probes() {
    let _turn = turn().await;
    let policy = listed("toggled", exact().attempts(1).breaker(opens_after(1)));
    arrivals(&policy).await;
    sleep(secs(1)).await;
    let probe = Dependency::always(after(500, Verdict::TRANSIENT));
    tokio::join!(probe.calls(&policy, 1), async {
        sleep(ms(10)).await;
        apply_toml("policy.toggled.breaker = false").unwrap();
        assert_eq!(policy.status().breaker(), None);
        assert_eq!(arrivals(&policy).await, [0]);
        apply_toml("").unwrap();
    });
    assert_eq!(probe.requests(), 1);
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));

    policy.isolate().unwrap();
    apply_toml("policy.toggled.breaker = false").unwrap();
    apply_toml("").unwrap();
    assert_eq!(policy.status().breaker(), Some(BreakerState::Isolated));
}

#[tokio::test(start_paused = true)]
async fn a_token_comes_back_to_a_budget_that_was_turned_off_meanwhile() {
    let _turn = turn().await;
    let budget = Budget::new().burst(2).min_per_second(0.0);
    let policy = listed("refunded", exact().budget(budget));
    let dependency = Dependency::always(Verdict::TRANSIENT);
    let mut call = Box::pin(dependency.call(&policy));
    tokio::time::timeout(ms(50), &mut call).await.unwrap_err();
    assert_eq!(policy.status().budget_tokens(), Some(1.0));
    apply_toml("policy.refunded.budget = false").unwrap();
    drop(call);
    apply_toml("").unwrap();
    assert_eq!(policy.status().budget_tokens(), Some(2.0));
}

#[tokio::test(start_paused = true)]
async fn a_shared_breaker_is_set_through_its_owner() {
    static OWNER: Policy = exact().name("owner").breaker(opens_after(50)).build();
    health::register(&OWNER);
    let _turn = turn().await;
    let sharer = listed("sharer", exact().attempts(1).breaker_of(&OWNER));
    assert_eq!(
        messages(apply_toml("[policy.sharer]\nbreaker.probes = 2")),
        [r#"line 2: policy "sharer": it shares the breaker of "owner": set the keys there"#]
    );
    apply_toml("policy.owner.breaker.consecutive_failures = 1").unwrap();
    arrivals(&sharer).await;
    assert_eq!(OWNER.status().breaker(), Some(BreakerState::Open));

    // A probe that ends while the owner has no breaker must not keep its slot.
    sleep(secs(1)).await;
    let dependency = Dependency::always(after(500, Verdict::OK));
    tokio::join!(dependency.calls(&sharer, 1), async {
        sleep(ms(10)).await;
        apply_toml("policy.owner.breaker = false").unwrap();
    });
    apply_toml("").unwrap();
    assert_eq!(dependency.calls(&sharer, 1).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_built_again_takes_the_overrides_in_force() {
    let _turn = turn().await;
    let first = listed("rebuilt", exact());
    apply_toml("policy.Rebuilt.attempts = 2").unwrap();
    drop(first);
    assert_eq!(arrivals(&listed("rebuilt", exact())).await, [0, 100]);
}

#[tokio::test]
async fn names_that_differ_only_in_case_stay_apart() {
    let _turn = turn().await;
    let lower = listed("twin", exact());
    apply_toml("policy.twin.attempts = 2").unwrap();
    let upper = listed("Twin", exact());
    let attempts = || [&lower, &upper].map(|twin| twin.explain().peak_load());
    assert_eq!(attempts(), [2, 3]);
    apply_toml("policy.Twin.attempts = 4").unwrap();
    assert_eq!(attempts(), [3, 4]);
    apply_toml("policy.TWIN.attempts = 5").unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn applying_from_another_thread_loses_no_call_and_resets_no_breaker() {
    let _turn = turn().await;
    let builder = exact().no_backoff().no_budget();
    let busy = listed("busy", builder.breaker(opens_after(1_000_000)));
    let broken = listed(
        "broken",
        builder.breaker(opens_after(1).break_for(secs(3_600))),
    );
    arrivals(&broken).await;
    let (reloads, done) = (AtomicU32::new(0), AtomicBool::new(false));

    let load = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let mut seen = [0; 2];
        while seen.iter().any(|&calls| calls < 200) || reloads.load(Ordering::Relaxed) < 200 {
            // Each file is told by its attempts and by its delay, so a mixture shows.
            match &runtime.block_on(arrivals(&busy))[..] {
                [0, 5] => seen[0] += 1,
                [0, 0, 0, 0] => seen[1] += 1,
                other => panic!("{other:?}"),
            }
            let healthy = Dependency::always(Verdict::OK);
            assert_eq!(runtime.block_on(healthy.calls(&busy, 1)), 1);
        }
    };
    let files = [
        "policy.busy = { attempts = 2, backoff = { transient_base = '5ms', jitter = 'none' } }
         policy.broken.breaker.probes = 2",
        "policy.busy = { attempts = 4, breaker = false }",
    ];
    apply_toml(files[0]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                apply_toml(files[reloads.fetch_add(1, Ordering::Relaxed) as usize % 2]).unwrap();
            }
        });
        let callers = [scope.spawn(load), scope.spawn(load)].map(|caller| caller.join());
        done.store(true, Ordering::Relaxed);
        assert!(callers.iter().all(Result::is_ok));
    });
    let failure = Dependency::always(Verdict::OK).call(&broken).await;
    assert_eq!(
        failure.unwrap_err().reason(),
        StopReason::DependencyUnavailable
    );
}

#[tokio::test]
async fn it_embeds_in_the_configuration_of_an_application() {
    #[derive(serde::Deserialize, serde::Serialize)]
    struct Settings {
        port: u16,
        #[serde(flatten)]
        resilience: Config,
    }

    let _turn = turn().await;
    let _policy = listed("embedded", exact());
    let toml = "port = 1\n[policy.embedded]\nattempts = 2\nhedge = { quantile = 0.9 }";
    // From the environment, every value is text.
    let json = r#"{"port":1,"policy":{"embedded":{"attempts":"2","deadline":null,"hedge":{"quantile":"0.9"}}}}"#;
    let from_json: Settings = serde_json::from_str(json).unwrap();
    assert_eq!(serde_json::to_string(&from_json).unwrap(), json);
    for settings in [toml::from_str(toml).unwrap(), from_json] {
        config::apply(&Config::default()).unwrap();
        config::apply(&settings.resilience).unwrap();
        assert_eq!(
            overrides("embedded"),
            ["attempts = 2", "hedge.quantile = 0.9"]
        );
    }

    let wrong = serde_json::from_str(r#"{"policy":{"embedded":{"attempts":0,"hedge":[]}}}"#);
    let problems = messages(config::apply(&wrong.unwrap()));
    assert_eq!(problems.len(), 2);
    assert!(
        problems
            .iter()
            .all(|problem| problem.starts_with(r#"policy "embedded": "#))
    );
}

#[cfg(feature = "testing")]
#[tokio::test(start_paused = true)]
async fn a_sandbox_has_a_configuration_of_its_own() {
    let _turn = turn().await;
    let policy = listed("sandboxed", exact());
    apply_toml("policy.sandboxed.attempts = 2").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| inside(&policy));
    });
    assert_eq!(arrivals(&policy).await.len(), 2);

    #[tokio::main(flavor = "current_thread", start_paused = true)]
    async fn inside(policy: &Policy) {
        nresilience::testing::Sandbox::start();
        assert_eq!(arrivals(policy).await.len(), 3);
        assert_eq!(arrivals(&listed("sandboxed", exact())).await.len(), 3);
        apply_toml("policy.sandboxed.attempts = 5").unwrap();
        assert_eq!(arrivals(policy).await.len(), 5);
    }
}

#[tokio::test(start_paused = true)]
async fn one_measure_of_slowness_replaces_the_other() {
    let _turn = turn().await;
    let breaker = opens_after(9).slow_call(ms(10));
    let policy = listed("slowish", exact().breaker(breaker));
    apply_toml("policy.slowish.breaker.slow_above = 3").unwrap();
    let steady = Dependency::always(after(100, Verdict::OK));
    assert_eq!(steady.calls(&policy, 50).await, 50);
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
}
