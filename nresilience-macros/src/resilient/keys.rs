//! Every key of the attribute. A setting has the name of its builder method.

use super::table;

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
    Repeatable,
    Text,
    Function,
    /// Keys of its own, for the settings type of this name.
    Group(&'static str, &'static [Key]),
}

pub(super) const fn key(name: &'static str, value: Value) -> Key {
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
pub(super) const PER_CALL: &[Key] = table::OVERRIDES;

/// The methods of the builder that are not in the runtime's table, since only code can call them.
const IN_CODE: &[Key] = &[key("name", Value::Text), key("on_event", Value::Function)];

pub(super) fn find(keys: &'static [Key], name: &str) -> Option<&'static Key> {
    keys.iter().find(|key| key.name == name)
}

/// The settings that stand directly in the attribute.
pub(super) fn settings() -> impl Iterator<Item = &'static Key> {
    PER_CALL.iter().chain(table::LAYER).chain(IN_CODE)
}
