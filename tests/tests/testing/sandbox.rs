use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Barrier};
use std::task::{Context, Waker};
use std::time::Duration;
use std::{io, thread};

use nresilience::testing::{Sandbox, Script};
use nresilience::{
    Breaker, BreakerState, Jitter, Limiter, Policy, StopReason, Verdict, drain, is_draining,
};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, sleep};

use crate::{ms, secs};

const TOUCHY: Breaker = Breaker::new().consecutive_failures(1).jitter(Jitter::None);

fn runtime() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

fn down() -> Script {
    Script::new().fail(Verdict::TRANSIENT)
}

#[test]
fn tests_that_run_at_once_do_not_see_each_other() {
    static POLICY: Policy = Policy::http().no_backoff().build();
    static LIMITER: Limiter = Limiter::per_window(100, secs(3600));
    let all_done = Barrier::new(4);
    let test = |calls: u32| {
        runtime().block_on(async {
            Sandbox::start();
            let script = down();
            for _ in 0..calls {
                let call = POLICY.run(|| script.play()).limit(&LIMITER);
                call.await.unwrap_err();
            }
            all_done.wait();
            (POLICY.status().budget_tokens(), LIMITER.in_use())
        })
    };
    let seen = thread::scope(|scope| {
        [1, 2, 3, 4]
            .map(|calls| scope.spawn(move || test(calls)))
            .map(|test| test.join().unwrap())
    });
    let expected = [(28.0, 3), (26.0, 6), (24.0, 9), (22.0, 12)];
    assert_eq!(seen, expected.map(|(tokens, used)| (Some(tokens), used)));
    assert_eq!(POLICY.status().budget_tokens(), Some(30.0));
    assert_eq!(LIMITER.in_use(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spawned_tasks_are_inside_and_plain_threads_outside() {
    static POLICY: Policy = Policy::http().build();
    Sandbox::start();
    POLICY.isolate().unwrap();
    let state = || POLICY.status().breaker().unwrap();
    let spawned = tokio::spawn(async move { state() }).await.unwrap();
    let blocking = tokio::task::spawn_blocking(state).await.unwrap();
    assert_eq!([spawned, blocking], [BreakerState::Isolated; 2]);
    assert_eq!(thread::spawn(state).join().unwrap(), BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn shared_and_keyed_state_start_afresh_too() {
    static OWNER: Policy = Policy::http().breaker(TOUCHY).build();
    static GUEST: Policy = Policy::builder().breaker_of(&OWNER).build();
    for _ in 0..100 {
        Sandbox::start();
        assert_eq!(OWNER.status().breaker(), Some(BreakerState::Closed));
        assert_eq!((OWNER.key_count(), GUEST.key_count()), (0, 0));
        let script = down();
        GUEST.run(|| script.play()).await.unwrap_err();
        GUEST.run(|| script.play()).key("a").await.unwrap_err();
        assert_eq!(script.calls(), 2);
        assert_eq!(OWNER.status().breaker(), Some(BreakerState::Open));
        let keyed = OWNER.status_of("a").unwrap();
        assert_eq!(keyed.breaker(), Some(BreakerState::Open));
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_at_the_address_of_a_dropped_one_is_new() {
    Sandbox::start();
    let mut policy = Policy::http().build();
    policy.isolate().unwrap();
    policy = Policy::http().build();
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
}

#[test]
fn a_dropped_policy_or_limiter_frees_its_stand_ins() {
    let runtime = runtime();
    let _inside = runtime.enter();
    Sandbox::start();
    let counted = allocation_counter::measure(|| {
        Policy::http().build().isolate().unwrap();
        assert_eq!(Limiter::concurrency(1).in_use(), 0);
    });
    assert!(counted.count_total >= 2);
    assert_eq!(counted.bytes_current, 0);
}

#[tokio::test(start_paused = true)]
async fn a_drain_stays_inside() {
    static POLICY: Policy = Policy::builder().build();
    Sandbox::start();
    let script = Script::<()>::new().fail(Verdict::throttled().after(secs(9)));
    let call = tokio::spawn(async move { POLICY.run(|| script.play()).await });
    let began = Instant::now();
    sleep(secs(1)).await;
    drain(secs(5));
    let failure = call.await.unwrap().unwrap_err();
    assert_eq!(failure.reason(), StopReason::Draining);
    assert_eq!(began.elapsed(), secs(1));
    assert!(is_draining());
    assert!(!thread::spawn(is_draining).join().unwrap());
    Sandbox::start();
    assert!(!is_draining());
}

#[test]
fn what_outlives_a_sandbox_goes_back_where_it_came_from() {
    static LIMITER: Limiter = Limiter::concurrency(2);
    static POLICY: Policy = Policy::builder().breaker(TOUCHY).attempts(1).build();
    runtime().block_on(async {
        #[expect(clippy::async_yields_async, reason = "the probe is kept in flight")]
        let start_probe = async || {
            let script = down();
            POLICY.run(|| script.play()).await.unwrap_err();
            sleep(secs(1)).await;
            let hang = std::future::pending::<io::Result<()>>;
            let mut probe = Box::pin(POLICY.run(hang).limit(&LIMITER));
            assert!(futures_util::FutureExt::now_or_never(&mut probe).is_none());
            probe
        };
        Sandbox::start();
        let earlier = start_probe().await;
        Sandbox::start();
        let _later = start_probe().await;
        drop(earlier);
        // A call of the same moment would be part of the probe.
        sleep(Duration::from_millis(1)).await;
        assert_eq!(LIMITER.in_use(), 1);
        let script = Script::<()>::new().succeed(());
        let failure = POLICY.run(|| script.play()).await.unwrap_err();
        assert_eq!(failure.reason(), StopReason::DependencyUnavailable);
    });
}

#[test]
fn a_sandbox_ends_with_its_runtime() {
    static POLICY: Policy = Policy::http().build();
    let runtime = runtime();
    let handle = runtime.handle().clone();
    runtime.block_on(async {
        Sandbox::start();
        POLICY.isolate().unwrap();
    });
    let _inside = handle.enter();
    assert_eq!(POLICY.status().breaker(), Some(BreakerState::Isolated));
    drop(runtime);
    assert_eq!(POLICY.status().breaker(), Some(BreakerState::Closed));
}

#[tokio::test(start_paused = true)]
async fn no_delays_announces_waits_and_serves_none() {
    let events = Sandbox::start().no_delays().record();
    let policy = Policy::builder().breaker(TOUCHY).build();
    let script = Script::<()>::new()
        .fail(Verdict::throttled().after(secs(7)))
        .fail(Verdict::TRANSIENT);
    let began = Instant::now();
    policy.run(|| script.play()).await.unwrap_err();
    assert_eq!(began.elapsed(), Duration::ZERO);
    assert_eq!(events.delays(), [secs(7)]);
    assert!(events.names().iter().any(|name| name == "Rejected"));
}

#[tokio::test(start_paused = true)]
async fn one_attempt_retries_nothing() {
    Sandbox::start().one_attempt();
    let (policy, script) = (Policy::builder().attempts(9).build(), down());
    let failure = policy.run(|| script.play()).await.unwrap_err();
    assert_eq!(failure.reason(), StopReason::AttemptsExhausted);
    assert_eq!(script.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_seed_fixes_the_jitter() {
    let delays = async |seed| {
        let events = Sandbox::start().seed(seed).record();
        let (policy, script) = (Policy::builder().attempts(5).build(), down());
        policy.run(|| script.play()).await.unwrap_err();
        events.delays()
    };
    let first = delays(1).await;
    assert_eq!(first.len(), 4);
    assert_eq!(delays(1).await, first);
    assert_ne!(delays(2).await, first);
}

#[tokio::test(start_paused = true)]
async fn the_recorder_hears_every_policy_beside_its_listener() {
    let events = Sandbox::start().record();
    let heard = Arc::new(AtomicU32::new(0));
    let counter = heard.clone();
    let stock = Policy::builder().name("stock").no_backoff().build();
    let stock = stock.with_listener(move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
    let price = Policy::builder().name("price").build();
    let script = Script::new().fail(Verdict::TRANSIENT).taking(ms(5));
    let script = script.succeed(());
    stock.run(|| script.play()).await.unwrap();
    price.run(|| script.play()).await.unwrap();

    let of_stock = events.of("stock");
    let expected = ["Attempt", "Retrying", "Attempt", "Finished"];
    assert_eq!(of_stock.names(), expected);
    assert_eq!(heard.load(Ordering::Relaxed), 4);
    let first = &events.events()[0];
    assert_eq!((first.at(), first.policy()), (ms(5), "stock"));
    assert_eq!(first.error_text(), Some("a scripted failure (transient)"));
    of_stock.clear();
    assert_eq!(events.names(), ["Attempt", "Finished"]);
    assert_eq!(events.verdicts(), [Verdict::OK]);
}

#[test]
fn a_call_outside_any_sandbox_allocates_nothing() {
    static POLICY: Policy = Policy::http().build();
    static LIMITER: Limiter = Limiter::concurrency(1);
    let (sandboxed, plain) = (runtime(), runtime());
    let _events = sandboxed.block_on(async { Sandbox::start().record() });
    let _inside = plain.enter();
    let counted = allocation_counter::measure(|| {
        let call = POLICY.run(|| async { io::Result::Ok(()) }).limit(&LIMITER);
        let polled = pin!(call).poll(&mut Context::from_waker(Waker::noop()));
        assert!(polled.is_ready());
    });
    assert_eq!(counted.count_total, 0);
}

#[test]
#[should_panic(expected = "start it inside a `#[tokio::test]`")]
fn a_sandbox_needs_a_runtime() {
    Sandbox::start();
}

#[test]
fn an_owned_permit_goes_back_to_the_sandbox_that_granted_it() {
    let (limiter, inside) = (Arc::new(Limiter::concurrency(1)), runtime());
    let _real = runtime().block_on(limiter.clone().acquire_owned()).unwrap();
    let permit = inside.block_on(async {
        Sandbox::start();
        limiter.clone().acquire_owned().await.unwrap()
    });
    drop(permit);
    assert_eq!(limiter.in_use(), 1);
    assert_eq!(inside.block_on(async { limiter.in_use() }), 0);
}
