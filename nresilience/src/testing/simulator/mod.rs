//! What a policy will do in an incident, before there is one.
//!
//! A [`Scenario`] sends [`Load`] through your own policy to a modelled
//! [`Dependency`] that suffers [`Incident`]s. The calls run on the real executor
//! and a paused clock, so minutes pass in a fraction of a second, and one seed
//! always gives one result.
//!
//! ```
//! use nresilience::Policy;
//! use nresilience::testing::simulator::{Incident, Load, Scenario};
//! use std::time::Duration;
//!
//! static PAYMENTS: Policy = Policy::http().name("payments").build();
//!
//! let secs = Duration::from_secs;
//! let outage = Scenario::new("A 20 s outage", secs(60))
//!     .load(Load::per_second(50.0))
//!     .incident(secs(10)..secs(30), Incident::outage());
//!
//! let simulation = outage.run(&PAYMENTS)?;
//! println!("{simulation}");
//! assert!(simulation.load() < 1.0);
//! assert!(simulation.time_to_recover().is_some_and(|time| time <= secs(3)));
//! # Ok::<_, nresilience::testing::simulator::InvalidScenario>(())
//! ```

mod client;
mod dependency;
mod engine;
mod picture;
mod scenario;
mod server;
mod simulation;
mod table;

pub use client::Client;
pub use dependency::{Dependency, Incident, Latency};
pub use scenario::{InvalidScenario, Load, Scenario};
pub use simulation::Simulation;
pub use table::Comparison;
