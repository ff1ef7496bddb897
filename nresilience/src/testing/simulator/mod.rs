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
//!
//! A [`Graph`] does the same for a whole system: [`Service`]s that call one another, loaded
//! through [`Entry`] points of many processes, with a [`Variant`] giving each edge its policy.

mod check;
mod client;
mod dependency;
mod engine;
mod graph;
mod graph_table;
mod load;
mod node;
mod picture;
mod runs;
mod scenario;
mod service_report;
mod simulation;
mod table;
mod timeline;
mod topology;
mod variant;

pub use check::InvalidScenario;
pub use client::Client;
pub use dependency::{Dependency, Incident, Latency};
pub use graph::Graph;
pub use load::Load;
pub use node::{Edge, Entry, Service};
pub use runs::{GraphComparison, GraphRun, Runs, Spread};
pub use scenario::Scenario;
pub use service_report::ServiceReport;
pub use simulation::Simulation;
pub use table::Comparison;
pub use variant::Variant;
