//! The tables of `docs/errors.md` are the enums, and a reader can look up each way to stop.

use crate::page::Page;
use crate::{assert_same_rows, read};

fn variants(file: &str, name: &str) -> Vec<String> {
    let file = syn::parse_file(&read(format!("nresilience/src/{file}"))).unwrap();
    let found = file.items.into_iter().find_map(|item| match item {
        syn::Item::Enum(it) if it.ident == name => Some(it.variants),
        _ => None,
    });
    let variants = found.unwrap_or_else(|| panic!("`{name}` has moved"));
    variants.iter().map(|it| it.ident.to_string()).collect()
}

#[test]
fn each_variant_has_a_row() {
    let page = Page::read("docs/errors.md");
    for (heading, file, name) in [
        ("Error kinds", "error.rs", "ErrorKind"),
        ("Stop reasons", "failure.rs", "StopReason"),
        ("Safeguards", "failure.rs", "Safeguard"),
    ] {
        assert_same_rows(
            (page.table(heading).iter()).map(|row| (row[name].clone(), name)),
            (variants(file, name).into_iter()).map(|variant| (variant, name)),
        );
    }
}

/// As the log spells it.
fn snake_case(variant: &str) -> String {
    let words = variant.chars().map(|letter| match letter.is_uppercase() {
        true => format!("_{}", letter.to_lowercase()),
        false => letter.to_string(),
    });
    words.collect::<String>().split_off(1)
}

#[test]
fn each_way_to_stop_has_its_causes() {
    let page = read("docs/why-not-retried.md");
    let stops = ["StopReason", "Safeguard"].map(|name| variants("failure.rs", name));
    for stop in stops.concat() {
        let name = format!("`{}`", snake_case(&stop));
        assert!(page.contains(&name), "the page does not explain {name}");
    }
}
