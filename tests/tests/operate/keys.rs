//! The builder, the attribute and the file have the same settings.

use std::collections::BTreeSet;

use nresilience::config::apply_toml;
use nresilience::{Backoff, Breaker, Budget, Ceiling, Hedge, Policy};

use crate::{listed, messages, turn};

#[expect(dead_code, reason = "only the settings are compared")]
#[path = "../../../nresilience-macros/src/resilient/keys.rs"]
mod attribute;

/// The settings that take a function, or that are the name.
const ONLY_IN_CODE: [&str; 3] = ["name", "on_event", "backoff.custom"];

fn of_the_attribute() -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for key in attribute::settings() {
        keys.insert(key.name.into());
        if let attribute::Value::Group(_, inner) = key.value {
            keys.extend(
                inner
                    .iter()
                    .map(|inner| format!("{}.{}", key.name, inner.name)),
            );
        }
    }
    keys
}

fn of_the_builder() -> BTreeSet<String> {
    let source = concat!(
        include_str!("../../../nresilience/src/policy/builder.rs"),
        include_str!("../../../nresilience/src/policy/overrides.rs"),
    );
    // The attribute writes `no_x()` as `x = false`, and shares through `policy =`.
    let is_setting =
        |name: &&str| !(name.starts_with("no_") || name.starts_with("__") || name.ends_with("_of"));
    let setters = source.split("pub const fn ").skip(1).filter_map(|rest| {
        let (name, arguments) = rest.split_once('(')?;
        arguments
            .trim_start()
            .starts_with("mut self")
            .then_some(name)
    });
    let mut keys: BTreeSet<_> = setters.filter(is_setting).map(String::from).collect();
    // Only the policy of an HTTP client has hosts.
    assert!(keys.remove("host_labels"));

    // A control has a setter for each field.
    for control in [
        format!("{:?}", Backoff::new()),
        format!("{:?}", Budget::new()),
        format!("{:?}", Breaker::new()),
        format!("{:?}", Hedge::new()),
        format!("{:?}", Ceiling::new()),
    ] {
        let group = control.split(' ').next().unwrap().to_lowercase();
        let fields = control.split(' ').filter_map(|word| word.strip_suffix(':'));
        keys.extend(fields.map(|field| format!("{group}.{field}")));
    }
    keys
}

/// The keys that the file offers under `prefix`, in place of an unknown one.
fn offered(prefix: &str) -> Vec<String> {
    let problems = messages(apply_toml(&format!("policy.compared.{prefix}qqqq = 1")));
    let list = problems[0].split_once("use one of ").map(|(_, list)| list);
    let keys = list.into_iter().flat_map(|list| list.split(", "));
    keys.map(|key| format!("{prefix}{}", key.trim_matches('`')))
        .collect()
}

#[test]
fn the_builder_and_the_attribute_agree() {
    assert_eq!(of_the_builder(), of_the_attribute());
}

#[tokio::test]
async fn the_file_and_the_attribute_agree() {
    let (_turn, _policy) = (turn().await, listed("compared", Policy::http()));
    let mut keys: BTreeSet<_> = ONLY_IN_CODE.map(String::from).into();
    for key in offered("") {
        keys.extend(offered(&format!("{key}.")));
        keys.insert(key);
    }
    assert_eq!(keys, of_the_attribute());

    let about_the_function = attribute::FUNCTION.iter().filter(|&&key| key != "crate");
    for key in ONLY_IN_CODE.iter().chain(about_the_function) {
        let problems = messages(apply_toml(&format!("policy.compared.{key} = 'x'")));
        assert!(problems[0].ends_with("only the code can set this"), "{key}");
    }
}

#[test]
fn the_sample_file_and_the_manual_have_every_key() {
    let manual = include_str!("../../../docs/config.md");
    for path in of_the_attribute() {
        let key = path.rsplit('.').next().unwrap();
        assert!(manual.contains(&format!("`{key}`")), "{path}");
        let in_sample = [" = ", "]"]
            .iter()
            .any(|after| crate::files::SAMPLE.contains(&format!("{key}{after}")));
        assert_eq!(in_sample, !ONLY_IN_CODE.contains(&&*path), "{path}");
    }
}
