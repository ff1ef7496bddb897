//! What telemetry and configuration allocate. This process never has a subscriber.
#![cfg(feature = "operate")]

use std::io;
use std::pin::pin;
use std::task::{Context, Waker};

use allocation_counter::measure;
use metrics_exporter_prometheus::PrometheusBuilder;
use nresilience::{Policy, config, health};

fn succeed(policy: &Policy) {
    let call = pin!(policy.run(|| async { io::Result::Ok(()) }));
    assert!(
        call.poll(&mut Context::from_waker(Waker::noop()))
            .is_ready()
    );
}

#[test]
fn with_nobody_listening_even_the_first_call_allocates_nothing() {
    let policy = Policy::http().build();
    assert_eq!(measure(|| succeed(&policy)).count_total, 0);
}

#[tokio::test(start_paused = true)]
async fn with_a_recorder_only_the_recorder_allocates_for_a_successful_call() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let policy = Policy::http().build();
    let as_many_by_hand = || {
        metrics::counter!("calls").increment(1);
        metrics::counter!("attempts").increment(1);
        metrics::histogram!("call_duration").record(0.0);
        metrics::histogram!("attempt_duration").record(0.0);
    };
    let allocations = |action: &dyn Fn()| {
        action();
        measure(|| (0..50).for_each(|_| action())).count_total
    };
    assert_eq!(
        allocations(&|| succeed(&policy)),
        allocations(&as_many_by_hand)
    );
    let page = recorder.handle().render();
    assert!(page.contains(r#"outcome="succeeded"} 51"#));
}

#[test]
fn reloads_do_not_grow_memory_and_cost_a_call_no_allocation() {
    static POLICY: Policy = Policy::http().name("reloaded").build();
    health::register(&POLICY);
    let cycle = || {
        for keys in [
            "attempts = 2",
            "deadline = '1s'",
            "deadline = '1000 ms'",
            "",
        ] {
            config::apply_toml(&format!("[policy.reloaded]\n{keys}")).unwrap();
            assert_eq!(measure(|| succeed(&POLICY)).count_total, 0);
        }
    };
    cycle();
    assert_eq!(measure(|| (0..200).for_each(|_| cycle())).bytes_current, 0);

    config::apply_toml("policy.reloaded.attempts = 1000").unwrap();
    let distinct = measure(|| {
        for attempts in 1_001..3_000 {
            config::apply_toml(&format!("policy.reloaded.attempts = {attempts}")).unwrap();
        }
    });
    assert_eq!(distinct.bytes_current, 0);
}
