//! The macros of [nresilience](https://docs.rs/nresilience). Depend on that
//! crate, which re-exports them, and not on this one.

mod classify;
mod duration;
mod resilient;
mod suggest;
mod syntax;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Runs the body of a function as the attempts of one call, with retries,
/// time bounds, a retry budget and, if asked, a breaker, hedging and limiters.
///
/// **The whole body is repeated, side effects included.** For work that must not
/// happen twice, write `repeatable = false`, or `"if_unsent"` if it is one request.
///
/// A function that is not `async` needs no runtime. Its thread sleeps between attempts,
/// its body is never interrupted, and it can have no hedge, ceiling or async hook.
///
/// ```
/// use nresilience::{Attempt, resilient};
/// use std::io;
///
/// #[resilient(attempts = 4, deadline = "5s", backoff(transient_base = "1ms"))]
/// async fn greet(name: &str) -> io::Result<String> {
///     match Attempt::current().map(|attempt| attempt.number()) {
///         Some(1 | 2) => Err(io::ErrorKind::ConnectionReset.into()),
///         _ => Ok(format!("hello, {name}")),
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// assert_eq!(greet("world").await.unwrap(), "hello, world");
/// # }
/// ```
///
/// The function returns `Result<T, E>` where `E: From<nresilience::Error>`, or
/// `Result<T, Failure<E>>`. `E` is `Classify`, unless `classify` is given.
///
/// What the body borrows is shared between attempts. What it moves, or declares
/// `mut`, is cloned for each attempt. Changes made through `&mut` persist.
///
/// # Keys
///
/// | Key | Value |
/// |---|---|
/// | `policy` | `"default"`, `"http"`, `"database"`, `"batch"` or `"forever"`, whose state is this function's; or a `Policy` to share, such as a `static` or `self.policy` |
/// | `attempts`, `deadline`, `attempt_timeout`, `idle_timeout`, `backoff(...)`, `repeatable`, `retry_nested`, `on_rejection`, `reset_after`, `max_pushback` | settings, which also override those of a shared policy |
/// | `name`, `budget(...)`, `breaker(...)`, `hedge(...)`, `ceiling(...)`, `ambient_deadline`, `ambient_criticality`, `max_keys`, `max_runtime_lag`, `on_event` | settings of a preset |
/// | `limit` | a `Limiter`, or several: `[REQUESTS, TOKENS.weight(prompt.len())]` |
/// | `key` | an expression over the arguments; each value has its own breaker and budget |
/// | `before_attempt` | takes nothing or `&Attempt`, and returns `()` or `Result<(), G>`; may be async |
/// | `admit` | likewise, and returns `Verdict` or `Result<Verdict, G>`; anything but Ok skips the body |
/// | `classify` | `fn(&Result<T, E>) -> Verdict` |
/// | `on_retry` | `fn(Option<&E>, Duration)`, called before each wait |
/// | `fallback` | takes the `Failure<E>` and gives the function's result; may be async |
/// | `stream` | the function returns a stream, which is retried until its first item |
/// | `resume(after = ...)` | as `stream`, and after a failure it is reopened; `after` names an argument, and takes `fn(&T) -> Option<C>`, the checkpoint of an item |
/// | `crate` | the path of a renamed or re-exported `nresilience` |
///
/// Each setting is the `PolicyBuilder` method of its name, and the keys inside
/// `backoff(...)` and the others are the methods of `Backoff` and the others. A
/// bare key turns a thing on, and `= false` turns it off. A duration is `"250ms"`,
/// `"1m30s"`, `"none"` or a const `Duration`. An invalid value does not compile.
///
/// A hook is a path or a closure, and a closure sees the function's arguments:
///
/// ```
/// use nresilience::{Policy, Verdict, resilient};
/// use std::io;
///
/// static PRICES: Policy = Policy::http().name("prices").build();
///
/// #[resilient(
///     policy = PRICES,
///     admit = || if symbol.is_empty() { Verdict::PERMANENT } else { Verdict::OK },
///     fallback = |_| Ok(last_known),
/// )]
/// async fn price(symbol: &str, last_known: u32) -> io::Result<u32> {
///     Ok(100)
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// assert_eq!(price("ACME", 99).await.unwrap(), 100);
/// assert_eq!(price("", 99).await.unwrap(), 99);
/// # }
/// ```
///
/// # Streams
///
/// With `stream` or `resume` the function returns `Result<impl Stream<Item = Result<T, E>>, E>`,
/// or a boxed stream. The attempt timeout and a preset's deadline bound only the opening, and
/// `idle_timeout` bounds the wait for an item. A failure that is not retried is the last item.
///
/// ```
/// use futures_util::{Stream, TryStreamExt, stream};
/// use nresilience::resilient;
/// use std::io;
///
/// #[resilient(resume(after = |event: &u32| Some(*event)))]
/// async fn events(after: Option<u32>) -> io::Result<impl Stream<Item = io::Result<u32>>> {
///     Ok(stream::iter(match after {
///         None => vec![Ok(1), Ok(2), Err(io::ErrorKind::ConnectionReset.into())],
///         Some(last) => vec![Ok(last + 1)],
///     }))
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> io::Result<()> {
/// assert_eq!(events(None).await?.try_collect::<Vec<_>>().await?, [1, 2, 3]);
/// # Ok(()) }
/// ```
///
/// Write `#[tracing::instrument]` below this attribute. The manual's
/// `docs/attribute.md` lists the signatures that cannot be repeated.
#[proc_macro_attribute]
pub fn resilient(keys: TokenStream, item: TokenStream) -> TokenStream {
    resilient::attribute(keys.into(), &item.into()).into()
}

/// Says which failures of an enum or a struct are worth retrying.
///
/// ```
/// use nresilience::{Classify, Verdict};
/// use std::{io, time::Duration};
///
/// #[derive(Debug, thiserror::Error, Classify)]
/// enum QueueError {
///     #[error("the leader changed")]
///     #[transient]
///     Election,
///     #[error("the queue is full")]
///     #[throttled]
///     Full(#[retry_after] Duration),
///     #[error("no such topic")]
///     NoTopic,
///     #[error(transparent)]
///     Io(#[from] io::Error),
/// }
///
/// let second = Duration::from_secs(1);
/// assert_eq!(QueueError::Election.verdict(), Verdict::TRANSIENT);
/// assert_eq!(QueueError::Full(second).verdict(), Verdict::throttled().after(second));
/// assert_eq!(QueueError::NoTopic.verdict(), Verdict::PERMANENT);
///
/// let timeout = QueueError::Io(io::ErrorKind::TimedOut.into());
/// assert_eq!(timeout.verdict(), Verdict::TRANSIENT);
/// ```
///
/// | Mark | Verdict |
/// |---|---|
/// | `#[transient]` | the dependency failed, and may not fail again |
/// | `#[throttled]` | the dependency asked for less traffic |
/// | `#[refused]` | this process said no; no evidence against the dependency |
/// | `#[permanent]` | another attempt would end the same way |
/// | `#[classify(with = path)]` | what the function gives, from a reference to each field or to the whole value |
///
/// A throttled or refused variant takes its pushback from a field marked
/// `#[retry_after]` (a `Duration` or an `Option<Duration>`), or else from the mark,
/// as in `#[refused(retry_after = "200ms")]`.
///
/// `#[transient(not_carried_out)]` and `#[throttled(not_carried_out)]` add proof that
/// the dependency did none of the work, so that a call with `repeatable = "if_unsent"`
/// is retried. A refusal is such proof already; `#[throttled]` alone is not.
///
/// An unmarked variant takes the first of these that it has:
///
/// 1. the mark on the enum;
/// 2. the verdict of its source (`#[from]`, `#[source]`, a field named `source`,
///    `#[error(transparent)]` or `#[snafu(source)]`);
/// 3. the verdict of its only field, if that has one;
/// 4. permanent.
///
/// A source has a verdict if it is `Classify`, or is named in `register_error!` with a function.
/// `#[classify(otherwise = permanent)]` on the type covers those that have none, which are
/// otherwise a compile error. It also takes `transient` and `throttled`.
///
/// The type is also found inside anyhow, eyre, `Box<dyn Error>` and `io::Error`.
/// A generic one needs `register_error!` for that.
///
/// `#[classify(crate = path)]` on the type names a renamed or re-exported `nresilience`.
#[proc_macro_derive(
    Classify,
    attributes(transient, throttled, refused, permanent, classify, retry_after)
)]
pub fn derive_classify(item: TokenStream) -> TokenStream {
    classify::derive(&parse_macro_input!(item)).into()
}
