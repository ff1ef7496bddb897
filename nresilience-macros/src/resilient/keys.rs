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
    OnRejection,
    Repeatable,
    Text,
    Function,
    /// One function or a list, each of which is given to the method.
    Functions,
    /// Keys of its own, for the settings type of this name.
    Group(&'static str, &'static [Key]),
}

pub(super) const fn key(name: &'static str, value: Value) -> Key {
    Key { name, value }
}

/// The presets, each with its constructor on `Policy`.
pub(super) const PRESETS: [(&str, &str); 5] = [
    ("default", "builder"),
    ("http", "http"),
    ("database", "database"),
    ("batch", "batch"),
    ("forever", "forever"),
];

/// An enum of the runtime, whose variants the attribute takes as quoted words.
pub(super) struct Choice {
    pub(super) ty: &'static str,
    /// What one of its values is called in a message.
    pub(super) noun: &'static str,
    /// Each word, with its variant.
    pub(super) values: &'static [(&'static str, &'static str)],
}

pub(super) const JITTER: Choice = Choice {
    ty: "Jitter",
    noun: "kind of jitter",
    values: &[("full", "Full"), ("equal", "Equal"), ("none", "None")],
};

pub(super) const ON_REJECTION: Choice = Choice {
    ty: "OnRejection",
    noun: "value of `on_rejection`",
    values: &[("fail", "Fail"), ("wait", "Wait")],
};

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
    "stream",
    "resume",
    "crate",
];

/// Settings that also override a shared policy.
pub(super) const PER_CALL: &[Key] = table::OVERRIDES;

/// The methods of the builder that are not in the runtime's table, since only code can call them.
const IN_CODE: &[Key] = &[key("name", Value::Text), key("on_event", Value::Functions)];

pub(super) fn find(keys: &'static [Key], name: &str) -> Option<&'static Key> {
    keys.iter().find(|key| key.name == name)
}

/// The settings that stand directly in the attribute.
pub(super) fn settings() -> impl Iterator<Item = &'static Key> {
    PER_CALL.iter().chain(table::LAYER).chain(IN_CODE)
}
