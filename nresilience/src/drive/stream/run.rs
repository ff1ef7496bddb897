//! Streams under a policy without the attribute.

use std::fmt;
use std::hash::Hash;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::{FusedStream, Stream};

use super::checkpoint::{Checkpoint, Following, NoCheckpoints};
use super::handover::Handover;
use super::items::Items;
use super::reader::{End, Reader};
use crate::attempt::hook::Hook;
use crate::attempt::hook_slots::{
    Absent, ByError, ByFunction, ClaimCount, ClassifySlot, Given, Vacant,
};
use crate::attempt::permit::Held;
use crate::attempt::{Outcome, Text};
use crate::drive::Run;
use crate::error::Marker;
use crate::limit::Limits;
use crate::machine::BodyKind;
use crate::{Failure, Policy, Verdict};

impl Policy {
    /// Reads the stream that `open` gives, and retries until its first item.
    ///
    /// The result is a stream of `Result<T, Failure<E>>`, with the hooks as its methods.
    /// A failure after an item is its last item: to go on from there, use
    /// [`stream_from`](Self::stream_from). The closure is cloned for each attempt.
    ///
    /// ```
    /// use futures_util::{TryStreamExt, stream};
    /// use nresilience::Policy;
    /// use std::io;
    ///
    /// static MODEL: Policy = Policy::http().build();
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let open = || async { io::Result::Ok(stream::iter([Ok("Hel"), Ok("lo")])) };
    /// let text: String = MODEL.stream(open).try_collect().await.unwrap();
    /// assert_eq!(text, "Hello");
    /// # }
    /// ```
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    pub fn stream<F, Fut, S, T, E>(
        &self,
        open: F,
    ) -> RunStream<
        '_,
        impl FnOnce() -> Reader<Fut, S, T, NoCheckpoints> + Clone + use<F, Fut, S, T, E>,
        Reader<Fut, S, T, NoCheckpoints>,
        T,
        E,
    >
    where
        F: FnOnce() -> Fut + Clone,
        Fut: Future<Output = Result<S, E>>,
        S: Stream<Item = Result<T, E>>,
    {
        let handover = Handover::new();
        let of_attempts = handover.clone();
        let body = move || Reader::new(open(), of_attempts, NoCheckpoints);
        RunStream::new(Run::new(self, BodyKind::Stream, body), handover)
    }

    /// As [`stream`](Self::stream), and after a failure reopens the stream where it stopped.
    ///
    /// `open` first receives `start`. Each item for which `checkpoint` gives `Some(c)`
    /// makes `c.into()` the value that a reopening receives, and starts the count of
    /// attempts afresh. `None` keeps the last value.
    ///
    /// ```
    /// use futures_util::{TryStreamExt, stream};
    /// use nresilience::Policy;
    /// use std::io;
    ///
    /// static FEED: Policy = Policy::http().build();
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let open = |after: Option<u32>| async move {
    ///     io::Result::Ok(stream::iter(match after {
    ///         None => vec![Ok(1), Ok(2), Err(io::ErrorKind::ConnectionReset.into())],
    ///         Some(last) => vec![Ok(last + 1)],
    ///     }))
    /// };
    /// let events = FEED.stream_from(None, open, |event: &u32| Some(*event));
    /// assert_eq!(events.try_collect::<Vec<_>>().await.unwrap(), [1, 2, 3]);
    /// # }
    /// ```
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    pub fn stream_from<A, F, Fut, S, T, E, G, C>(
        &self,
        start: A,
        open: F,
        checkpoint: G,
    ) -> RunStream<
        '_,
        impl FnOnce() -> Reader<Fut, S, T, Following<A, G, C>> + Clone + use<A, F, Fut, S, T, E, G, C>,
        Reader<Fut, S, T, Following<A, G, C>>,
        T,
        E,
    >
    where
        A: Clone,
        F: FnOnce(A) -> Fut + Clone,
        Fut: Future<Output = Result<S, E>>,
        S: Stream<Item = Result<T, E>>,
        G: Fn(&T) -> Option<C> + Clone,
        C: Into<A>,
    {
        let (handover, latest) = (Handover::new(), Checkpoint::new(start));
        let of_attempts = handover.clone();
        let body = move || {
            Reader::new(
                open(latest.get()),
                of_attempts,
                latest.following(checkpoint, C::into),
            )
        };
        RunStream::new(Run::new(self, BodyKind::Resumable, body), handover)
    }
}

/// A stream made by [`Policy::stream`] or [`Policy::stream_from`], of `Result<T, Failure<E>>`.
///
/// It opens when it is first polled, reads nothing ahead, and ends after a failure. It
/// is `Unpin`. Dropping it closes the stream and gives back its permits.
///
/// Each hook of a [`Run`] that it has may be given once, in any order. The type parameters
/// cannot be named: return it as `impl Stream`.
///
/// # Panics
///
/// A method that gives it a hook or a setting panics if the stream has been polled.
#[must_use = "streams do nothing unless polled"]
pub struct RunStream<
    'p,
    F,
    Fut,
    T,
    E,
    B = Absent,
    A = Absent,
    L: ClaimCount = [(); 0],
    C = ByError,
    R = Absent,
> {
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    unstarted: Option<(Call<'p, F, Fut, T, E, B, A, L, C, R>, Handover<T>)>,
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    items: Option<Items<Call<'p, F, Fut, T, E, B, A, L, C, R>, T, Failure<E>>>,
}

type Call<'p, F, Fut, T, E, B, A, L, C, R> = Run<'p, F, Fut, End, E, B, A, L, OfItems<C, T>, R>;

impl<F, Fut, T, E, B, A, L: ClaimCount, C, R> Unpin for RunStream<'_, F, Fut, T, E, B, A, L, C, R> {}

impl<'p, F, Fut, T, E> RunStream<'p, F, Fut, T, E> {
    fn new(call: Run<'p, F, Fut, End, E>, handover: Handover<T>) -> Self {
        Self {
            unstarted: Some((
                call.with_classify(OfItems(ByError, handover.clone())),
                handover,
            )),
            items: None,
        }
    }
}

impl<'p, F, Fut, T, E, B, A, L: ClaimCount, C, R> RunStream<'p, F, Fut, T, E, B, A, L, C, R> {
    /// As [`Run::before_attempt`]: runs `hook` before each opening.
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    pub fn before_attempt<H: Hook<'p, (), E, M>, M>(
        self,
        hook: H,
    ) -> RunStream<'p, F, Fut, T, E, Given<'p, H, E, H::Timing>, A, L, C, R>
    where
        B: Vacant,
    {
        self.with(|call, _| call.before_attempt(hook))
    }

    /// As [`Run::admit`]: asks `hook` before each opening.
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    pub fn admit<H: Hook<'p, Verdict, E, M>, M>(
        self,
        hook: H,
    ) -> RunStream<'p, F, Fut, T, E, B, Given<'p, H, E, H::Timing>, L, C, R>
    where
        A: Vacant,
    {
        self.with(|call, _| call.admit(hook))
    }

    /// As [`Run::limit`]. Each opening takes permits, and holds them until its stream
    /// ends, fails or is dropped.
    pub fn limit<const N: usize>(
        self,
        limits: impl Limits<'p, N>,
    ) -> RunStream<'p, F, Fut, T, E, B, A, [(); N], C, R>
    where
        L: Vacant,
    {
        self.with(|call, _| call.limit(limits))
    }

    /// As [`Run::classify`], for an error of the opening or of the stream. It is never
    /// asked about an `Ok` item.
    pub fn classify<G>(self, classify: G) -> RunStream<'p, F, Fut, T, E, B, A, L, ByFunction<G>, R>
    where
        G: Fn(&Result<T, E>) -> Verdict + Clone,
        E: 'static,
        C: Vacant,
    {
        self.with(|call, items| call.with_classify(OfItems(ByFunction(classify), items.clone())))
    }

    /// As [`Run::on_retry`]: calls `on_retry` before each wait to reopen.
    pub fn on_retry<G>(self, on_retry: G) -> RunStream<'p, F, Fut, T, E, B, A, L, C, G>
    where
        G: FnMut(Option<&E>, Duration),
        R: Vacant,
    {
        self.with(|call, _| call.on_retry(on_retry))
    }

    /// As [`Run::key`]: uses the breaker and the budget of `key`.
    pub fn key(self, key: impl Hash) -> Self {
        self.with(|call, _| call.key(key))
    }

    /// As [`Run::repeatable`]. A stream is resumed only if it is repeatable.
    pub fn repeatable(self, repeatable: bool) -> Self {
        self.with(|call, _| call.repeatable(repeatable))
    }

    /// As [`Run::repeatable_if_unsent`].
    pub fn repeatable_if_unsent(self) -> Self {
        self.with(|call, _| call.repeatable_if_unsent())
    }

    fn with<B2, A2, L2: ClaimCount, C2, R2>(
        self,
        change: impl FnOnce(
            Call<'p, F, Fut, T, E, B, A, L, C, R>,
            &Handover<T>,
        ) -> Call<'p, F, Fut, T, E, B2, A2, L2, C2, R2>,
    ) -> RunStream<'p, F, Fut, T, E, B2, A2, L2, C2, R2> {
        let (call, handover) = (self.unstarted)
            .expect("a stream takes its hooks and settings before it is first polled");
        RunStream {
            unstarted: Some((change(call, &handover), handover)),
            items: None,
        }
    }
}

impl<'p, F, Fut, T, E, B, A, L: ClaimCount, C, R> Stream
    for RunStream<'p, F, Fut, T, E, B, A, L, C, R>
where
    Call<'p, F, Fut, T, E, B, A, L, C, R>: Future<Output = Result<End, Failure<E>>>,
{
    type Item = Result<T, Failure<E>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.items.is_none()
            && let Some((mut call, handover)) = self.unstarted.take()
        {
            handover.follow(call.plan());
            self.items = Some(Items::begin(call, handover));
        }
        (self.items.as_mut()).map_or(Poll::Ready(None), |items| Pin::new(items).poll_next(cx))
    }
}

impl<'p, F, Fut, T, E, B, A, L: ClaimCount, C, R> FusedStream
    for RunStream<'p, F, Fut, T, E, B, A, L, C, R>
where
    Call<'p, F, Fut, T, E, B, A, L, C, R>: Future<Output = Result<End, Failure<E>>>,
{
    fn is_terminated(&self) -> bool {
        self.items.as_ref().is_some_and(Items::is_terminated)
    }
}

impl<F, Fut, T, E, B, A, L: ClaimCount, C, R> fmt::Debug
    for RunStream<'_, F, Fut, T, E, B, A, L, C, R>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunStream").finish_non_exhaustive()
    }
}

/// Gives the end of a stream of `T` its verdict, where `C` classifies an item.
pub struct OfItems<C, T>(C, Handover<T>);

impl<C: Clone, T> Clone for OfItems<C, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

#[diagnostic::do_not_recommend]
impl<C: ClassifySlot<T, E>, T, E> ClassifySlot<End, E> for OfItems<C, T> {
    fn text(&self) -> Option<Text<E>> {
        self.0.text()
    }

    fn marker(error: &E) -> Option<&Marker> {
        C::marker(error)
    }

    fn outcome(&self, result: Result<End, E>) -> Outcome<End, E> {
        End::outcome(result, |failed| self.0.outcome(failed))
    }

    fn report_early(&self, permits: &mut impl Held) {
        self.1.report_item(permits);
    }
}
