//! One call: its verdicts, delays, bounds, hooks and events.

mod after_an_attempt;
mod ambient;
mod backoff;
mod events;
mod hooks;
mod nesting;
mod presets;
mod results;
mod validation;
mod verdicts;
