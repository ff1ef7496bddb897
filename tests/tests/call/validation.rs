//! Policies that are refused at run time. `ui-tests` has the same at compile time.

use std::time::Duration;

use nresilience::{Backoff, Breaker, Budget, Ceiling, Hedge, Limiter, Policy, PolicyBuilder};
use nresilience_tests::{ms, secs};

fn blamed(builder: PolicyBuilder) -> Vec<&'static str> {
    let problems = builder.try_build().err();
    problems
        .iter()
        .flat_map(|invalid| invalid.problems())
        .map(|problem| problem.key())
        .collect()
}

#[test]
fn each_mistake_is_one_problem_at_its_key() {
    static BARE: Policy = Policy::builder().no_budget().build();
    let new = Policy::builder();
    let (backoff, budget, breaker) = (Backoff::new(), Budget::new(), Breaker::new());
    let ratio = breaker.failure_ratio(0.5);
    for (builder, key) in [
        (new.attempts(0), "attempts"),
        (new.deadline(ms(0)).attempt_timeout(ms(1)), "deadline"),
        (new.attempt_timeout(ms(0)), "attempt_timeout"),
        (
            new.deadline(secs(1)).attempt_timeout(secs(2)),
            "attempt_timeout",
        ),
        (
            new.backoff(backoff.latency_multiple(0.0)),
            "backoff.latency_multiple",
        ),
        (
            new.backoff(backoff.latency_multiple(f64::NAN)),
            "backoff.latency_multiple",
        ),
        (
            new.backoff(backoff.custom(|_, _| ms(1)).latency_multiple(2.0)),
            "backoff.custom",
        ),
        (new.max_runtime_lag(ms(4)), "max_runtime_lag"),
        (new.backoff(backoff.factor(0.9)), "backoff.factor"),
        (new.backoff(backoff.factor(f64::INFINITY)), "backoff.factor"),
        (
            new.backoff(backoff.transient_base(secs(2)).max_delay(secs(1))),
            "backoff.transient_base",
        ),
        (
            new.backoff(backoff.throttled_base(secs(2)).max_delay(secs(1))),
            "backoff.throttled_base",
        ),
        (new.backoff(backoff.max_delay(ms(0))), "backoff.max_delay"),
        (
            new.backoff(backoff.custom(|_, _| ms(1)).factor(3.0)),
            "backoff.custom",
        ),
        (
            new.backoff(backoff.custom(|_, _| ms(1)).transient_base(ms(1))),
            "backoff.custom",
        ),
        (
            new.backoff(backoff.custom(|_, _| ms(1)).throttled_base(ms(1))),
            "backoff.custom",
        ),
        (new.budget(budget.fraction(0.0)), "budget.fraction"),
        (new.budget(budget.fraction(1.1)), "budget.fraction"),
        (
            new.budget(budget.min_per_second(-1.0)),
            "budget.min_per_second",
        ),
        (new.budget(budget.burst(0)), "budget.burst"),
        (
            new.breaker(breaker.consecutive_failures(0)),
            "breaker.consecutive_failures",
        ),
        (
            new.breaker(breaker.failures_above(1.0)),
            "breaker.failures_above",
        ),
        (new.breaker(breaker.slow_call(ms(0))), "breaker.slow_call"),
        (
            new.breaker(breaker.slow_call(ms(5)).slow_above(2.0)),
            "breaker.slow_above",
        ),
        (new.breaker(breaker.slow_ratio(0.5)), "breaker.slow_ratio"),
        (new.breaker(breaker.min_calls(5)), "breaker.min_calls"),
        (new.breaker(ratio.min_calls(0)), "breaker.min_calls"),
        (new.breaker(breaker.window(secs(5))), "breaker.window"),
        (new.breaker(ratio.window(ms(0))), "breaker.window"),
        (
            new.breaker(breaker.slow_above(3.0).window(secs(151))),
            "breaker.window",
        ),
        (new.breaker(breaker.break_for(ms(0))), "breaker.break_for"),
        (new.breaker(breaker.max_break(ms(0))), "breaker.max_break"),
        (
            new.breaker(breaker.break_for(secs(2)).max_break(secs(1))),
            "breaker.break_for",
        ),
        (new.breaker(breaker.probes(0)), "breaker.probes"),
        (
            new.breaker(breaker.probe_successes(0)),
            "breaker.probe_successes",
        ),
        (new.hedge(Hedge::new()).attempts(1), "hedge"),
        (new.hedge(Hedge::new()).repeatable(false), "hedge"),
        (new.hedge(Hedge::new().quantile(0.49)), "hedge.quantile"),
        (new.hedge(Hedge::new().quantile(1.0)), "hedge.quantile"),
        (
            new.hedge(Hedge::new().max_concurrent(1)),
            "hedge.max_concurrent",
        ),
        (new.hedge(Hedge::new().window(ms(0))), "hedge.window"),
        (new.ceiling(Ceiling::new()).attempts(1), "ceiling"),
        (new.ceiling(Ceiling::new()).repeatable(false), "ceiling"),
        (new.ceiling(Ceiling::new().window(ms(0))), "ceiling.window"),
        (
            new.ambient_criticality(true).attempts(1),
            "ambient_criticality",
        ),
        (
            new.ambient_criticality(true).no_budget(),
            "ambient_criticality",
        ),
        (new.max_keys(0), "max_keys"),
        (new.name(""), "name"),
        (new.budget_of(&BARE), "budget_of"),
        (new.breaker_of(&BARE), "breaker_of"),
    ] {
        assert_eq!(blamed(builder), [key]);
    }
}

#[test]
fn every_nan_is_refused_and_every_problem_listed() {
    let builder = Policy::builder()
        .backoff(Backoff::new().factor(f64::NAN))
        .budget(Budget::new().fraction(f64::NAN).min_per_second(f64::NAN))
        .breaker(
            Breaker::new()
                .failure_ratio(f64::NAN)
                .failures_above(f64::NAN)
                .slow_above(f64::NAN)
                .slow_ratio(f64::NAN),
        )
        .hedge(Hedge::new().quantile(f64::NAN))
        .ceiling(Ceiling::new().multiple(f64::NAN).quantile(f64::NAN));
    assert_eq!(blamed(builder).len(), 10);
    assert_eq!(
        builder.try_build().unwrap_err().to_string().lines().count(),
        11
    );
}

#[test]
fn only_values_written_together_conflict() {
    let new = Policy::http();
    for builder in [
        new.deadline(secs(1)),
        new.attempt_timeout(secs(90)),
        new.deadline(secs(1)).attempt_timeout(Duration::MAX),
        new.deadline(secs(1)).attempt_timeout(secs(1)),
        new.backoff(Backoff::new().transient_base(secs(90))),
        new.backoff(Backoff::new().max_delay(ms(1))),
        new.breaker(Breaker::new().break_for(secs(90))),
        new.breaker(Breaker::new().max_break(ms(1))),
        new.budget(Budget::new().fraction(1.0).min_per_second(0.0)),
        new.ambient_criticality(true)
            .no_budget()
            .hedge(Hedge::new().quantile(0.5)),
    ] {
        assert_eq!(blamed(builder), [""; 0]);
    }
}

#[test]
fn a_limiter_that_admits_nothing_is_refused() {
    for (limiter, key) in [
        (Limiter::try_per_second(0), "per_second"),
        (Limiter::try_per_window(0, secs(1)), "per_window"),
        (Limiter::try_per_window(1, ms(0)), "per_window"),
        (Limiter::try_concurrency(0), "concurrency"),
        (Limiter::try_adaptive_between(5, 4), "adaptive_between"),
        (Limiter::per_second(1).try_burst(0), "burst"),
        (Limiter::concurrency(1).try_burst(1), "burst"),
    ] {
        assert_eq!(limiter.unwrap_err().problems()[0].key(), key);
    }
    assert_eq!(Limiter::try_concurrency(3).unwrap().limit(), 3);
    assert_eq!(Limiter::try_adaptive_between(1, 3).unwrap().limit(), 3);
    assert_eq!(Limiter::per_second(9).try_burst(3).unwrap().limit(), 3);
}

#[test]
fn a_limiter_with_impossible_bounds_panics_with_the_cause() {
    let cause = |make: fn() -> Limiter| {
        let panic = std::panic::catch_unwind(make).unwrap_err();
        *panic.downcast::<String>().unwrap()
    };
    assert!(cause(|| Limiter::per_second(1).burst(0)).contains("`burst` must be at least 1"));
    for make in [
        || Limiter::adaptive_between(0, 5),
        || Limiter::adaptive_between(6, 5),
    ] {
        assert!(cause(make).contains("an adaptive limit needs"));
    }
    // The burst that follows from a rate of zero is not a second mistake.
    assert_eq!(Limiter::try_per_second(0).unwrap_err().problems().len(), 1);
}
