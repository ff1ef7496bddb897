//! gRPC with tonic.
//!
//! [`GrpcLayer`] makes every unary method of a channel resilient.
//!
//! `tonic::Status` is [`Classify`](trait@crate::Classify) and converts from an
//! [`Error`](crate::Error), so a call can return it. [`AmbientInterceptor`] sends
//! the attempt's bound and the criticality, which
//! [`server::AmbientLayer`](crate::server::AmbientLayer) reads at the other end.
//!
//! ```
//! use nresilience::{Failure, Policy};
//! use tonic::{Code, Status};
//!
//! static STOCK: Policy = Policy::builder().no_backoff().build();
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let count = || async { Err::<u32, _>(Status::unavailable("restarting")) };
//! let failure: Failure<Status> = STOCK.run(count).await.unwrap_err();
//! assert_eq!(failure.attempt_count(), 3);
//! assert_eq!(failure.flatten().code(), Code::Unavailable);
//! # }
//! ```

mod answer;
mod body;
mod channel;
mod classify;
mod interceptor;
mod layer;
mod messages;
mod methods;
mod spans;
mod status;
mod timing;
mod write;

pub use channel::ResilientChannel;
pub use interceptor::AmbientInterceptor;
pub use layer::GrpcLayer;
pub use methods::InvalidMethod;
