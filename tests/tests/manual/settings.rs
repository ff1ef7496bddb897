//! `docs/settings.md` has every key, and the real value of each.

use std::collections::{BTreeMap, BTreeSet};

use nresilience::{Policy, PolicyBuilder};
use quote::ToTokens;

use crate::page::Page;
use crate::presets::{self, canonical};
use crate::{assert_same_rows, read};

#[allow(dead_code, reason = "it is the macro crate's")]
#[path = "../../../nresilience-macros/src/resilient"]
mod attribute {
    mod keys;
    mod table;

    pub(crate) fn presets() -> impl Iterator<Item = &'static str> {
        keys::PRESETS.into_iter().map(|(name, _)| name)
    }

    pub(crate) fn keys() -> impl Iterator<Item = &'static str> {
        (keys::settings().map(|key| key.name)).chain(keys::FUNCTION.iter().copied())
    }
}

fn preset(name: &str) -> PolicyBuilder {
    match name {
        "default" => Policy::builder(),
        "http" => Policy::http(),
        "database" => Policy::database(),
        "batch" => Policy::batch(),
        "forever" => Policy::forever(),
        _ => panic!("add the preset {name:?} here"),
    }
}

#[test]
fn each_key_has_a_row_with_its_default() {
    let page = Page::read("docs/settings.md");
    let manual = page.table("Keys and defaults").iter().map(|row| {
        let said = (canonical(&row["Default"]), row["Per call"] == "yes");
        (row["Key"].clone(), said)
    });
    let defaults = presets::values(preset("default"));
    let code = presets::keys().into_iter().map(|key| {
        let real = (defaults[&key.path].clone(), key.is_per_call);
        (key.path, real)
    });
    assert_same_rows(manual, code);
}

#[test]
fn each_preset_shows_all_that_it_changes() {
    let page = Page::read("docs/settings.md");
    let manual = page.table("Presets").iter().flat_map(|row| {
        let cells = row.iter();
        let cells = cells.filter(|(column, cell)| *column != "Key" && !cell.is_empty());
        cells.map(|(preset, cell)| (format!("{preset} {}", row["Key"]), canonical(cell)))
    });
    let defaults = presets::values(preset("default"));
    let code = attribute::presets().flat_map(|name| {
        let values = presets::values(preset(name)).into_iter();
        let changed = values.filter(|(key, value)| defaults.get(key) != Some(value));
        changed.map(move |(key, value)| (format!("{name:?} {key}"), value))
    });
    assert_same_rows(manual, code);
}

/// The public methods of `ty` that are written out in `file`, and not hidden from its documentation.
fn methods(file: &str, ty: &str) -> Vec<String> {
    let file = syn::parse_file(&read(format!("nresilience/src/{file}"))).unwrap();
    let text = |tokens: &dyn ToTokens| tokens.to_token_stream().to_string();
    let items = file.items.into_iter().flat_map(|item| match item {
        syn::Item::Impl(it) if text(&it.self_ty).split(' ').next() == Some(ty) => it.items,
        _ => Vec::new(),
    });
    let names = items.filter_map(|item| match item {
        syn::ImplItem::Fn(it) if text(&it.vis) == "pub" => Some(it.sig.ident.to_string()),
        _ => None,
    });
    names.filter(|name| !name.starts_with("__")).collect()
}

#[test]
fn each_key_that_only_code_can_set_says_where_it_is_written() {
    let mut code = BTreeMap::<String, BTreeSet<&str>>::new();
    let of_the_builder = methods("policy/builder.rs", "PolicyBuilder");
    for key in attribute::keys() {
        code.entry(key.into()).or_default().insert("attribute");
    }
    for key in of_the_builder
        .into_iter()
        .filter(|it| !it.ends_with("build"))
    {
        code.entry(key).or_default().insert("builder");
    }
    for method in methods("drive/run.rs", "Run") {
        code.entry(method).and_modify(|it| _ = it.insert("Run"));
    }
    for key in presets::keys() {
        code.remove(&key.path);
    }

    let page = Page::read("docs/settings.md");
    let rows = page.table("Keys that only code can set").iter();
    let manual = rows.map(|row| (row["Key"].clone(), row["Written in"].split(", ").collect()));
    assert_same_rows(manual, code);
}
