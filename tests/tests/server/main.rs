//! The server layers and gRPC.
#![cfg(feature = "server")]

mod advice;
mod advice_callers;
mod advice_hops;
mod ambient;
mod channel;
mod channel_time;
mod errors;
mod frames;
mod handler_error;
mod hops;
mod interceptor;
mod limit;
mod request_argument;
mod response;
mod servers;
mod status;
mod streams;
mod transport;

const fn ms(millis: u64) -> std::time::Duration {
    std::time::Duration::from_millis(millis)
}
