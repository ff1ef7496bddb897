//! One rate limit for a fleet.
