//! Verdicts for gRPC.
