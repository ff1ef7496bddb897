//! Verdicts for HTTP.
