//! What `explain` says, and that real calls keep to it.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use nresilience::{Backoff, Budget, Ceiling, Hedge, Jitter, Limiter, Policy, Verdict};
use nresilience_tests::{Dependency, Said, Step, after, exact, hang, ms, opens_after, secs, timed};
use tokio::time::{Instant, sleep};

#[test]
fn the_http_preset() {
    assert_eq!(
        Policy::http().build().explain().to_string(),
        r#"policy "http": attempts 3, attempt timeout 10s, deadline 30s
if every attempt hangs:
  attempt 1: runs from 0s to 10s
  attempt 2: waits up to 100ms, then runs from 10.1s to 20.1s
  attempt 3: waits up to 200ms, then runs from 20.3s to 30s
  the call fails at 30s: the deadline ends it
worst case: 30s (the deadline, which a pushback can use up)
  timers can add 1ms
peak load: 3x
sustained load: 1.1x and 3 attempts a second, after a burst of 30
now: breaker closed, 0% of the budget used"#
    );
}

#[tokio::test(start_paused = true)]
async fn a_hedged_policy_with_no_deadline_and_no_budget() {
    let builder = exact().attempts(2).attempt_timeout(ms(500)).no_budget();
    let policy = builder.hedge(Hedge::new()).build();
    Dependency::always(after(16, Verdict::OK))
        .calls(&policy, 20)
        .await;
    assert_eq!(
        policy.explain().to_string(),
        r#"policy "default": attempts 2, attempt timeout 500ms, no deadline
if every attempt hangs:
  attempt 1: runs from 0s to 500ms
  attempt 2: waits up to 100ms, then runs from 600ms to 1.1s
  the call fails at 1.1s: no attempt is left
worst case: 301s (every attempt uses its timeout, and every wait is the longest pushback that is waited out)
  timers can add 3ms, a queue an attempt timeout each time, and nothing bounds `before_attempt`
peak load: 2x, with up to 2 attempts at once
sustained load: 2x, as there is no retry budget
now: no breaker, latency p50 16.384ms, p95 16.384ms, p99 16.384ms"#
    );
}

#[test]
fn each_way_to_be_bounded_or_not() {
    let timed = exact().attempt_timeout(secs(1));
    for (builder, worst) in [
        (exact().attempts(1), Some(ms(30_001))),
        (
            exact().attempts(1).attempt_timeout(secs(10)),
            Some(ms(10_001)),
        ),
        (exact().attempts(1).deadline(secs(2)), Some(ms(2_001))),
        (exact().attempts(1).attempt_timeout(ms(5)), Some(ms(101))),
        (timed, Some(ms(603_005))),
        (timed.ambient_deadline(true), None),
        (timed.backoff(Backoff::new().max_delay(Duration::MAX)), None),
        (exact().deadline(Duration::MAX), None),
    ] {
        let explanation = builder.build().explain();
        assert_eq!(explanation.worst_case(), worst, "{explanation}");
        assert_eq!(
            explanation.to_string().contains("unbounded"),
            worst.is_none()
        );
    }
}

#[test]
fn very_many_attempts_are_summed_up() {
    let endless = exact()
        .attempts(u32::MAX)
        .attempt_timeout(ms(1))
        .no_backoff();
    let text = endless.deadline(secs(60)).build().explain().to_string();
    assert!(text.contains("attempt 10: runs from 9ms to 10ms\n  and so on, to attempt 60000\n"));
    let text = endless.attempts(u32::MAX - 1).build().explain().to_string();
    assert!(
        text.contains("fails at 4294967.294s: no attempt is left"),
        "{text}"
    );
    let text = endless.build().explain().to_string();
    assert!(text.contains("  and so on\n  the call hangs: nothing limits its attempts\n"));
}

fn any_policy(rng: &mut Rng) -> Policy {
    let time = |rng: &mut Rng| Duration::from_micros(1 << rng.u32(8..22) | rng.u64(..256));
    loop {
        let jitter = rng
            .choice([Jitter::Full, Jitter::Equal, Jitter::None])
            .unwrap();
        let backoff = Backoff::new().max_delay(time(rng)).jitter(jitter);
        let mut builder = Policy::builder().attempts(rng.u32(1..6)).backoff(backoff);
        let bounds = rng.u8(1..4);
        if bounds & 1 != 0 {
            builder = builder.deadline(time(rng));
        }
        if bounds & 2 != 0 {
            builder = builder.attempt_timeout(time(rng));
        }
        if rng.bool() {
            builder = builder.breaker(opens_after(rng.u32(1..6)));
        }
        if rng.bool() {
            builder = builder.budget(Budget::new().burst(rng.u32(1..6)));
        }
        if rng.bool() {
            let hedge = Hedge::new().max_concurrent(rng.u32(2..5));
            builder = builder.hedge(hedge.min_delay(time(rng)));
        }
        if rng.u8(..4) == 0 {
            builder = builder.ceiling(Ceiling::new().floor(time(rng)));
        }
        if let Ok(policy) = builder.repeatable(rng.u8(..8) > 0).try_build() {
            return policy;
        }
    }
}

fn any_step(rng: &mut Rng) -> Step {
    let pushback = Duration::from_micros(1 << rng.u32(..24));
    let verdicts = [
        Verdict::TRANSIENT,
        Verdict::TRANSIENT.after(pushback),
        Verdict::throttled(),
        Verdict::throttled().after(pushback),
        Verdict::refused().after(pushback),
    ];
    match rng.u8(..3) {
        0 => hang(),
        _ => after((1 << rng.u32(..12)) - 1, rng.choice(verdicts).unwrap()),
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_outlasts_the_worst_case_or_exceeds_the_peak_load() {
    let mut close_calls = 0;
    for seed in 0..1_000 {
        let rng = &mut Rng::with_seed(seed);
        fastrand::seed(seed);
        let policy = any_policy(rng);
        let explanation = policy.explain();
        let worst = explanation.worst_case().unwrap();
        Dependency::always(Verdict::OK).calls(&policy, 20).await;
        for _ in 0..6 {
            let dependency = Dependency::new([(); 5].map(|()| any_step(rng)));
            let limiter = Limiter::per_second(rng.u32(1..8)).queue(rng.u32(..2));
            let preparation = ms(rng.choice([0, 0, 0, 700]).unwrap());
            let prepared = Cell::new(Duration::ZERO);
            let call = policy.run(|| dependency.request()).limit(&limiter);
            let call = call.before_attempt(|| {
                prepared.set(prepared.get() + preparation);
                let until = Instant::now() + preparation;
                async move {
                    if !preparation.is_zero() {
                        sleep(until - Instant::now()).await;
                    }
                    Ok::<(), Said>(())
                }
            });
            let (_, took) = timed(call).await;
            let context = format!("seed {seed} took {took:?}\n{explanation}");
            assert!(took <= worst + prepared.get(), "{context}");
            assert!(
                dependency.requests() <= explanation.peak_load() as usize,
                "{context}"
            );
            close_calls += u32::from(preparation.is_zero() && took > worst.mul_f64(0.95));
        }
    }
    // A bound that no call comes near would pass too.
    assert!(close_calls > 1_000, "{close_calls}");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_follows_the_timeline() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let timeout = secs(rng.u64(1..5));
        let policy = (exact().attempts(rng.u32(1..15)).no_budget())
            .attempt_timeout(timeout)
            .deadline(timeout + ms(rng.u64(..60_000)))
            .repeatable(rng.u8(..8) > 0)
            .build();
        let dependency = Dependency::always(hang());
        let (_, took) = timed(dependency.call(&policy)).await;
        let text = policy.explain().to_string();
        let end = format!("fails at {}s:", took.as_millis() as f64 / 1000.0);
        assert!(text.contains(&end), "{end}\n{text}");
        let listed = text.matches("runs from").count();
        assert_eq!(listed, dependency.requests().min(10), "{text}");
    }
}

#[test]
fn waits_resets_and_long_pushbacks_are_in_the_worst_case() {
    use nresilience::OnRejection::Wait;
    use nresilience_tests::{ms, secs};

    let worst = |policy: nresilience::PolicyBuilder| policy.build().explain().worst_case();
    let timed = Policy::builder().attempt_timeout(secs(1));
    assert_eq!(worst(Policy::batch()), Some(ms(3_600_001)));
    assert_eq!(worst(timed.on_rejection(Wait)), None);
    assert_eq!(worst(timed.reset_after(secs(1))), None);
    assert_eq!(worst(timed.reset_after(secs(2))), Some(ms(603_005)));
    assert_eq!(worst(timed.max_pushback(secs(60))), Some(ms(123_005)));

    let forever = Policy::forever().build().explain().to_string();
    assert!(forever.starts_with(r#"policy "forever": no limit on attempts, no attempt timeout"#));
    assert!(forever.contains("peak load: unbounded"), "{forever}");
}
