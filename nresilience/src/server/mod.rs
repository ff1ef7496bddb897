//! The server side of a call.
