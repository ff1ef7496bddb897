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
/// use nresilience::resilient;
/// use tokio::net::TcpStream;
///
/// #[resilient(attempts = 4, deadline = "5s", backoff(transient_base = "10ms"))]
/// async fn connect(address: &str) -> std::io::Result<TcpStream> {
///     TcpStream::connect(address).await
/// }
/// ```
///
/// A call can fail without an error from the body, for example by timing out. So the
/// function returns `Result<T, E>` where `E: From<nresilience::Error>`, or else
/// `Result<T, Failure<E>>`. `E` must be `Classify`, unless you give `classify`.
///
/// An argument that the body only borrows is shared between attempts. One that it moves, or
/// that is declared `mut`, is cloned for each attempt. Changes made through `&mut` persist.
///
/// # Keys
///
/// | Key | Value |
/// |---|---|
/// | `policy` | `"default"`, `"http"`, `"database"`, `"batch"` or `"forever"`, whose state is this function's; or a `Policy` to share, such as a `static` or `self.policy` |
/// | `attempts`, `deadline`, `attempt_timeout`, `idle_timeout`, `backoff(...)`, `repeatable`, `retry_nested`, `on_rejection`, `reset_after`, `max_pushback`, `spans` | settings, which also override those of a shared policy |
/// | `name`, `budget(...)`, `breaker(...)`, `hedge(...)`, `ceiling(...)`, `ambient_deadline`, `ambient_criticality`, `max_keys`, `max_runtime_lag` | settings of a preset |
/// | `on_event` | a `fn(&Event)`, or several: `[audit, count]` |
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
/// Each setting is documented at the `PolicyBuilder` method of the same name. A key in a
/// group is a method of that group's type, so `backoff(factor = 3)` is `Backoff::factor`.
///
/// A bare key, such as `breaker`, turns that control on, and `breaker = false` turns it off.
/// A duration is `"250ms"`, `"1m30s"`, `"none"` or a const `Duration`. An invalid value does
/// not compile.
///
/// A hook is a path or a closure, and a closure sees the function's arguments:
///
/// ```
/// use nresilience::{Policy, resilient};
/// use tokio::io::{AsyncReadExt, AsyncWriteExt};
/// use tokio::net::TcpStream;
///
/// static PRICES: Policy = Policy::http().name("prices").build();
///
/// #[resilient(
///     policy = PRICES,
///     on_retry = |error, delay| eprintln!("{symbol}: {error:?}, again in {delay:?}"),
///     fallback = |_| Ok(last_known),
/// )]
/// async fn price(address: &str, symbol: &str, last_known: u32) -> std::io::Result<u32> {
///     let mut socket = TcpStream::connect(address).await?;
///     socket.write_all(symbol.as_bytes()).await?;
///     socket.read_u32().await
/// }
/// ```
///
/// # Streams
///
/// With `stream` or `resume` the function returns `Result<impl Stream<Item = Result<T, E>>, E>`,
/// or a boxed stream. The attempt timeout and a preset's deadline bound only the opening, and
/// `idle_timeout` bounds the wait for an item. A failure that is not retried is the last item.
///
/// ```
/// use futures_util::{Stream, stream};
/// use nresilience::resilient;
/// use std::io;
/// use tokio::io::{AsyncReadExt, AsyncWriteExt};
/// use tokio::net::TcpStream;
///
/// // After a lost connection, the body runs again with the last id as `after`.
/// #[resilient(resume(after = |id: &u64| Some(*id)))]
/// async fn new_ids(address: &str, after: u64) -> io::Result<impl Stream<Item = io::Result<u64>>> {
///     let mut socket = TcpStream::connect(address).await?;
///     socket.write_u64(after).await?;
///     Ok(stream::try_unfold(socket, |mut socket| async {
///         Ok(Some((socket.read_u64().await?, socket)))
///     }))
/// }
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
/// A source without one is a compile error, unless the type has
/// `#[classify(otherwise = permanent)]`. That key also takes `transient` and `throttled`.
///
/// The type keeps its verdict inside anyhow, eyre, `Box<dyn Error>` and `io::Error`.
/// A generic type needs `register_error!` for that.
///
/// `#[classify(crate = path)]` on the type names a renamed or re-exported `nresilience`.
#[proc_macro_derive(
    Classify,
    attributes(transient, throttled, refused, permanent, classify, retry_after)
)]
pub fn derive_classify(item: TokenStream) -> TokenStream {
    classify::derive(&parse_macro_input!(item)).into()
}
