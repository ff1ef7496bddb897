//! The default client against bare reqwest, over a model of each vendor in the manual.
//!
//! Both make the same calls at the same times, each to a server of its own.
//! `VENDOR_SEEDS=500` tries more seeds, and `--nocapture` prints the totals.
#![cfg(feature = "http")]

mod compare;
mod meters;
mod models;
mod network;
mod quotas;
mod scenarios;
mod slow;
#[allow(dead_code, unused_imports, reason = "it serves the `http` tests too")]
#[path = "../http/support/mod.rs"]
mod support;
mod wire;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("VENDOR_SEEDS").map_or(usual, |count| count.parse().unwrap())
}
