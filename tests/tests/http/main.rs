//! The HTTP client: on the paused clock over a service in memory, and against
//! servers on loopback.
#![cfg(feature = "http")]

mod batch;
mod bodies;
mod classifier;
mod classify;
mod connect;
mod copies;
mod dialects;
mod downloads;
mod error_bodies;
mod holds;
mod large_download;
mod layers;
mod limiters;
mod long_work;
mod middleware;
mod nested;
mod nginx;
mod permits;
#[cfg(feature = "tls")]
mod protocols;
mod quota;
mod quota_sharing;
mod quota_windows;
mod redirects;
mod repeating;
mod support;
mod timing;
#[cfg(feature = "tls")]
mod tls;
mod uploads;
mod weights;
