//! The cases are in `pass/` and `fail/`.
