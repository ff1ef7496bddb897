//! The manual's reference tables agree with the code, and its links lead somewhere.
//!
//! Its code blocks are doctests of this package, which `build.rs` makes.

mod errors;
mod features;
mod links;
mod page;
mod presets;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The text of a file, by its path from the root.
fn read(path: impl AsRef<Path>) -> String {
    let path: PathBuf = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Fails with every row in which the manual and the code differ.
#[track_caller]
fn assert_same_rows<V: Debug + PartialEq>(
    manual: impl IntoIterator<Item = (String, V)>,
    code: impl IntoIterator<Item = (String, V)>,
) {
    let (mut rows, mut problems) = (BTreeMap::new(), Vec::new());
    for (key, value) in manual {
        if rows.insert(key.clone(), value).is_some() {
            problems.push(format!("`{key}` has two rows"));
        }
    }
    let code: BTreeMap<_, _> = code.into_iter().collect();
    assert!(!code.is_empty(), "nothing was read from the code");
    for key in rows.keys().chain(code.keys()).collect::<BTreeSet<_>>() {
        problems.push(match (rows.get(key), code.get(key)) {
            (Some(said), Some(real)) if said == real => continue,
            (Some(said), Some(real)) => format!("`{key}` is {real:?}, but its row says {said:?}"),
            (Some(_), None) => format!("`{key}` has a row that the code does not bear out"),
            (None, real) => format!("`{key}` needs a row: {:?}", real.unwrap()),
        });
    }
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}
