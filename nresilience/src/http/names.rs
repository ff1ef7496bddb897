//! The default names of the headers that this library sends and reads.

use http::HeaderName;

/// The name of a [`Criticality`](crate::Criticality).
pub(crate) const CRITICALITY: HeaderName = HeaderName::from_static("x-criticality");

/// The time that the sender will wait, in whole milliseconds.
pub(crate) const DEADLINE: HeaderName = HeaderName::from_static("x-deadline-ms");
