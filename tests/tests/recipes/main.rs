//! The code of `docs/recipes.md`, as the build script extracts it, under failure. The servers
//! are on loopback, and the clock is paused.
#![cfg(all(feature = "http", feature = "testing"))]

/// Includes the code under one heading of the page.
macro_rules! recipe {
    ($heading:literal) => {
        include!(concat!(env!("OUT_DIR"), "/recipes/", $heading, ".rs"));
    };
}

mod calls;
mod jobs;
mod support;
mod transfers;

#[test]
fn every_recipe_is_run() {
    let tests = [
        include_str!("calls.rs"),
        include_str!("jobs.rs"),
        include_str!("transfers.rs"),
    ]
    .concat();
    for heading in include!(concat!(env!("OUT_DIR"), "/recipes/all.rs")) {
        assert!(
            tests.contains(&format!("recipe!({heading:?})")),
            "{heading}"
        );
    }
}
