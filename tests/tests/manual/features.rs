//! `docs/features.md` is the runtime's manifest.

use std::collections::{BTreeMap, BTreeSet};

use crate::page::Page;
use crate::{assert_same_rows, read};

#[derive(Debug, PartialEq)]
struct Feature {
    is_default: bool,
    turns_on: BTreeSet<String>,
}

#[test]
fn each_feature_has_a_row_with_what_it_turns_on() {
    let manifest: toml::Table = read("nresilience/Cargo.toml").parse().unwrap();
    let mut features: BTreeMap<String, BTreeSet<String>> =
        manifest["features"].clone().try_into().unwrap();
    let default = features.remove("default").unwrap();
    let code = features.iter().map(|(name, list)| {
        let own = list.iter().filter(|it| features.contains_key(*it));
        let feature = Feature {
            is_default: default.contains(name),
            turns_on: own.cloned().collect(),
        };
        (name.clone(), feature)
    });

    let page = Page::read("docs/features.md");
    let manual = page.table("Cargo features").iter().map(|row| {
        let others = row["Also turns on"].split_terminator(", ");
        let feature = Feature {
            is_default: row["Default"] == "yes",
            turns_on: others.map(String::from).collect(),
        };
        (row["Feature"].clone(), feature)
    });
    assert_same_rows(manual, code);
}
