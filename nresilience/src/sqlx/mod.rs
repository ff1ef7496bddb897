//! Verdicts for SQL.
