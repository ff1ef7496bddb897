//! The controls that calls share: budget, breaker, hedging, limiters and keys.

mod adaptive;
mod adaptive_rate;
mod breaker;
mod breaker_probes;
mod breaker_states;
mod breaker_trips;
mod budget;
mod budget_stall;
mod ceiling;
#[cfg(feature = "testing")]
mod drain;
mod hedge;
mod hedge_gates;
mod keys;
mod limiter;
mod limiter_changes;
mod limiter_keys;
mod measured_backoff;
mod pushback;
mod queue;
mod queue_nested;
mod queue_turns;
mod queue_waiting;
mod saturation;
mod settle;
