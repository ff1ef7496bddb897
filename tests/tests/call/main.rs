//! One call: its verdicts, delays, bounds, hooks and events.

mod after_an_attempt;
mod ambient;
mod backoff;
mod blame;
mod blocking;
mod combined;
mod events;
mod hooks;
mod listeners;
mod may_have_run;
mod nesting;
mod presets;
mod results;
mod spawned;
mod time_bounds;
mod validation;
mod verdicts;
