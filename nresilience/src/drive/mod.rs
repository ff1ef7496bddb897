//! Running calls. Everything here obeys the machine, and holds no rule.
//!
//! It is divided so that little is compiled more than once. [`Execution`] holds the
//! futures of the attempts. `results` holds their values, and `errors` their errors.
//! The rest is not generic: `fast_path` runs a first attempt for as long as nothing
//! goes wrong, and `driver` does everything else.

mod absence;
mod begin;
mod blocking;
mod driver;
mod errors;
mod failover;
mod fast_path;
mod future;
mod hedges;
mod rare;
mod results;
mod run;
mod setup;
pub(crate) mod stream;

pub use blocking::{Blocking, block_on};
pub use fast_path::UntypedCall;
pub use future::{Execution, Operation};
pub use hedges::{Hedges, NoHedges, Places};
pub use run::{Reported, Run};
pub use stream::RunStream;
