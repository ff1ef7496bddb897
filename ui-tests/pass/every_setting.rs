//! Every setting at once.

use std::io;

use nresilience::resilient;

#[resilient(
    policy = "database",
    name = "orders",
    attempts = 5,
    deadline = "1m30s",
    attempt_timeout = "1.5s",
    repeatable,
    retry_nested = false,
    ambient_deadline,
    ambient_criticality = true,
    max_keys = 16,
    max_runtime_lag = "50ms",
    on_event = [|_| {}, |_| {}],
    spans,
    backoff(transient_base = "10ms", throttled_base = "1s", factor = 1.5, latency_multiple = 2, max_delay = "5s", jitter = "equal"),
    budget(fraction = 1, min_per_second = 2, burst = 10),
    breaker(consecutive_failures = 9, failure_ratio = 0.5, min_calls = 10, window = "10s"),
    hedge(quantile = 0.9, max_concurrent = 3, min_delay = "5ms", window = "20s"),
    ceiling(multiple = 4, quantile = 0.99, floor = "100ms", window = "2m"),
)]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
