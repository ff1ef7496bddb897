//! Every key of the attribute. A setting has the name of its builder method.

/// One key, and what it takes.
pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) value: Value,
}

#[derive(Clone, Copy)]
pub(super) enum Value {
    Count,
    Float,
    Duration,
    Flag,
    Jitter,
    Text,
    Function,
    /// Keys of its own, for the settings type of this name.
    Group(&'static str, &'static [Key]),
}

const fn key(name: &'static str, value: Value) -> Key {
    Key { name, value }
}

/// The presets, each with its constructor on `Policy`.
pub(super) const PRESETS: [(&str, &str); 3] = [
    ("default", "builder"),
    ("http", "http"),
    ("database", "database"),
];

/// The values of `jitter`, each with its variant of `Jitter`.
pub(super) const JITTERS: [(&str, &str); 3] =
    [("full", "Full"), ("equal", "Equal"), ("none", "None")];

/// Keys that are about the function and not settings of its policy.
pub(super) const FUNCTION: &[&str] = &[
    "policy",
    "admit",
    "before_attempt",
    "classify",
    "on_retry",
    "limit",
    "key",
    "fallback",
    "crate",
];

/// Settings that also override a shared policy.
pub(super) const PER_CALL: &[Key] = &[
    key("attempts", Value::Count),
    key("deadline", Value::Duration),
    key("attempt_timeout", Value::Duration),
    key("backoff", Value::Group("Backoff", BACKOFF)),
    key("repeatable", Value::Flag),
    key("retry_nested", Value::Flag),
];

/// Settings that belong to whoever owns the policy's state.
pub(super) const PRESET_ONLY: &[Key] = &[
    key("name", Value::Text),
    key("budget", Value::Group("Budget", BUDGET)),
    key("breaker", Value::Group("Breaker", BREAKER)),
    key("hedge", Value::Group("Hedge", HEDGE)),
    key("ceiling", Value::Group("Ceiling", CEILING)),
    key("ambient_deadline", Value::Flag),
    key("ambient_criticality", Value::Flag),
    key("max_keys", Value::Count),
    key("on_event", Value::Function),
];

const BACKOFF: &[Key] = &[
    key("transient_base", Value::Duration),
    key("throttled_base", Value::Duration),
    key("factor", Value::Float),
    key("max_delay", Value::Duration),
    key("jitter", Value::Jitter),
    key("custom", Value::Function),
];

const BUDGET: &[Key] = &[
    key("fraction", Value::Float),
    key("min_per_second", Value::Float),
    key("burst", Value::Count),
];

const BREAKER: &[Key] = &[
    key("consecutive_failures", Value::Count),
    key("failure_ratio", Value::Float),
    key("min_calls", Value::Count),
    key("window", Value::Duration),
    key("failures_above", Value::Float),
    key("slow_call", Value::Duration),
    key("slow_above", Value::Float),
    key("slow_ratio", Value::Float),
    key("break_for", Value::Duration),
    key("max_break", Value::Duration),
    key("jitter", Value::Jitter),
    key("probes", Value::Count),
    key("probe_successes", Value::Count),
    key("recovery", Value::Flag),
];

const HEDGE: &[Key] = &[
    key("quantile", Value::Float),
    key("max_concurrent", Value::Count),
    key("min_delay", Value::Duration),
    key("window", Value::Duration),
];

const CEILING: &[Key] = &[
    key("multiple", Value::Float),
    key("quantile", Value::Float),
    key("floor", Value::Duration),
    key("window", Value::Duration),
];

pub(super) fn find(keys: &'static [Key], name: &str) -> Option<&'static Key> {
    keys.iter().find(|key| key.name == name)
}

/// The settings that stand directly in the attribute.
pub(super) fn settings() -> impl Iterator<Item = &'static Key> {
    PER_CALL.iter().chain(PRESET_ONLY)
}
