//! The attribute and the file have the same settings.

use std::collections::BTreeSet;

use nresilience::Policy;
use nresilience::config::apply_toml;

use crate::{listed, messages, turn};

#[expect(dead_code, reason = "only the settings are compared")]
#[path = "../../../nresilience-macros/src/resilient/keys.rs"]
mod keys;
#[path = "../../../nresilience-macros/src/resilient/table.rs"]
mod table;

/// The settings that take a function, or that are the name.
const ONLY_IN_CODE: [&str; 3] = ["name", "on_event", "backoff.custom"];

fn of_the_attribute() -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for key in keys::settings() {
        keys.insert(key.name.into());
        if let keys::Value::Group(_, inner) = key.value {
            keys.extend(
                inner
                    .iter()
                    .map(|inner| format!("{}.{}", key.name, inner.name)),
            );
        }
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

#[tokio::test]
async fn the_file_and_the_attribute_agree() {
    let (_turn, _policy) = (turn().await, listed("compared", Policy::http()));
    let mut keys: BTreeSet<_> = ONLY_IN_CODE.map(String::from).into();
    for key in offered("") {
        keys.extend(offered(&format!("{key}.")));
        keys.insert(key);
    }
    assert_eq!(keys, of_the_attribute());

    let about_the_function = keys::FUNCTION.iter().filter(|&&key| key != "crate");
    for key in ONLY_IN_CODE.iter().chain(about_the_function) {
        let problems = messages(apply_toml(&format!("policy.compared.{key} = 'x'")));
        assert!(problems[0].ends_with("only the code can set this"), "{key}");
    }
}

#[test]
fn the_sample_file_has_every_key() {
    for path in of_the_attribute() {
        let key = path.rsplit('.').next().unwrap();
        let in_sample = [" = ", "]"]
            .iter()
            .any(|after| crate::files::SAMPLE.contains(&format!("{key}{after}")));
        assert_eq!(in_sample, !ONLY_IN_CODE.contains(&&*path), "{path}");
    }
}
