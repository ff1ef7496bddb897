//! Well-formed configurations of extreme values, which random text seldom reaches.
//! Each pair of bytes picks a key and its value.
#![no_main]

use std::collections::BTreeMap;

const COUNTS: &[&str] = &["0", "1", "2", "5", "20", "65536", "4294967295"];
const FLAGS: &[&str] = &["true", "false"];
const JITTERS: &[&str] = &["'none'", "'equal'", "'full'"];
const FLOATS: &[&str] = &[
    "0.0",
    "-0.0",
    "5e-324",
    "1e-9",
    "0.5",
    "0.9999999999999999",
    "1.0",
    "1.0000000000000002",
    "3.0",
    "1e19",
    "1.7e308",
    "inf",
    "nan",
];
const TIMES: &[&str] = &[
    "'0s'",
    "'1ns'",
    "'7ns'",
    "'1ms'",
    "'100ms'",
    "'1s'",
    "'150s'",
    "'1d'",
    "'9223372035s'",
    "'9223372036854775807ns'",
    "'18446744073709551615s'",
    "'none'",
];

const KEYS: &[(&str, &[&str])] = &[
    (
        "attempts max_keys budget.burst hedge.max_concurrent",
        COUNTS,
    ),
    ("breaker.consecutive_failures breaker.min_calls", COUNTS),
    ("breaker.probes breaker.probe_successes", COUNTS),
    ("repeatable retry_nested ambient_deadline", FLAGS),
    ("ambient_criticality breaker.recovery", FLAGS),
    ("backoff budget breaker hedge ceiling", FLAGS),
    ("backoff.jitter breaker.jitter", JITTERS),
    ("on_rejection", &["'fail'", "'wait'"]),
    ("reset_after max_pushback max_runtime_lag", TIMES),
    (
        "backoff.factor budget.fraction budget.min_per_second",
        FLOATS,
    ),
    ("breaker.failure_ratio breaker.failures_above", FLOATS),
    ("breaker.slow_above breaker.slow_ratio backoff.latency_multiple", FLOATS),
    ("hedge.quantile ceiling.multiple ceiling.quantile", FLOATS),
    (
        "deadline attempt_timeout idle_timeout backoff.max_delay",
        TIMES,
    ),
    ("backoff.transient_base backoff.throttled_base", TIMES),
    ("breaker.slow_call breaker.window", TIMES),
    ("breaker.break_for breaker.max_break", TIMES),
    ("hedge.min_delay hedge.window", TIMES),
    ("ceiling.floor ceiling.window", TIMES),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let keys: Vec<_> = (KEYS.iter())
        .flat_map(|&(keys, values)| keys.split(' ').map(move |key| (key, values)))
        .collect();
    let mut lines = BTreeMap::new();
    for &[key, value] in bytes.as_chunks().0.iter().take(8) {
        let (key, values) = keys[usize::from(key) % keys.len()];
        let value = values[usize::from(value) % values.len()];
        lines.insert(key, format!("{key} = {value}\n"));
    }
    let lines: String = lines.into_values().collect();
    nresilience_fuzz::config::check(&format!("[policy.a]\n{lines}"));
});
