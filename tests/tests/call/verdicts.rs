//! What each verdict does to the call, the breaker and the budget.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use nresilience::{
    BreakerState, Budget, Classify, Error, Policy, StopReason, Verdict, VerdictKind,
};
use nresilience_tests::{Dependency, Said, exact, ms, opens_after, secs};

const NO_FLOOR: Budget = Budget::new().min_per_second(0.0).burst(10).fraction(0.5);

/// The arrivals, the breaker and the tokens after one call that always gets
/// `verdict`, from a budget of 9 and a breaker two failures from opening.
async fn effect_of(verdict: Verdict) -> (Vec<u64>, BreakerState, f64) {
    let policy = exact()
        .attempts(2)
        .budget(NO_FLOOR)
        .breaker(opens_after(3))
        .build();
    Dependency::new([Verdict::TRANSIENT, Verdict::throttled()])
        .calls(&policy, 1)
        .await;
    let dependency = Dependency::always(verdict);
    dependency.calls(&policy, 1).await;
    let status = policy.status();
    (
        dependency.arrivals(),
        status.breaker().unwrap(),
        status.budget_tokens().unwrap(),
    )
}

#[tokio::test(start_paused = true)]
async fn each_row_of_the_table() {
    use BreakerState::{Closed, Open};
    assert_eq!(effect_of(Verdict::OK).await, (vec![0], Closed, 9.5));
    assert_eq!(
        effect_of(Verdict::TRANSIENT).await,
        (vec![0, 100], Open, 8.0)
    );
    assert_eq!(
        effect_of(Verdict::throttled()).await,
        (vec![0, 1000], Closed, 8.0)
    );
    assert_eq!(
        effect_of(Verdict::throttled().after(ms(70))).await,
        (vec![0, 70], Closed, 8.0)
    );
    assert_eq!(
        effect_of(Verdict::refused()).await,
        (vec![0, 1000], Closed, 9.0)
    );
    assert_eq!(
        effect_of(Verdict::refused().after(ms(70))).await,
        (vec![0, 70], Closed, 9.0)
    );
    assert_eq!(effect_of(Verdict::PERMANENT).await, (vec![0], Closed, 9.0));
}

#[tokio::test(start_paused = true)]
async fn only_an_answer_ends_a_run_of_failures() {
    for (between, state) in [
        (Verdict::OK, BreakerState::Closed),
        (Verdict::throttled(), BreakerState::Open),
        (Verdict::refused(), BreakerState::Open),
        (Verdict::PERMANENT, BreakerState::Closed),
    ] {
        let policy = exact().attempts(1).breaker(opens_after(2)).build();
        Dependency::new([Verdict::TRANSIENT, between, Verdict::TRANSIENT])
            .calls(&policy, 3)
            .await;
        assert_eq!(policy.status().breaker(), Some(state), "{between}");
    }
}

#[test]
fn a_verdict_takes_eight_bytes_and_keeps_its_parts() {
    assert_eq!((size_of::<Verdict>(), size_of::<Option<Verdict>>()), (8, 8));
    assert!(!Verdict::default().is_self_imposed());
    assert!(!Verdict::throttled().is_self_imposed());
    for wait in [
        Duration::ZERO,
        Duration::from_nanos(1),
        ms(493),
        secs(86_400 * 365),
        Duration::MAX,
    ] {
        let verdict = Verdict::refused().after(secs(5)).after(wait);
        assert_eq!(verdict.retry_after(), Some(wait));
        assert_eq!(
            (verdict.kind(), verdict.is_self_imposed()),
            (VerdictKind::Throttled, true)
        );
    }
    assert_eq!(
        Verdict::throttled()
            .after(secs(9_999_999_999))
            .retry_after(),
        Some(Duration::MAX)
    );
}

#[tokio::test(start_paused = true)]
async fn std_and_tokio_errors() {
    use io::ErrorKind::*;
    for kind in [
        TimedOut,
        Interrupted,
        ConnectionRefused,
        ConnectionReset,
        ConnectionAborted,
        BrokenPipe,
        UnexpectedEof,
    ] {
        assert_eq!(
            io::Error::from(kind).verdict(),
            Verdict::TRANSIENT,
            "{kind}"
        );
        assert_eq!(
            anyhow::Error::new(io::Error::from(kind))
                .context("read")
                .verdict(),
            Verdict::TRANSIENT
        );
    }
    for kind in [NotFound, PermissionDenied, InvalidData, Other] {
        assert_eq!(
            io::Error::from(kind).verdict(),
            Verdict::PERMANENT,
            "{kind}"
        );
    }
    let elapsed = tokio::time::timeout(ms(1), std::future::pending::<()>())
        .await
        .unwrap_err();
    assert_eq!(elapsed.verdict(), Verdict::TRANSIENT);
    assert_eq!(
        Box::<dyn StdError>::from(elapsed).verdict(),
        Verdict::TRANSIENT
    );
    assert_eq!(
        anyhow::anyhow!("nobody classified this").verdict(),
        Verdict::PERMANENT
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_whose_type_says_ok_is_permanent() {
    #[nresilience::resilient]
    async fn annotated() -> Result<(), nresilience::Failure<Said>> {
        Err(Said(1, Verdict::OK).into())
    }

    let policy = exact().budget(NO_FLOOR).build();
    Dependency::new([Verdict::TRANSIENT, Verdict::PERMANENT])
        .calls(&policy, 1)
        .await;
    let fail = || async { Err::<(), _>(Said(1, Verdict::OK)) };
    for result in [policy.run(fail).await, annotated().await] {
        let failure = result.unwrap_err();
        assert_eq!(
            (failure.reason(), failure.attempt_count(), failure.verdict()),
            (StopReason::Permanent, 1, Verdict::PERMANENT)
        );
        assert_eq!(failure.into_error(), Some(Said(1, Verdict::OK)));
    }
    assert_eq!(policy.status().budget_tokens(), Some(9.0));
}

#[tokio::test(start_paused = true)]
async fn a_classify_function_may_call_an_error_ok_and_it_stays_an_error() {
    let policy = exact().build();
    let call = policy.run(|| async { Err::<(), _>(Said(1, Verdict::TRANSIENT)) });
    let failure = call.classify(|_| Verdict::OK).await.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.attempt_count()),
        (StopReason::Succeeded, 1)
    );
}

#[test]
fn a_failed_name_lookup_is_transient() {
    use std::net::ToSocketAddrs;
    // No query can hold so long a label, so no resolver is asked.
    let error = ("n".repeat(70), 1).to_socket_addrs().unwrap_err();
    assert_eq!(error.verdict(), Verdict::TRANSIENT, "{error:?}");
    let erased = anyhow::Error::new(error).context("dialling");
    assert_eq!(erased.verdict(), Verdict::TRANSIENT);

    let no_port = "localhost".to_socket_addrs().unwrap_err();
    assert_eq!(no_port.verdict(), Verdict::PERMANENT);
    let quoted = io::Error::other("no note 'failed to lookup address information'");
    assert_eq!(quoted.verdict(), Verdict::PERMANENT);
}

#[cfg(unix)]
#[test]
fn a_shortage_or_a_host_that_is_down_is_transient() {
    use libc::{EACCES, EADDRNOTAVAIL, EBADF, EHOSTDOWN, EIO, EMFILE, ENFILE, ENOBUFS, ENOENT};
    let verdict = |code| io::Error::from_raw_os_error(code).verdict();
    let passing = [EADDRNOTAVAIL, EHOSTDOWN, ENOBUFS, EMFILE, ENFILE];
    assert_eq!(passing.map(verdict), [Verdict::TRANSIENT; 5]);
    let lasting = [EACCES, EBADF, EIO, ENOENT];
    assert_eq!(lasting.map(verdict), [Verdict::PERMANENT; 4]);
}

#[derive(Debug, thiserror::Error, Classify)]
enum Wrapping {
    #[error(transparent)]
    #[transient]
    MarkedTransient(Error),
}

async fn stays_a_refusal<E: 'static>(wrap: fn(Error) -> E) {
    let policy = exact().breaker(opens_after(1)).budget(NO_FLOOR).build();
    let body = || async { Err::<(), _>(wrap(Error::refused("a lock", Some(ms(7))))) };
    let Err(failure) = policy.run(body).classify(|_| Verdict::TRANSIENT).await else {
        panic!()
    };
    let verdicts: Vec<_> = failure
        .attempts()
        .iter()
        .map(|attempt| attempt.verdict())
        .collect();
    assert_eq!(verdicts, [Verdict::refused().after(ms(7)); 3]);
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
    assert_eq!(policy.status().budget_tokens(), Some(10.0));
    assert!(!failure.may_have_run());
}

#[tokio::test(start_paused = true)]
async fn no_classifier_turns_the_librarys_refusal_into_evidence() {
    stays_a_refusal(|error| error).await;
    stays_a_refusal(io::Error::from).await;
    stays_a_refusal(Wrapping::MarkedTransient).await;
    stays_a_refusal(|error| {
        anyhow::Error::new(Wrapping::MarkedTransient(error)).context("calling")
    })
    .await;
    stays_a_refusal(|error| Box::<dyn StdError + Send + Sync>::from(io::Error::other(error))).await;
}

#[tokio::test(start_paused = true)]
async fn a_library_error_tells_a_queue_consumer_to_requeue() {
    let policy = Policy::builder()
        .attempts(1)
        .breaker(opens_after(1))
        .build();
    let dependency = Dependency::always(nresilience_tests::hang());
    assert_eq!(
        dependency.call(&policy).await.unwrap_err().verdict(),
        Verdict::TRANSIENT
    );
    assert_eq!(
        dependency.call(&policy).await.unwrap_err().verdict(),
        Verdict::refused().after(ms(900))
    );
}

/// Calls everything transient, and says what it is if `OPEN`.
#[derive(Debug, thiserror::Error)]
#[error("by hand: {0}")]
struct ByHand<const OPEN: bool>(#[from] Error);

impl<const OPEN: bool> Classify for ByHand<OPEN> {
    fn verdict(&self) -> Verdict {
        Verdict::TRANSIENT
    }

    fn as_error(&self) -> Option<&(dyn StdError + 'static)> {
        OPEN.then_some(self)
    }
}

#[tokio::test(start_paused = true)]
async fn a_hand_written_impl_keeps_the_refusal_and_the_text() {
    static SEEN: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    static POLICY: Policy = Policy::builder().attempts(1).on_event(listen).build();
    fn listen(event: &nresilience::Event<'_>) {
        if let nresilience::EventKind::Attempt { verdict, .. } = event.kind() {
            SEEN.lock()
                .unwrap()
                .push(format!("{verdict}, {}", event.error_text().unwrap()));
        }
    }
    async fn body<const OPEN: bool>() -> Result<(), ByHand<OPEN>> {
        Err(Error::refused("a lock", None))?
    }
    #[nresilience::resilient(policy = POLICY)]
    async fn annotated() -> Result<(), ByHand<false>> {
        body().await
    }
    annotated().await.unwrap_err();
    POLICY.run(body::<true>).await.unwrap_err();
    assert_eq!(
        *SEEN.lock().unwrap(),
        ["refused, by hand: refused in this process by a lock"; 2]
    );
}
