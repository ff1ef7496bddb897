//! Each key of `#[resilient]` reaches the executor and does what it says.

#![deny(warnings, clippy::pedantic)]

use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{future, io};

use nresilience::{
    Attempt, AttemptRecord, Backoff, Breaker, Classify, ErrorKind, Failure, Hedge, Limiter, Policy,
    StopReason, Verdict, resilient,
};
use tokio::time::{Instant, sleep};

#[derive(Debug, thiserror::Error, Classify)]
enum ApiError {
    #[error("down")]
    #[transient]
    Down,
    #[error("busy")]
    #[throttled]
    Busy,
    #[error("denied")]
    Denied,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

type Full<T = ()> = Result<T, Failure<ApiError>>;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn number() -> u32 {
    Attempt::current().unwrap().number()
}

fn down<T>() -> Full<T> {
    Err(ApiError::Down.into())
}

/// The verdict of each attempt of a call that must fail.
fn verdicts<T: std::fmt::Debug, E>(result: Result<T, Failure<E>>) -> Vec<Verdict> {
    let failure = result.unwrap_err();
    failure
        .attempts()
        .iter()
        .map(AttemptRecord::verdict)
        .collect()
}

/// The delay in milliseconds before each attempt of a call that must fail.
fn delays(result: Full) -> Vec<u128> {
    let failure = result.unwrap_err();
    let attempts = failure.attempts().iter();
    attempts.map(|a| a.delay().as_millis()).collect()
}

mod settings {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn backoff_in_each_form() {
        const STEADY: Backoff = Backoff::new().custom(|_, _| Duration::from_millis(7));
        const BASE: Duration = Duration::from_millis(10);
        fn linear(attempt: u32, _: Verdict) -> Duration {
            ms(attempt.into())
        }
        #[resilient(
            attempts = 4,
            backoff(transient_base = BASE, factor = 3, max_delay = "0.05s", jitter = "none")
        )]
        async fn keys() -> Full {
            down()
        }
        #[resilient(backoff(throttled_base = "2s", jitter = "none"))]
        async fn throttled() -> Full {
            Err(ApiError::Busy.into())
        }
        #[resilient(backoff = false)]
        async fn off() -> Full {
            down()
        }
        #[resilient(backoff = STEADY)]
        async fn constant() -> Full {
            down()
        }
        #[resilient(backoff(custom = linear))]
        async fn custom() -> Full {
            down()
        }
        assert_eq!(delays(keys().await), [0, 10, 30, 50]);
        assert_eq!(delays(throttled().await), [0, 2_000, 4_000]);
        assert_eq!(delays(off().await), [0, 0, 0]);
        assert_eq!(delays(constant().await), [0, 7, 7]);
        assert_eq!(delays(custom().await), [0, 1, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn time_bounds() {
        #[resilient(deadline = "2500ms", attempt_timeout = "1s", backoff = false)]
        async fn bounded() -> Full {
            future::pending().await
        }
        #[resilient(deadline = "none")]
        async fn unbounded() -> Full {
            sleep(Duration::from_secs(1_000)).await;
            Ok(())
        }
        let start = Instant::now();
        let failure = bounded().await.unwrap_err();
        assert_eq!(failure.reason(), StopReason::DeadlineExceeded);
        assert_eq!((failure.attempts().len(), start.elapsed()), (3, ms(2_500)));
        unbounded().await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn repeatable_and_retry_nested() {
        #[resilient(repeatable = false)]
        async fn once() -> Full {
            down()
        }
        #[resilient]
        async fn inner() -> Full {
            down()
        }
        #[resilient]
        async fn outer() -> Full {
            inner().await
        }
        #[resilient(retry_nested)]
        async fn insistent() -> Full {
            inner().await
        }
        assert_eq!(verdicts(once().await).len(), 1);
        assert_eq!(verdicts(outer().await).len(), 1);
        assert_eq!(verdicts(insistent().await).len(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_preset_has_state_for_each_function_and_key() {
        #[resilient(attempts = 1, breaker(consecutive_failures = 1), key = tenant)]
        async fn keyed(tenant: String) -> Full {
            drop(tenant);
            down()
        }
        #[resilient(budget(burst = 1, min_per_second = 0))]
        async fn frugal() -> Full {
            down()
        }
        let reason = |result: Full| result.unwrap_err().reason();
        let (spent, open) = (
            StopReason::AttemptsExhausted,
            StopReason::DependencyUnavailable,
        );
        assert_eq!(reason(keyed("a".into()).await), spent);
        assert_eq!(reason(keyed("a".into()).await), open);
        assert_eq!(reason(keyed("b".into()).await), spent);
        assert_eq!(verdicts(frugal().await).len(), 2);
        assert_eq!(reason(frugal().await), StopReason::BudgetExhausted);
    }

    #[tokio::test(start_paused = true)]
    async fn overrides_keep_the_rest_of_a_static_and_share_its_state() {
        static SHARED: LazyLock<Policy> = LazyLock::new(|| {
            let backoff = Backoff::new().jitter(nresilience::Jitter::None);
            let breaker = Breaker::new().consecutive_failures(4);
            let builder = Policy::builder().attempts(2);
            builder.backoff(backoff).breaker(breaker).build()
        });
        #[resilient(policy = SHARED, attempts = 4)]
        async fn eager() -> Full {
            down()
        }
        #[resilient(policy = SHARED)]
        async fn plain() -> Full {
            Ok(())
        }
        assert_eq!(delays(eager().await), [0, 100, 200, 400]);
        let reason = plain().await.unwrap_err().reason();
        assert_eq!(reason, StopReason::DependencyUnavailable);
    }

    #[tokio::test(start_paused = true)]
    async fn names_and_listeners() {
        static EVENTS: Mutex<u32> = Mutex::new(0);
        struct Client<T>(T);
        trait Api {
            async fn get(&self) -> io::Result<()>;
        }
        impl<T> Client<T> {
            #[resilient(admit = || Verdict::PERMANENT)]
            async fn method(&self) -> io::Result<()> {
                Ok(())
            }
        }
        impl Api for Client<u8> {
            #[resilient(admit = || Verdict::PERMANENT)]
            async fn get(&self) -> io::Result<()> {
                Ok(())
            }
        }
        impl Api for ApiError {
            #[resilient(admit = || Verdict::PERMANENT)]
            async fn get(&self) -> io::Result<()> {
                Ok(())
            }
        }
        #[resilient(admit = || Verdict::PERMANENT)]
        async fn free() -> io::Result<()> {
            Ok(())
        }
        #[resilient(
            name = "payments",
            admit = || Verdict::PERMANENT,
            on_event = |_| *EVENTS.lock().unwrap() += 1,
        )]
        async fn named() -> io::Result<()> {
            Ok(())
        }
        let name = |result: io::Result<()>| {
            let message = result.unwrap_err().to_string();
            let (name, _) = message.split_once(": ").unwrap();
            name.replace("attribute::settings::names_and_listeners", "..")
        };
        assert_eq!(name(free().await), "..::free");
        assert_eq!(name(Client(0).method().await), "..::Client::method");
        assert_eq!(name(Client(0).get().await), "..::Client::get");
        assert_eq!(name(ApiError::Down.get().await), "attribute::ApiError::get");
        assert_eq!(name(named().await), "payments");
        assert_eq!(*EVENTS.lock().unwrap(), 2, "the attempt and the end");
    }

    #[tokio::test(start_paused = true)]
    async fn hedging_needs_arguments_that_can_be_shared() {
        #[resilient(hedge(quantile = 0.5, min_delay = "20ms"))]
        async fn hedged(stall: bool) -> Full<u32> {
            sleep(ms(if stall && number() == 1 { 1_000 } else { 5 })).await;
            Ok(number())
        }
        #[resilient(policy = policy)]
        async fn exclusive(policy: &Policy, stall: &mut bool) -> Full<u32> {
            sleep(ms(if *stall { 1_000 } else { 5 })).await;
            Ok(number())
        }
        let policy = Policy::builder().hedge(Hedge::new()).build();
        for _ in 0..30 {
            hedged(false).await.unwrap();
            exclusive(&policy, &mut false).await.unwrap();
        }
        let start = Instant::now();
        assert_eq!((hedged(true).await.unwrap(), start.elapsed()), (2, ms(25)));
        assert_eq!(exclusive(&policy, &mut true).await.unwrap(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn limits_with_weights() {
        static SLOTS: Limiter = Limiter::concurrency(1);
        static TOKENS: Limiter = Limiter::per_second(10);
        #[resilient(attempts = 1, limit = [SLOTS, TOKENS.weight(prompt.len())])]
        async fn complete(prompt: String) -> Full<String> {
            sleep(ms(1)).await;
            Ok(prompt)
        }
        let kind = |result: Full<_>| result.unwrap_err().library_error().unwrap().kind();
        let (first, second) = tokio::join!(biased; complete("123456".into()), complete("1".into()));
        assert_eq!(first.unwrap(), "123456");
        assert_eq!(kind(second), ErrorKind::Refused);
        assert_eq!(kind(complete("123456".into()).await), ErrorKind::Refused);
        assert_eq!(kind(complete("x".repeat(11)).await), ErrorKind::Overweight);
    }
}

mod hooks {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hooks_run_in_order_and_see_the_arguments() {
        #[resilient(
            backoff(jitter = "none"),
            attempts = 2,
            before_attempt = async |attempt| log.push(format!("before {}", attempt.number())),
            admit = || { log.push(format!("admit {id}")); Verdict::OK },
            on_retry = |error, delay| log.push(format!("{id}: {} {delay:?}", error.unwrap())),
            classify = |result| { log.push(format!("{result:?}")); Verdict::TRANSIENT },
        )]
        async fn call(log: &mut Vec<String>, id: String) -> Full {
            log.push(id);
            down()
        }
        let mut log = Vec::new();
        call(&mut log, "x".into()).await.unwrap_err();
        let attempt = "admit x, x, Err(Down)";
        let expected = format!("before 1, {attempt}, x: down 100ms, before 2, {attempt}");
        assert_eq!(log.join(", "), expected);
    }

    #[tokio::test(start_paused = true)]
    async fn admit_in_each_form() {
        fn plain() -> Verdict {
            Verdict::refused()
        }
        async fn asynchronous(attempt: &Attempt) -> Verdict {
            tokio::task::yield_now().await;
            attempt.previous().map_or(Verdict::TRANSIENT, |_| plain())
        }
        fn fallible() -> io::Result<Verdict> {
            Err(io::ErrorKind::TimedOut.into())
        }
        macro_rules! admitted {
            ($admit:expr) => {{
                #[resilient(attempts = 2, admit = $admit)]
                async fn call() -> Full {
                    Err(ApiError::Denied.into())
                }
                verdicts(call().await)
            }};
        }
        let (refused, transient) = (Verdict::refused(), Verdict::TRANSIENT);
        assert_eq!(admitted!(plain), [refused; 2]);
        assert_eq!(admitted!(asynchronous), [transient, refused]);
        assert_eq!(admitted!(|a| asynchronous(a)), [transient, refused]);
        assert_eq!(admitted!(fallible), [transient; 2]);
        assert_eq!(admitted!(|| Ok(fallible()?)), [transient; 2]);
        assert_eq!(admitted!(async || Ok(fallible()?)), [transient; 2]);
        assert_eq!(admitted!(|| async move { plain() }), [refused; 2]);
        assert_eq!(admitted!(|| Verdict::OK), [Verdict::PERMANENT]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_of_before_attempt_ends_the_call_unclassified() {
        fn refresh(attempt: &Attempt) -> io::Result<()> {
            match attempt.number() {
                1 => Ok(()),
                _ => Err(io::ErrorKind::TimedOut.into()),
            }
        }
        #[resilient(before_attempt = refresh)]
        async fn call() -> Full {
            down()
        }
        let failure = call().await.unwrap_err();
        assert_eq!(failure.reason(), StopReason::Permanent);
        assert!(matches!(failure.error(), Some(ApiError::Io(_))));
    }

    #[tokio::test(start_paused = true)]
    async fn on_retry_has_no_error_after_a_timeout() {
        static HEARD: Mutex<Vec<(bool, Duration)>> = Mutex::new(Vec::new());
        fn hear(error: Option<&ApiError>, delay: Duration) {
            HEARD.lock().unwrap().push((error.is_some(), delay));
        }
        #[resilient(on_retry = hear, backoff(jitter = "none"), attempt_timeout = "1s")]
        async fn call() -> Result<(), ApiError> {
            if number() == 1 {
                future::pending::<()>().await;
            }
            Err(ApiError::Down)
        }
        call().await.unwrap_err();
        assert_eq!(*HEARD.lock().unwrap(), [(false, ms(100)), (true, ms(200))]);
    }

    #[tokio::test(start_paused = true)]
    async fn fallback_gives_the_result_for_any_error_type() {
        #[derive(Classify, Debug)]
        #[transient]
        struct Own;
        async fn cached(failure: Failure<Own>) -> Result<usize, Own> {
            tokio::task::yield_now().await;
            Ok(failure.attempts().len())
        }
        #[resilient(fallback = cached)]
        async fn by_path() -> Result<usize, Own> {
            Err(Own)
        }
        #[resilient(fallback = |_| { *calls *= 10; Ok(Box::new(*calls)) })]
        async fn by_closure(calls: &mut u8) -> Result<Box<dyn ToString>, Own> {
            *calls += 1;
            Err(Own)
        }
        assert_eq!(by_path().await.unwrap(), 3);
        assert_eq!(by_closure(&mut 0).await.unwrap().to_string(), "30");
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_fell_back_is_no_failed_nested_call() {
        #[resilient(fallback = |_| Ok(()))]
        async fn inner() -> Full {
            down()
        }
        #[resilient]
        async fn outer() -> Full {
            inner().await?;
            down()
        }
        assert_eq!(verdicts(outer().await).len(), 3);
    }
}

mod results {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_own_error_comes_back_or_else_the_librarys() {
        #[resilient(attempt_timeout = "1s")]
        async fn call(hang: bool) -> Result<(), ApiError> {
            if hang {
                future::pending::<()>().await;
            }
            Err(ApiError::Down)
        }
        assert!(matches!(call(false).await, Err(ApiError::Down)));
        let timeout = call(true).await.unwrap_err();
        assert!(
            matches!(timeout, ApiError::Resilience(e) if e.kind() == ErrorKind::AttemptTimeout)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_ok_value_is_classified_if_its_type_is_known_to_be_classify() {
        #[derive(Classify, Debug, PartialEq)]
        #[transient]
        struct Unavailable(u32);
        #[resilient(fallback = |_| unreachable!("an `Ok` does not fall back"))]
        async fn concrete() -> io::Result<Unavailable> {
            Ok(Unavailable(number()))
        }
        #[resilient]
        async fn unbounded<T>(make: fn(u32) -> T) -> io::Result<T> {
            Ok(make(number()))
        }
        #[resilient]
        async fn bounded<T: Classify>(make: fn(u32) -> T) -> io::Result<T> {
            Ok(make(number()))
        }
        assert_eq!(concrete().await.unwrap(), Unavailable(3));
        assert_eq!(unbounded(Unavailable).await.unwrap(), Unavailable(1));
        assert_eq!(bounded(Unavailable).await.unwrap(), Unavailable(3));
    }

    #[tokio::test(start_paused = true)]
    async fn classify_suits_a_foreign_error() {
        fn always(_: &Result<u8, std::num::ParseIntError>) -> Verdict {
            Verdict::throttled()
        }
        #[resilient(classify = always)]
        async fn parse(text: &str) -> Result<u8, Failure<std::num::ParseIntError>> {
            Ok(text.parse::<u8>()?)
        }
        assert_eq!(verdicts(parse("x").await), [Verdict::throttled(); 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn neither_a_mark_nor_classify_hides_a_refusal() {
        #[derive(Debug, thiserror::Error)]
        #[error(transparent)]
        struct Plain(nresilience::Error);
        #[derive(Debug, thiserror::Error, Classify)]
        #[error("marked")]
        #[transient]
        struct Marked(#[source] Plain);
        fn refusal() -> Plain {
            Plain(nresilience::Error::refused("lease", Some(ms(5))))
        }
        #[resilient]
        async fn marked() -> Result<(), Failure<Marked>> {
            Err(Marked(refusal()).into())
        }
        #[resilient(classify = |_| Verdict::TRANSIENT)]
        async fn classified() -> Result<(), Failure<Plain>> {
            Err(refusal().into())
        }
        #[resilient]
        async fn bare() -> Result<(), Failure<nresilience::Error>> {
            Err(refusal().0.into())
        }
        let expected = [Verdict::refused().after(ms(5)); 3];
        assert_eq!(verdicts(marked().await), expected);
        assert_eq!(verdicts(classified().await), expected);
        assert_eq!(verdicts(bare().await), expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_nested_calls_timeout_stays_a_library_error() {
        #[resilient(attempts = 1, attempt_timeout = "1s")]
        async fn inner() -> Full {
            future::pending().await
        }
        #[resilient]
        async fn outer() -> Full {
            inner().await
        }
        let failure = outer().await.unwrap_err();
        let kind = failure.library_error().map(nresilience::Error::kind);
        assert_eq!(kind, Some(ErrorKind::AttemptTimeout));
        assert!(failure.may_have_run());
        assert_eq!(verdicts::<(), _>(Err(failure)), [Verdict::TRANSIENT; 3]);
    }
}

mod cost {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    static SLOTS: Limiter = Limiter::concurrency(1);

    fn open() -> Verdict {
        Verdict::OK
    }

    #[resilient(policy = "http")]
    async fn plain(text: &str) -> Result<usize, ApiError> {
        Ok(text.len())
    }

    #[resilient(
        policy = "http",
        key = text,
        limit = SLOTS,
        before_attempt = async || *calls += 1,
        admit = open,
        on_retry = |_, _| (),
        fallback = |_| Ok(0),
    )]
    async fn hooked(text: &str, calls: &mut u32) -> Result<usize, ApiError> {
        Ok(text.len())
    }

    fn allocations(call: impl Future<Output = Result<usize, ApiError>>) -> u64 {
        let counted = allocation_counter::measure(|| {
            let polled = pin!(call).poll(&mut Context::from_waker(Waker::noop()));
            assert!(matches!(polled, Poll::Ready(Ok(3))));
        });
        counted.count_total
    }

    #[tokio::test]
    async fn a_successful_call_allocates_nothing() {
        // The first call makes the state of its key.
        plain("abc").await.unwrap();
        hooked("abc", &mut 0).await.unwrap();
        assert_eq!(allocations(plain("abc")), 0);
        assert_eq!(allocations(hooked("abc", &mut 0)), 0);
    }

    #[test]
    fn the_future_of_the_body_is_stored_once() {
        async fn body<const N: usize>() -> Result<(), ApiError> {
            let buffer = [0_u8; N];
            tokio::task::yield_now().await;
            std::hint::black_box(&buffer);
            Ok(())
        }
        #[resilient(policy = "http")]
        async fn plain<const N: usize>() -> Result<(), ApiError> {
            body::<N>().await
        }
        #[resilient(admit = open, limit = SLOTS, fallback = async |_| body::<N>().await)]
        async fn hooked<const N: usize>() -> Result<(), ApiError> {
            body::<N>().await
        }
        let added = size_of_val(&plain::<1_000>()) - size_of_val(&body::<1_000>());
        assert!(added <= 600, "the attribute adds {added} bytes");
        let growth = size_of_val(&plain::<9_000>()) - size_of_val(&plain::<1_000>());
        assert_eq!(growth, 8_000);
        let growth = size_of_val(&hooked::<9_000>()) - size_of_val(&hooked::<1_000>());
        assert_eq!(growth, 8_000);
    }
}
