//! Async calls with no tokio runtime. Time is real here, so only order and lower bounds are checked.

#![cfg(feature = "runtimes")]

use std::future::pending;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, thread};

use futures_util::future::{join, join_all, poll_immediate};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use nresilience::{
    Attempt, Backoff, BreakerState, Criticality, Deadline, Hedge, Jitter, Limiter, OnRejection,
    Policy, StopReason, inherit, resilient,
};
use nresilience_tests::{exact, ms, opens_after, secs, timed};

/// Makes a test of each function for each executor.
macro_rules! on_each_executor {
    ($($test:ident),* $(,)?) => {
        mod on_smol {
            // In a task, which also shows that the future is `Send`.
            $(#[test] fn $test() { smol::block_on(smol::spawn(super::$test())) })*
        }
        mod on_futures_executor {
            $(#[test] fn $test() { futures_executor::block_on(super::$test()) })*
        }
    };
}

on_each_executor!(
    a_retry_waits_out_its_backoff,
    an_attempt_that_hangs_is_cut_and_retried,
    the_deadline_ends_a_call,
    a_hedge_overtakes_an_attempt_that_hangs,
    a_rate_limiter_paces_its_queue,
    a_concurrency_limiter_serves_its_queue_in_order,
    a_call_waits_for_the_breaker,
    calls_that_one_task_starts_together_can_close_the_breaker,
    an_inherited_deadline_cuts_a_call_in_another_task,
    a_silent_stream_is_resumed,
    a_dropped_call_gives_back_its_permit,
);

fn reset<T>() -> io::Result<T> {
    Err(ErrorKind::ConnectionReset.into())
}

fn number() -> u32 {
    Attempt::current().unwrap().number()
}

async fn sleep(duration: Duration) {
    smol::Timer::after(duration).await;
}

async fn a_retry_waits_out_its_backoff() {
    #[resilient(backoff(transient_base = "20ms", jitter = "none"))]
    async fn flaky(starts: &mut Vec<Instant>) -> io::Result<()> {
        starts.push(Instant::now());
        if starts.len() < 3 { reset() } else { Ok(()) }
    }

    let mut starts = Vec::new();
    flaky(&mut starts).await.unwrap();
    assert!(starts[1] - starts[0] >= ms(20) && starts[2] - starts[1] >= ms(40));
}

async fn an_attempt_that_hangs_is_cut_and_retried() {
    let policy = exact().attempt_timeout(ms(30)).no_backoff().build();
    let body = async || match number() {
        1 => pending().await,
        number => io::Result::Ok(number),
    };
    let (result, took) = timed(policy.run(body)).await;
    assert_eq!(result.unwrap(), 2);
    assert!(took >= ms(30), "{took:?}");
}

async fn the_deadline_ends_a_call() {
    let policy = exact().deadline(ms(40)).build();
    let (result, took) = timed(policy.run(pending::<io::Result<()>>)).await;
    assert_eq!(result.unwrap_err().reason(), StopReason::DeadlineExceeded);
    assert!(took >= ms(40), "{took:?}");
}

async fn a_hedge_overtakes_an_attempt_that_hangs() {
    let policy = exact().hedge(Hedge::new().min_delay(ms(20))).build();
    for _ in 0..40 {
        policy.run(async || io::Result::Ok(())).await.unwrap();
    }
    let first = Mutex::new(std::sync::Weak::new());
    let body = async || {
        let running = std::sync::Arc::new(());
        if number() == 1 {
            *first.lock().unwrap() = std::sync::Arc::downgrade(&running);
            pending::<()>().await;
        }
        io::Result::Ok(first.lock().unwrap().strong_count())
    };
    let (result, took) = timed(policy.run(body)).await;
    assert_eq!(result.unwrap(), 1, "the first was still running");
    assert_eq!(first.lock().unwrap().strong_count(), 0);
    assert!(took >= ms(20), "{took:?}");
}

async fn a_rate_limiter_paces_its_queue() {
    let (policy, rate) = (exact().build(), Limiter::per_second(50).burst(1).queue(5));
    let call = || async { policy.run(async || io::Result::Ok(())).limit(&rate).await };
    let (results, took) = timed(join_all([call(), call(), call(), call()])).await;
    assert!(results.iter().all(Result::is_ok));
    assert!(took >= ms(60), "{took:?}");
}

async fn a_concurrency_limiter_serves_its_queue_in_order() {
    let (slots, log) = (Limiter::concurrency(1).queue(5), Mutex::new(Vec::new()));
    let (policy, log) = (exact().build(), &log);
    let call = async |id: i32| {
        let body = move || async move {
            log.lock().unwrap().push(id);
            sleep(ms(5)).await;
            log.lock().unwrap().push(-id);
            io::Result::Ok(())
        };
        policy.run(body).limit(&slots).await.unwrap();
    };
    join_all([call(1), call(2), call(3)]).await;
    assert_eq!(*log.lock().unwrap(), [1, -1, 2, -2, 3, -3]);
}

async fn a_call_waits_for_the_breaker() {
    let policy = (exact().no_backoff().on_rejection(OnRejection::Wait))
        .breaker(opens_after(1).break_for(ms(150)))
        .build();
    let body = async || if number() == 1 { reset() } else { Ok(number()) };
    let (result, took) = timed(policy.run(body)).await;
    assert_eq!(result.unwrap(), 2);
    assert!(took >= ms(150), "{took:?}");
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
}

async fn calls_that_one_task_starts_together_can_close_the_breaker() {
    // They have to start within a millisecond, which a busy machine can prevent.
    for _ in 0..50 {
        let breaker = opens_after(1).break_for(ms(10));
        let policy = exact().attempts(1).breaker(breaker).build();
        policy.run(async || reset::<()>()).await.unwrap_err();
        sleep(ms(10)).await;
        let body = async || {
            sleep(ms(2)).await;
            io::Result::Ok(())
        };
        // Each of these has a waker of its own.
        let call = || async { policy.run(body).await };
        let calls = stream::FuturesUnordered::from_iter([call(), call()]);
        if calls.try_collect::<()>().await.is_ok() {
            return assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
        }
    }
    panic!("the second call was never part of the probe");
}

async fn an_inherited_deadline_cuts_a_call_in_another_task() {
    static POLICY: Policy = exact()
        .ambient_deadline(true)
        .deadline(Duration::MAX)
        .build();
    let work = async {
        let failure = POLICY.run(pending::<io::Result<()>>).await.unwrap_err();
        (Criticality::current(), failure.reason())
    };
    let spawn = Criticality::Sheddable.scope(async { smol::spawn(inherit(work)).await });
    let (seen, took) = timed(async { Deadline::after(ms(30)).scope(spawn).await }).await;
    assert_eq!(seen, (Criticality::Sheddable, StopReason::DeadlineExceeded));
    assert!(took >= ms(30), "{took:?}");
}

async fn a_silent_stream_is_resumed() {
    #[resilient(idle_timeout = "30ms", resume(after = |n| Some(*n)))]
    async fn numbers(after: u32) -> io::Result<impl Stream<Item = io::Result<u32>>> {
        let silence = stream::pending().take(usize::from(after == 0));
        Ok(stream::iter([Ok(after + 1), Ok(after + 2)]).chain(silence))
    }

    let (items, took) = timed(async { numbers(0).await?.try_collect::<Vec<_>>().await }).await;
    assert_eq!(items.unwrap(), [1, 2, 3, 4]);
    assert!(took >= ms(130), "{took:?}");
}

async fn a_dropped_call_gives_back_its_permit() {
    let (policy, slots) = (exact().build(), Limiter::concurrency(1));
    let mut call = Box::pin(policy.run(pending::<io::Result<()>>).limit(&slots));
    assert!(poll_immediate(&mut call).await.is_none());
    assert_eq!(slots.status().in_use(), 1);
    drop(call);
    assert_eq!(slots.status().in_use(), 0);
}

const AN_HOUR: Backoff = (Backoff::new().jitter(Jitter::None))
    .transient_base(secs(3600))
    .max_delay(secs(3600));

#[test]
fn a_drain_ends_a_backoff_and_a_queue() {
    // A drain reaches the whole process, so the test runs itself in another.
    if env::var_os("DRAIN").is_none() {
        let mut child = Command::new(env::current_exe().unwrap());
        let child = child.arg(thread::current().name().unwrap());
        let output = child.env("DRAIN", "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let policy = exact().backoff(AN_HOUR).deadline(Duration::MAX).build();
    let (slots, starts) = (Limiter::concurrency(1).queue(1), AtomicU32::new(0));
    let _held = slots.acquire_blocking().unwrap();
    let body = async || reset::<()>().inspect_err(|_| _ = starts.fetch_add(1, SeqCst));
    let calls = join(policy.run(body), policy.run(body).limit(&slots));
    let drain = async {
        sleep(ms(10)).await;
        nresilience::drain(ms(30));
    };
    let (((backing_off, queued), ()), took) = smol::block_on(timed(join(calls, drain)));
    assert_eq!(backing_off.unwrap_err().reason(), StopReason::Draining);
    assert!(!queued.unwrap_err().may_have_run());
    assert_eq!(starts.into_inner(), 1);
    assert!(took >= ms(40), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn inside_tokio_the_clock_is_still_paused() {
    let policy = exact()
        .backoff(AN_HOUR)
        .attempts(2)
        .deadline(Duration::MAX)
        .build();
    let (result, took) = timed(policy.run(async || reset::<()>())).await;
    assert_eq!((result.unwrap_err().attempt_count(), took), (2, secs(3600)));
}

#[test]
fn a_call_can_move_from_another_executor_into_tokio() {
    let policy = exact().attempt_timeout(ms(20)).no_backoff().build();
    let mut call = pin!(policy.run(pending::<io::Result<()>>));
    let early = futures_executor::block_on(poll_immediate(&mut call));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let result = early.unwrap_or_else(|| runtime.block_on(call));
    assert_eq!(result.unwrap_err().attempt_count(), 3);
}

#[cfg(feature = "http")]
#[test]
fn the_tower_layer_ends_a_body_that_stalls() {
    use bytes::Bytes;
    use http_body_util::{BodyExt, Empty, StreamBody};
    use nresilience::{http::Resilience, tower::HttpLayer};
    use tower::{Layer, ServiceExt, service_fn};

    static POLICY: Policy = Policy::http().idle_timeout(ms(30)).build();
    let server = service_fn(async |_| {
        let frames = stream::pending::<io::Result<hyper::body::Frame<Bytes>>>();
        io::Result::Ok(http::Response::new(StreamBody::new(frames)))
    });
    let client = HttpLayer::new(Resilience::new().policy(&POLICY)).layer(server);
    let request = http::Request::new(Empty::<Bytes>::new());
    let read = async { client.oneshot(request).await.unwrap().collect().await };
    let error = smol::block_on(read).unwrap_err();
    assert!(
        format!("{error:?}").contains("stalled for 30ms"),
        "{error:?}"
    );
}
