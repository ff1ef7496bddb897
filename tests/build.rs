//! Makes a doctest module of the README and of every page of the manual.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// The feature of this package that a page needs.
fn feature(page: &str) -> Option<&'static str> {
    Some(match page {
        "README" | "http" | "quota" | "recipes" | "tower" | "transfers" => "http",
        "grpc" | "server" | "streams" => "server",
        "runtimes" => "runtimes",
        "sql" => "sql",
        "fleet" => "redis",
        "config" | "health" | "telemetry" => "operate",
        "simulator" | "testing" => "testing",
        _ => return None,
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    let mut pages = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(entry?.path());
    }
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.sort();

    let mut modules = String::new();
    for path in pages {
        let page = path
            .file_stem()
            .and_then(|stem| stem.to_str())
            .ok_or("a page has no name")?;
        if let Some(feature) = feature(page) {
            writeln!(modules, "#[cfg(feature = {feature:?})]")?;
        }
        let module = page.to_lowercase().replace('-', "_");
        writeln!(modules, "#[doc = include_str!({path:?})] mod {module} {{}}")?;
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), modules)?;
    println!("cargo::rerun-if-changed=../docs");
    Ok(())
}
