//! Each top-level module of the runtime uses only those below it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom. Only the modules of one row may use each other.
const LAYERS: &[&str] = &[
    "classify criticality duration elapsed error event failure invalid log repeatable sync timestamp verdict",
    "settings",
    "control",
    "time",
    "sandbox",
    "drain",
    "policy",
    "limit",
    "registry",
    "telemetry",
    "machine",
    "attempt",
    "drive",
    "support",
    "http",
    "reqwest",
    "ureq",
    "tower",
    "server",
    "tonic",
    "sqlx",
    "redis",
    "health",
    "config",
    "testing",
];

fn layer(module: &str) -> Option<usize> {
    let has = |row: &&str| row.split(' ').any(|name| name == module);
    LAYERS.iter().position(has)
}

/// The words and marks of `source` outside its comments. `$crate` is one word: a macro's
/// paths belong to the code that calls it.
fn tokens(source: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || "_$".contains(c);
    let mut tokens = Vec::new();
    for line in source.lines() {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
            let length = match is_word(first) {
                true => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
                false if rest.starts_with("::") => 2,
                false => first.len_utf8(),
            };
            tokens.push(&rest[..length]);
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

/// The first name of each path in `a::b` or `{a::b, c}`.
fn first_names<'a>(tree: &[&'a str]) -> Vec<&'a str> {
    let (mut names, mut depth) = (Vec::new(), 0);
    for pair in tree.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match pair {
            _ if depth == 0 => break,
            ["{" | ",", name] if depth == 1 && *name != "}" => names.push(*name),
            _ => {}
        }
    }
    if tree[0] == "{" { names } else { vec![tree[0]] }
}

/// The names that `source` takes from the crate's root, which is `depth` modules up.
fn root_names(source: &str, depth: usize) -> Vec<&str> {
    // Inside a `mod tests`, `super` is the file itself.
    let (code, tests) = source.split_once("mod tests {").unwrap_or((source, ""));
    let mut names = Vec::new();
    for (text, depth) in [(code, depth), (tests, depth + 1)] {
        let tokens = tokens(text);
        for root in [vec!["crate", "::"], ["super", "::"].repeat(depth)] {
            let starts = (0..tokens.len()).filter(|&at| tokens[at..].starts_with(&root));
            names.extend(starts.flat_map(|at| first_names(&tokens[at + root.len()..])));
        }
    }
    names
}

/// The module behind each name that `lib.rs` exports.
fn exports(lib: &str) -> BTreeMap<&str, &str> {
    let mut exports = BTreeMap::from([("__private", "support"), ("register_error", "classify")]);
    for statement in tokens(lib).split(|&token| token == ";") {
        if let Some(at) = statement.iter().position(|&token| token == "use")
            && let [module, names @ ..] = &statement[at + 1..]
            && *module != "nresilience_macros"
        {
            let is_last = |at: &usize| names.get(at + 1) != Some(&"::");
            exports.extend(
                (0..names.len())
                    .filter(is_last)
                    .map(|at| (names[at], *module)),
            );
        }
    }
    exports
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()) {
        if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
    found
}

/// What the file at `path`, from `src`, uses above its own layer.
fn upward(path: &Path, source: &str, exports: &BTreeMap<&str, &str>) -> BTreeSet<String> {
    let stem = path.with_extension("");
    let parts: Vec<_> = stem.iter().map(|part| part.to_str().unwrap()).collect();
    assert!(
        layer(parts[0]).is_some(),
        "give `{}` a place in `LAYERS`",
        parts[0]
    );
    let depth = parts.len() - usize::from(parts.last() == Some(&"mod"));
    (root_names(source, depth).into_iter())
        .map(|name| exports.get(name).copied().unwrap_or(name))
        .filter(|used| layer(used) > layer(parts[0]))
        .map(|used| format!("{} uses {used}", parts.join("/")))
        .collect()
}

#[test]
fn no_module_uses_a_higher_layer() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("../nresilience/src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let (exports, files) = (exports(&lib), sources(&src));
    assert!(files.len() > 100, "found {} files", files.len());
    let mut wrong = BTreeSet::new();
    for file in files.iter().filter(|file| !file.ends_with("lib.rs")) {
        let source = fs::read_to_string(file).unwrap();
        wrong.extend(upward(file.strip_prefix(&src).unwrap(), &source, &exports));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_way_to_name_a_higher_layer_is_found() {
    let exports = exports("pub use limit::{Limiter, Permit};\npub use policy::Policy;");
    for (source, expected) in [
        ("use crate::config::Applied;", &["config"][..]),
        (
            "use crate::{\n    Policy, health::{self, time},\n};",
            &["health"],
        ),
        ("fn f(_: &crate::Limiter) {}", &["limit"]),
        ("use super::super::telemetry;", &["telemetry"]),
        ("use crate::__private::Text;", &["support"]),
        ("/// [`x`](crate::health)\nuse super::limit;", &[]),
    ] {
        let found = upward(Path::new("policy/plan.rs"), source, &exports);
        let expected = expected
            .iter()
            .map(|used| format!("policy/plan uses {used}"));
        assert_eq!(found, expected.collect(), "{source}");
    }
}
