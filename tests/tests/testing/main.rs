//! The test kit and the simulator.
#![cfg(feature = "testing")]

mod faults;
mod graph;
mod graph_output;
#[cfg(feature = "http")]
mod layers;
mod rehearse;
mod sandbox;
mod script;
#[cfg(feature = "http")]
mod script_http;
mod script_stream;
mod simulator;

use std::time::Duration;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}
