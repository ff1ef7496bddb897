use std::io;
use std::time::Duration;

use nresilience::testing::{Faults, Sandbox, Script, ScriptError};
use nresilience::{
    Breaker, BreakerState, ErrorKind, Failure, Limiter, Policy, StopReason, Verdict, resilient,
};
use tokio::time::{Instant, sleep};

use crate::{ms, secs};

const DOWN: Faults = Faults::new().fail(1.0, Verdict::TRANSIENT);

fn up() -> Script {
    Script::new().succeed(())
}

#[tokio::test(start_paused = true)]
async fn a_failure_replaces_the_body_and_counts_as_evidence() {
    let sandbox = Sandbox::start();
    sandbox.inject("stock", DOWN);
    let breaker = Breaker::new().consecutive_failures(3);
    let stock = Policy::builder().name("stock").breaker(breaker).build();
    let (price, script) = (Policy::builder().name("price").build(), up());

    let failure = stock.run(|| script.play()).await.unwrap_err();
    assert_eq!((failure.attempt_count(), script.calls()), (3, 0));
    let error = failure.library_error().unwrap();
    assert_eq!(error.kind(), ErrorKind::Injected);
    let text = "stock: a failure injected by a test (transient)";
    assert_eq!(error.to_string(), text);
    assert_eq!(stock.status().breaker(), Some(BreakerState::Open));
    price.run(|| script.play()).await.unwrap();

    sandbox.inject("stock", Faults::new());
    sleep(secs(1)).await;
    stock.run(|| script.play()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_reaches_an_annotated_function_by_its_path_and_not_the_calls_inside() {
    #[resilient(backoff = false)]
    async fn outer(script: &Script) -> Result<(), ScriptError> {
        inner(script).await
    }
    #[resilient(name = "inner")]
    async fn inner(script: &Script) -> Result<(), ScriptError> {
        script.play().await
    }

    let (sandbox, script) = (Sandbox::start(), up());
    let events = sandbox.record();
    outer(&script).await.unwrap();
    let path = events.events().pop().unwrap().policy().to_owned();
    assert!(path.ends_with("::outer"), "{path}");

    sandbox.inject(&path, Faults::new().delay(1.0, ms(70)));
    let began = Instant::now();
    outer(&script).await.unwrap();
    assert_eq!(began.elapsed(), ms(70));

    sandbox.inject(&path, DOWN);
    let error = outer(&script).await.unwrap_err();
    assert!(matches!(error, ScriptError::Library(error) if error.kind() == ErrorKind::Injected));
    assert_eq!(script.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_delay_holds_the_permit_and_runs_into_the_timeout() {
    static POLICY: Policy = Policy::builder()
        .name("slow")
        .attempts(1)
        .attempt_timeout(secs(10))
        .build();
    static LIMITER: Limiter = Limiter::concurrency(5);
    #[resilient(policy = POLICY, limit = LIMITER)]
    async fn annotated() -> Result<(), Failure<io::Error>> {
        Ok(())
    }

    Sandbox::start().inject("slow", Faults::new().delay(1.0, Duration::MAX));
    let began = Instant::now();
    let run = POLICY.run(|| async { io::Result::Ok(()) }).limit(&LIMITER);
    let (annotated, run, held) = tokio::join!(annotated(), run, async {
        sleep(secs(1)).await;
        LIMITER.in_use()
    });
    assert_eq!((held, LIMITER.in_use(), began.elapsed()), (2, 0, secs(10)));
    for failure in [annotated.unwrap_err(), run.unwrap_err()] {
        let kind = failure.library_error().unwrap().kind();
        assert_eq!(kind, ErrorKind::AttemptTimeout);
    }
}

#[tokio::test(start_paused = true)]
async fn admit_comes_first() {
    Sandbox::start().inject("default", DOWN);
    let (policy, script) = (Policy::builder().build(), up());
    let call = policy.run(|| script.play()).admit(|| Verdict::PERMANENT);
    assert_eq!(call.await.unwrap_err().reason(), StopReason::Permanent);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_is_honoured_and_reported() {
    let throttled = Verdict::throttled().after(secs(4));
    Sandbox::start().inject("default", Faults::new().fail(1.0, throttled));
    let (policy, script, began) = (Policy::builder().build(), up(), Instant::now());
    let failure = policy.run(|| script.play()).await.unwrap_err();
    assert_eq!(began.elapsed(), secs(8));
    assert_eq!(failure.retry_after(), Some(secs(4)));
}

#[tokio::test(start_paused = true)]
async fn shares_are_met_and_a_seed_fixes_which_attempts_are_hit() {
    let hits = async |faults| {
        Sandbox::start().one_attempt().inject("default", faults);
        let (policy, script, began) = (Policy::builder().build(), up(), Instant::now());
        let mut failed = Vec::new();
        for call in 0..2000 {
            failed.extend(policy.run(|| script.play()).await.err().map(|_| call));
        }
        (failed, began.elapsed().as_secs())
    };
    let faults = Faults::new().fail(0.3, Verdict::TRANSIENT).seed(1);
    let (failed, delayed) = hits(faults.delay(0.1, secs(1))).await;
    // Four standard deviations.
    assert!(failed.len().abs_diff(600) < 82, "{}", failed.len());
    assert!(delayed.abs_diff(200) < 54, "{delayed}");
    assert_eq!(hits(faults).await, (failed.clone(), 0));
    assert_ne!(hits(faults.seed(2)).await.0, failed);
}

#[test]
#[should_panic(expected = "for 10%, write 0.1")]
fn a_percentage_is_refused() {
    _ = Faults::new().fail(10.0, Verdict::TRANSIENT);
}
