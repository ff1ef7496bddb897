//! The rules, tested with no runtime.
