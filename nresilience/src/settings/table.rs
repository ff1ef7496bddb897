// The table of settings. The settings types, their builder methods and defaults,
// and the keys of the attribute and of a configuration all follow from it.
//
// A row is `key: Type = default`, where a duration is spelt as in the attribute. Its
// comment documents the builder method, and the default is appended to that. A row
// of type `Group(T, off)` or `Switch(T, off)` holds the keys of section `T`, and
// `off` is the method that turns it off.
//
// The macro crate cannot read this file once it is packaged, so it has a generated
// list of the keys. `cargo test -p nresilience-tests --test keys` rewrites that list.

/// Calls the macro `$read` with each section.
macro_rules! settings_table {
    ($read:ident) => {
        $read! {
            /// The settings of one call, which an attribute may lay over a shared policy.
            struct Overrides {
                /// How many attempts a call may make, the first and any hedges included.
                /// [`u32::MAX`] is no limit.
                attempts: u32 = 3,
                /// The time for the whole call, delays included. [`Duration::MAX`] is no bound.
                ///
                /// Setting `attempt_timeout` alone removes the default, except in the `"batch"` preset.
                deadline: Duration = "30s",
                /// The time for one attempt, from when it has its permits.
                /// [`Duration::MAX`] is no bound.
                ///
                /// The default only makes room for a retry: work that will not be retried
                /// after a timeout gets the whole deadline instead. Setting `deadline`
                /// alone removes the default, except in the `"batch"` preset. A timeout that you
                /// set always holds.
                attempt_timeout: Duration = "10s",
                /// How long a [stream](crate::Policy::stream) may give no item, or the body of
                /// an HTTP response may send nothing. [`Duration::MAX`] is no bound.
                ///
                /// Without it, a body of known length may be silent for as long as an attempt
                /// may take, and any other body, or a stream, for ever.
                idle_timeout: Duration,
                /// The delay between attempts. With it off a retry starts at once, and a
                /// pushback is still honoured.
                backoff: Group(Backoff, no_backoff),
                /// Whether the body may start more than once.
                ///
                /// With `false`, only what comes before the body (`admit` and `limit`) is
                /// retried. The call is never hedged, and once its body has started no
                /// enclosing call retries or hedges either. Between the two lies
                /// [`repeatable_if_unsent`](Self::repeatable_if_unsent), which the
                /// `"database"` preset has.
                repeatable: Repeatable = true,
                /// Whether to retry an attempt in which a nested call used up its own
                /// retries, was rejected, or started work that is not repeatable. Leave it
                /// off, so that nested calls do not multiply their attempts.
                retry_nested: bool = false,
                /// Whether a call fails or waits when the breaker is open, the budget is empty,
                /// or this process refuses it. The `"batch"` and `"forever"` presets wait.
                on_rejection: OnRejection = Fail,
                /// After an attempt that lasted this long, the count of attempts and the backoff
                /// start again, as for a connection that had been up for a while.
                reset_after: Duration,
                /// A longer pushback ends the call at once, so that a fallback can take over.
                ///
                /// Without it a call waits out any pushback that fits its deadline.
                max_pushback: Duration,
                /// Whether each call and each attempt has a `tracing` span, with OpenTelemetry's
                /// field names. It needs the `tracing` feature.
                spans: bool = false,
            }
            not_keys {
                // A preset's own deadline and attempt timeout, in place of the defaults.
                preset_bounds: Option<(Duration, Duration)> = None,
                // Whether `attempts` leaves out those that end in a pushback. A written one never does.
                spares_pushbacks: bool = false,
            }
        }
        $read! {
            /// The settings of a preset, a builder or a configuration.
            struct Layer {
                /// Limits retries and hedges to a share of the successes. On in every preset
                /// but `"forever"`.
                budget: Switch(Budget, no_budget),
                /// Stops calling a dependency that is down. On in the `"http"` and `"batch"` presets.
                breaker: Switch(Breaker, no_breaker),
                /// Starts a second attempt beside a slow one. Off in every preset.
                hedge: Switch(Hedge, no_hedge),
                /// Gives up early on an attempt that is far slower than usual. Off in every preset.
                ceiling: Switch(Ceiling, no_ceiling),
                /// Whether to obey a nearer [`Deadline`](crate::Deadline) from a scope or an
                /// enclosing attempt.
                ///
                /// A deadline that has passed fails the call without an attempt. A cut by a
                /// scope's deadline is no evidence against the dependency.
                ambient_deadline: bool = false,
                /// Whether [`Sheddable`](crate::Criticality::Sheddable) work leaves half the
                /// retry budget to others, and is never hedged.
                ambient_criticality: bool = false,
                /// How many values of [`key`](crate::Run::key) have state of their own. A key
                /// that finds no room runs without a breaker.
                max_keys: u32 = 1024,
                /// How late the runtime may be in waking a call before this process counts as
                /// saturated; at least 5 ms. Without it, or with [`Duration::MAX`], nothing is watched.
                ///
                /// While it is saturated, the latency estimates stop learning, no hedge starts,
                /// the ceiling cuts nothing, and timeouts are no evidence against the dependency.
                max_runtime_lag: Duration,
            }
            not_keys {
                call: Overrides = Overrides::new(),
            }
        }
        $read! {
            /// The delay between attempts: after attempt `n`, `base * factor^(n-1)`,
            /// capped by `max_delay`, then jittered.
            ///
            /// A [pushback](Verdict::after) replaces the curve and is not jittered.
            ///
            /// ```
            /// use nresilience::{Backoff, Jitter, Policy};
            /// use std::time::Duration;
            ///
            /// // 50 ms, 100 ms, 200 ms.
            /// static CACHE: Policy = Policy::builder()
            ///     .attempts(4)
            ///     .backoff(Backoff::new().transient_base(Duration::from_millis(50)).jitter(Jitter::None))
            ///     .build();
            /// ```
            struct Backoff {
                /// The first delay after a transient failure.
                transient_base: Duration = "100ms",
                /// Makes the first delay after a transient failure this multiple of the median
                /// latency of the last five minutes; above 0.
                ///
                /// The result stays within a factor of 10 of `transient_base`, which itself is
                /// used until 20 attempts have succeeded.
                latency_multiple: f64,
                /// The first delay after a throttle or a refusal.
                throttled_base: Duration = "1s",
                /// What each further delay is multiplied by; at least 1.
                factor: f64 = 2.0,
                /// The cap on the curve and on a local refusal's pushback. A base above the
                /// default raises it.
                ///
                /// A server's pushback is never shortened. A call with no deadline waits one
                /// out up to `max_delay` if you set it, and otherwise up to 5 minutes, unless it
                /// has a `max_pushback` or waits `on_rejection`.
                max_delay: Duration = "30s",
                /// How delays are randomised.
                jitter: Jitter = Full,
                /// A curve of your own, from the number of the failed attempt and its
                /// verdict. It is capped by `max_delay`, and jittered only if `jitter` is set.
                custom: Curve,
            }
            not_keys {
                // The cap while `max_delay` is unset: a preset's, or one that a base raised.
                inherited_cap: Option<Duration> = None,
            }
        }
        $read! {
            /// A limit on retries and hedges, as a share of the calls that succeed.
            ///
            /// A token bucket that starts full. A retry or a hedge spends a token; a
            /// first attempt and a retry after a local refusal never do. Retries never
            /// exceed `fraction` times the successes, plus the floor rate, plus one full
            /// bucket: in an outage, 100 calls a second send about 103 attempts.
            ///
            /// Unless `min_per_second` is set, timeouts are not retried from when the retries of
            /// five calls have timed out too, until calls are answered again or two minutes pass.
            ///
            /// ```
            /// use nresilience::{Budget, Policy};
            ///
            /// static SEARCH: Policy = Policy::http().budget(Budget::new().fraction(0.2)).build();
            /// ```
            struct Budget {
                /// The tokens that each success deposits, in (0, 1].
                fraction: f64 = 0.1,
                /// The floor: tokens that accrue each second whatever happens.
                min_per_second: f64 = 3.0,
                /// A fixed capacity.
                ///
                /// Without it the capacity grows with the traffic, so that a busy client can
                /// retry a short blip. It is then ten seconds of the floor (at least 1), or the
                /// deposits of the last ten seconds if they are more, counting at most 0.1 for
                /// each success.
                burst: u32,
            }
            not_keys {
                // Whether a retry that succeeds gets its token back. Never with a written `fraction`.
                refunds_successes: bool = false,
            }
        }
        $read! {
            /// Stops calling a dependency that is down, and probes it until it is back.
            ///
            /// By default it opens only in a real outage: after 20 failures or more over at
            /// least a second, with no answer and no quiet half minute among them. A
            /// permanent error, such as a 404, is an answer. Throttles and refusals count
            /// neither way. One successful probe closes it.
            ///
            /// Unless `break_for` or `max_break` is set, a break lasts 2 s at most, and ends
            /// early once 50 calls have been rejected.
            ///
            /// ```
            /// use nresilience::{Breaker, Policy};
            /// use std::time::Duration;
            ///
            /// static LEDGER: Policy = Policy::builder()
            ///     .breaker(Breaker::new().consecutive_failures(5).break_for(Duration::from_secs(10)))
            ///     .build();
            /// ```
            struct Breaker {
                /// Open after exactly this many failures in a row, in place of the default rule.
                consecutive_failures: u32,
                /// Also open when this share of the `window` failed, in (0, 1].
                failure_ratio: f64,
                /// Also open when the failure rate of the `window` is this multiple of
                /// the dependency's own over five minutes, which counts as at least 5%
                /// and is known after 100 attempts.
                failures_above: f64,
                /// Also open when `slow_ratio` of the `window` took longer than this.
                slow_call: Duration,
                /// As `slow_call`, for this multiple of the dependency's own median over five minutes.
                slow_above: f64,
                /// The share of slow attempts that opens the breaker, in (0, 1].
                slow_ratio: f64 = 0.5,
                /// The attempts that the `window` must hold before a share counts.
                min_calls: u32 = 20,
                /// The span over which shares are measured.
                window: Duration = "30s",
                /// The first break, which doubles at each reopening. If you set it, a break
                /// never ends early, and doubles up to 8 times this length unless `max_break`
                /// is set too.
                break_for: Duration = "1s",
                /// The longest break. If you set it, a break never ends early. The default
                /// holds only while `break_for` is unset too.
                max_break: Duration = "2s",
                /// How each break is randomised.
                jitter: Jitter = Equal,
                /// How many probes may run at once after a break.
                probes: u32 = 1,
                /// How many probes must succeed to close the breaker.
                probe_successes: u32 = 1,
                /// After the probes, admit a share of calls that grows from 5% to all over a
                /// quarter of the break (1 to 30 s). Meanwhile the breaker reopens by the same
                /// rules that open a closed one.
                recovery: bool = false,
            }
        }
        $read! {
            /// Starts another attempt beside one that has run longer than is usual.
            /// The first to succeed wins, and the others are dropped.
            ///
            /// Each hedge counts as an attempt and spends a token of the retry budget.
            /// None starts until 20 attempts have succeeded, or while the breaker sees
            /// many attempts fail.
            ///
            /// ```
            /// use nresilience::{Hedge, Policy};
            ///
            /// static SEARCH: Policy = Policy::http().hedge(Hedge::new().quantile(0.9)).build();
            /// ```
            struct Hedge {
                /// Hedge after this quantile of the live latency, in [0.5, 1).
                quantile: f64 = 0.95,
                /// The most copies in flight, the first included; at least 2.
                max_concurrent: u32 = 2,
                /// Never hedge sooner than this.
                min_delay: Duration = "10ms",
                /// How far back latency is measured.
                window: Duration = "30s",
            }
        }
        $read! {
            /// Gives up early on an attempt that runs far longer than is usual.
            ///
            /// The attempt is cut only if a retry will follow, and the cut is no
            /// evidence against the dependency. The last attempt always gets its whole
            /// timeout. Nothing is cut until 20 attempts have succeeded.
            ///
            /// ```
            /// use nresilience::{Ceiling, Policy};
            ///
            /// static SEARCH: Policy = Policy::http().ceiling(Ceiling::new().multiple(4.0)).build();
            /// ```
            struct Ceiling {
                /// The ceiling is this many times the quantile; above 1.
                multiple: f64 = 3.0,
                /// The quantile of successful attempts, in [0.5, 1).
                quantile: f64 = 0.95,
                /// The ceiling is never below this.
                floor: Duration = "50ms",
                /// How far back latency is measured.
                window: Duration = "5m",
            }
        }
    };
}

pub(crate) use settings_table;
