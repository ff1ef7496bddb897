//! Limiters that are shared through Redis, against a real server.
//!
//! The server has its own clock, so these tests run in real time. They assert
//! bounds that hold however slow the machine is.

#![cfg(all(feature = "redis", unix))]

mod counting;
mod errors;
mod keys;
mod outage;
mod processes;
mod server;
mod settings;
mod settling;
mod stored;
