//! Sending the attempt's bound and the criticality.

use std::time::Duration;

use http::{HeaderName, HeaderValue};
use tonic::service::Interceptor;
use tonic::{Request, Status};

use super::timing::set_timeout;
use crate::attempt::progress;
use crate::http::names;
use crate::server::wire;
use crate::{Attempt, Criticality, Deadline};

/// A client interceptor that tells the server how long its caller will wait, and
/// how much the work matters.
///
/// `grpc-timeout` is the time left of the current attempt, or outside any, of the
/// current [`Deadline`]. A [stream](crate::Policy::stream), and any call inside one, sends
/// only a deadline that holds once the stream is open. A shorter timeout on the request is kept. `x-criticality`
/// is the name of [`Criticality::current`].
///
/// Give it to a generated client's `with_interceptor`.
///
/// ```
/// use nresilience::{Criticality, Deadline, tonic::AmbientInterceptor};
/// use std::time::Duration;
/// use tonic::{Request, service::Interceptor};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let send = async { AmbientInterceptor::new().call(Request::new(())).unwrap() };
/// let send = Deadline::after(Duration::from_secs(2)).scope(send);
/// let request = Criticality::Sheddable.scope(send).await;
/// assert_eq!(request.metadata().get("grpc-timeout").unwrap(), "2000000u");
/// assert_eq!(request.metadata().get("x-criticality").unwrap(), "Sheddable");
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AmbientInterceptor {
    sends_deadline: bool,
    criticality_header: Option<HeaderName>,
}

impl AmbientInterceptor {
    /// Sends both values.
    pub const fn new() -> Self {
        Self {
            sends_deadline: true,
            criticality_header: Some(names::CRITICALITY),
        }
    }

    /// Sends no `grpc-timeout`, as for a stream that an ordinary call opens and returns.
    pub const fn no_deadline(mut self) -> Self {
        self.sends_deadline = false;
        self
    }

    /// Sends the criticality as `name` in place of `x-criticality`.
    pub fn send_criticality_as(mut self, name: HeaderName) -> Self {
        self.criticality_header = Some(name);
        self
    }

    /// Sends no criticality, as to a third party.
    pub fn no_criticality(mut self) -> Self {
        self.criticality_header = None;
        self
    }
}

impl Default for AmbientInterceptor {
    fn default() -> Self {
        Self::new()
    }
}

impl Interceptor for AmbientInterceptor {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let headers = request.metadata_mut().as_mut();
        if let Some(name) = &self.criticality_header {
            headers.insert(
                name,
                HeaderValue::from_static(Criticality::current().as_str()),
            );
        }
        if self.sends_deadline {
            let already = headers.get(wire::GRPC_TIMEOUT).and_then(wire::grpc_timeout);
            let bound = bound();
            if bound < already.unwrap_or(Duration::MAX) {
                set_timeout(&mut request, bound);
            }
        }
        Ok(request)
    }
}

/// tonic enforces what is sent, so an attempt whose policy ignores the ambient
/// deadline must not send it.
fn bound() -> Duration {
    match Attempt::current() {
        Some(attempt) => progress::time_left_of_stream().unwrap_or_else(|| attempt.time_left()),
        None => Deadline::current().map_or(Duration::MAX, |deadline| deadline.time_left()),
    }
}
