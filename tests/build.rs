//! Makes a doctest module of the README and of every page of the manual, and a source file
//! of each recipe.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The features of this package that a page needs, with spaces between them.
fn feature(page: &str) -> Option<&'static str> {
    Some(match page {
        "README" | "http" | "quota" | "recipes" | "tower" | "transfers" => "http",
        "batches" | "limiters" => "http",
        "grpc" | "server" | "streams" => "server",
        "breaker" | "call" | "hedging" | "keys" | "policy" => "http",
        "runtimes" => "runtimes",
        "sql" => "sql",
        "fleet" => "redis",
        "config" | "health" | "telemetry" => "operate",
        "simulator" => "testing",
        "testing" => "http testing",
        _ => return None,
    })
}

/// Writes the Rust code under each heading of `page` to a file that is named after the heading,
/// and the list of those names to `all.rs`.
fn extract_recipes(page: &str, folder: &Path) -> io::Result<()> {
    // A test must not go on running a recipe that the page has lost.
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir(folder)?;
    let mut names = Vec::new();
    for section in page.split("\n## ").skip(1) {
        let heading = section.lines().next().unwrap_or_default();
        let name = heading.to_lowercase().replace([' ', '-'], "_");
        let blocks = section.split("```rust").skip(1);
        let code = blocks.filter_map(|block| block.split_once('\n')?.1.split("```").next());
        fs::write(folder.join(format!("{name}.rs")), code.collect::<String>())?;
        names.push(name);
    }
    fs::write(folder.join("all.rs"), format!("{names:?}"))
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
        for feature in feature(page).unwrap_or_default().split_whitespace() {
            writeln!(modules, "#[cfg(feature = {feature:?})]")?;
        }
        let module = page.to_lowercase().replace('-', "_");
        writeln!(modules, "#[doc = include_str!({path:?})] mod {module} {{}}")?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("pages.rs"), modules)?;
    let recipes = fs::read_to_string(root.join("docs/recipes.md"))?;
    extract_recipes(&recipes, &out.join("recipes"))?;
    println!("cargo::rerun-if-changed=../docs");
    Ok(())
}
