//! A configuration applies whole or not at all, and calls can run under whatever applies.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use nresilience::{Limiter, Policy, config, health};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep, timeout};

const BEFORE: &str = "[policy.b]\nattempts = 7";

/// Applies `text` to the policies `a` and `b`, and the limiters `rate` and `slots`.
pub fn check(text: &str) {
    // New policies each time, so that no input meets the state that another left.
    let policies = [("a", Policy::http()), ("b", Policy::builder())]
        .map(|(name, preset)| Arc::new(preset.name(name).build()));
    policies.iter().for_each(health::register);
    let limiters = [
        Limiter::per_second(9).name("rate"),
        Limiter::adaptive().name("slots"),
    ]
    .map(Arc::new);
    limiters.iter().for_each(health::register);
    config::apply_toml(BEFORE).unwrap();
    let before = overrides();

    if let Err(error) = config::apply_toml(text) {
        assert_eq!(overrides(), before);
        assert!(!error.problems().is_empty());
        let lines = 1..=text.split(['\r', '\n']).count();
        for problem in error.problems() {
            assert!(problem.line().is_none_or(|line| lines.contains(&line)));
            assert!(
                !problem.to_string().contains(char::is_control),
                "{problem:?}"
            );
        }
        return;
    }
    let applied = overrides();
    config::apply_toml(&format!("\u{feff}{text}")).unwrap();
    assert_eq!(overrides(), applied);

    for (policy, overrides) in policies.iter().zip(applied) {
        if !overrides.is_empty() {
            let runtime = Builder::new_current_thread()
                .enable_time()
                .start_paused(true)
                .build();
            runtime.unwrap().block_on(exercise(policy));
        }
    }
    // Held across the change. One that ended would teach the adaptive limiter a new limit.
    let _permits = (limiters.each_ref()).map(|limiter| limiter.acquire_blocking().unwrap());
    config::apply_toml("").unwrap();
    assert_eq!(limiters.each_ref().map(|limiter| limiter.limit()), [9, 20]);
    assert!(overrides().iter().all(Vec::is_empty));
}

fn overrides() -> Vec<Vec<String>> {
    let report = health::report();
    let of_policies = report.policies.into_iter().map(|policy| policy.overrides);
    let of_limiters = report.limiters.into_iter().map(|limiter| limiter.overrides);
    of_policies.chain(of_limiters).collect()
}

/// Enough successes for the estimates, then slow calls and an outage.
async fn exercise(policy: &Policy) {
    let explanation = policy.explain();
    assert!(!explanation.to_string().contains("NaN"));
    // Endless attempts without a delay are allowed, and would never end.
    if explanation.peak_load() > 20 {
        return;
    }
    for call in 0..32 {
        let attempt = || async move {
            sleep(Duration::from_millis(if call < 21 { 2 } else { 300 })).await;
            match call {
                ..23 | 30.. => Ok(()),
                _ => Err(io::Error::from(io::ErrorKind::ConnectionReset)),
            }
        };
        let start = Instant::now();
        if let Ok(Err(failure)) = timeout(Duration::from_secs(86_400), policy.run(attempt)).await {
            assert!(failure.attempts().len() <= explanation.peak_load() as usize);
        }
        assert!(start.elapsed() <= explanation.worst_case().unwrap_or(Duration::MAX));
    }
}
