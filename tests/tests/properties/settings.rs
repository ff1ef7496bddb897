//! Random valid settings, with the values that the rules need.

use std::time::Duration;

use fastrand::Rng;
use nresilience::{
    Backoff, Breaker, Budget, Ceiling, Hedge, Jitter, Limiter, Policy, PolicyBuilder,
};
use nresilience_tests::ms;

/// How many keys the calls choose from.
pub(crate) const KEYS: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) attempts: u32,
    pub(crate) deadline: Duration,
    pub(crate) ambient_deadline: bool,
    pub(crate) repeatable: Repeatable,
    /// How many attempts of a call may be in flight.
    pub(crate) copies: u32,
    pub(crate) budget: Option<Tokens>,
    pub(crate) probes: u32,
    pub(crate) max_keys: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Repeatable {
    Always,
    IfUnsent,
    Never,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tokens {
    pub(crate) fraction: f64,
    pub(crate) per_second: f64,
    pub(crate) burst: u32,
}

pub(crate) fn one_in(rng: &mut Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Up to `most` milliseconds. Round values make timers fall due together.
pub(crate) fn time(rng: &mut Rng, most: u64) -> Duration {
    match rng.u8(..4) {
        0 => Duration::from_micros(rng.u64(1..=most * 1000)),
        1 => ms(rng.u64(1..=most)),
        _ => ms(most) * rng.u32(1..=10) / 10,
    }
}

pub(crate) fn policy(rng: &mut Rng) -> (PolicyBuilder, Settings) {
    let attempts = rng.u32(1..=6);
    let repeatable = match rng.u8(..10) {
        0 => Repeatable::Never,
        1 => Repeatable::IfUnsent,
        _ => Repeatable::Always,
    };
    let may_race = attempts > 1 && repeatable == Repeatable::Always;
    let (short, long) = (time(rng, 200), ms(200) + time(rng, 1000));
    let never = Duration::MAX;
    let (timeout, deadline) = pick(
        rng,
        &[(short, long), (short, never), (never, long), (short, short)],
    );
    let settings = Settings {
        attempts,
        deadline,
        ambient_deadline: rng.bool(),
        repeatable,
        copies: if may_race && rng.bool() {
            rng.u32(2..=4)
        } else {
            1
        },
        budget: (!one_in(rng, 4)).then(|| Tokens {
            fraction: pick(rng, &[0.05, 0.3, 1.0]),
            per_second: pick(rng, &[0.0, 0.5, 5.0]),
            burst: rng.u32(1..=20),
        }),
        probes: rng.u32(1..=3),
        max_keys: pick(rng, &[1, 1024, 1024]),
    };
    let mut policy = Policy::builder()
        .attempts(attempts)
        .deadline(deadline)
        .attempt_timeout(timeout)
        .retry_nested(attempts > 1 && one_in(rng, 3))
        .ambient_deadline(settings.ambient_deadline)
        .max_keys(settings.max_keys);
    policy = match repeatable {
        Repeatable::IfUnsent => policy.repeatable_if_unsent(),
        _ => policy.repeatable(repeatable == Repeatable::Always),
    };
    policy = match settings.budget {
        Some(Tokens {
            fraction,
            per_second,
            burst,
        }) => policy.budget(
            Budget::new()
                .fraction(fraction)
                .min_per_second(per_second)
                .burst(burst),
        ),
        None => policy.no_budget(),
    };
    // Without a deadline, only the backoff's cap keeps the wait after a refusal short.
    policy = match one_in(rng, 3) && deadline != never {
        true => policy.no_backoff(),
        false => policy.backoff(backoff(rng)),
    };
    if !one_in(rng, 4) {
        policy = policy.breaker(breaker(rng).probes(settings.probes));
    }
    if settings.copies > 1 {
        let hedge = Hedge::new().max_concurrent(settings.copies);
        policy = policy.hedge(
            hedge
                .quantile(pick(rng, &[0.5, 0.9]))
                .min_delay(time(rng, 10)),
        );
    }
    if may_race && one_in(rng, 3) {
        policy = policy.ceiling(
            Ceiling::new()
                .quantile(0.6)
                .multiple(2.0)
                .floor(time(rng, 20)),
        );
    }
    if one_in(rng, 3) {
        policy = policy.max_runtime_lag(ms(5) + time(rng, 45));
    }
    (policy, settings)
}

fn backoff(rng: &mut Rng) -> Backoff {
    let base = match one_in(rng, 3) {
        true => Backoff::new().latency_multiple(pick(rng, &[0.1, 2.0, 100.0])),
        false => Backoff::new(),
    };
    base.transient_base(time(rng, 50))
        .throttled_base(time(rng, 100))
        .factor(pick(rng, &[1.0, 2.0, 10.0]))
        .max_delay(ms(100) + time(rng, 300))
        .jitter(pick(rng, &[Jitter::None, Jitter::Equal, Jitter::Full]))
}

fn breaker(rng: &mut Rng) -> Breaker {
    let rule = match rng.u8(..6) {
        0 => Breaker::new(),
        1 => Breaker::new().failure_ratio(0.4).min_calls(rng.u32(1..10)),
        2 => Breaker::new()
            .slow_call(time(rng, 50))
            .min_calls(rng.u32(1..10)),
        _ => Breaker::new().consecutive_failures(rng.u32(1..8)),
    };
    rule.break_for(time(rng, 100))
        .max_break(ms(100) + time(rng, 200))
        .probe_successes(rng.u32(1..=3))
        .recovery(one_in(rng, 4))
}

/// One that lends its permits, and one that counts them over time.
pub(crate) fn limiters(rng: &mut Rng) -> [Limiter; 2] {
    let lending = match one_in(rng, 3) {
        true => Limiter::adaptive_between(2, 6),
        false => Limiter::concurrency(rng.u32(2..=6)),
    };
    let counting = match rng.bool() {
        true => Limiter::per_second(rng.u32(10..200)).burst(rng.u32(2..20)),
        false => Limiter::per_window(rng.u32(2..20), time(rng, 100)),
    };
    [lending, counting].map(|limiter| match rng.bool() {
        true => limiter.queue(rng.u32(1..5)),
        false => limiter,
    })
}
