//! The macros of `nresilience`. Use them through that crate.
