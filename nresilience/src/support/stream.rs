//! The stream of an annotated function.
//!
//! The expansion makes the call as for any function, and returns the items that its
//! attempts hand over. Either the call moves into the stream with all the arguments, or
//! it stays in the function until its first item, and only its [`Rest`] moves.

use std::future::{Ready, poll_fn, ready};
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::{FusedStream, Stream};
use pin_project_lite::pin_project;

use crate::Failure;
use crate::attempt::permit::{Held, settle::Holding};
use crate::attempt::{Outcome, step};
pub use crate::drive::stream::Rest;
use crate::drive::stream::{End, Handover, Items, Last, Reader};
use crate::drive::{Execution, Operation};
use crate::policy::Plan;

/// The type of a stream's items, in a function that returns `Returned`.
#[diagnostic::on_unimplemented(
    message = "the items of this stream must be `Result<T, E>`, where `E` is the function's own error",
    label = "they are `{Self}`",
    note = "convert another error with `map_err` or `err_into` of `futures_util::TryStreamExt`"
)]
pub trait StreamItem<T, E, Returned>: Sized {
    fn channel(item: PhantomData<Self>) -> Channel<Self, T, E>;
}

#[diagnostic::do_not_recommend]
impl<T, E, S> StreamItem<T, E, Result<S, E>> for Result<T, E> {
    fn channel(_: PhantomData<Self>) -> Channel<Self, T, E> {
        Channel {
            handover: Handover::new(),
            to_result: |item| item,
            from_result: |result| result,
        }
    }
}

/// A stream that is not written as `impl Stream`. `Same` is `Self`: where the trait is
/// missing it is unknown, and so adds no second error.
#[diagnostic::on_unimplemented(
    message = "with `stream` or `resume` the function returns a stream of its own, which cannot be a `{Self}`",
    label = "write `impl Stream<Item = Result<T, E>>`, or a `Pin<Box<dyn Stream<...>>>` such as `BoxStream`"
)]
pub trait BoxedStream<Item, Same>: Sized {
    fn item() -> PhantomData<Item> {
        PhantomData
    }

    fn to_same(self) -> Same;
    fn from_same(same: Same) -> Self;
}

#[diagnostic::do_not_recommend]
impl<S: Stream<Item = Item> + ?Sized, Item> BoxedStream<Item, Self> for Pin<Box<S>> {
    fn to_same(self) -> Self {
        self
    }

    fn from_same(same: Self) -> Self {
        same
    }
}

/// Carries items of the written type `I`, which is `Result<T, E>`. It holds the proof
/// of that as functions, so that only one place needs the bound.
pub struct Channel<I, T, E> {
    handover: Handover<T>,
    to_result: fn(I) -> Result<T, E>,
    from_result: fn(Result<T, E>) -> I,
}

impl<I, T, E> Channel<I, T, E> {
    /// The other end.
    #[must_use]
    pub fn share(&self) -> Self {
        Self {
            handover: self.handover.clone(),
            ..*self
        }
    }

    pub fn follow<'p>(&self, plan: Plan<'p>) -> Plan<'p> {
        self.handover.follow(&plan);
        plan
    }

    /// Tells a closure what it takes.
    pub fn of_item<C, G: FnMut(&T) -> Option<C>>(&self, of_item: G) -> G {
        of_item
    }

    /// Reads the stream that the body gave.
    #[expect(clippy::type_complexity, reason = "only an expansion sees it")]
    pub fn read<S: Stream<Item = I>, K>(
        &self,
        opened: Result<S, E>,
        checkpoints: K,
    ) -> Reader<Ready<Result<Map<S, I, Result<T, E>>, E>>, Map<S, I, Result<T, E>>, T, K> {
        let map = self.to_result;
        let opened = opened.map(|stream| Map { stream, map });
        Reader::new(ready(opened), self.handover.clone(), checkpoints)
    }

    /// Awaits `reader`, which can settle `permits`.
    pub fn holding<'a, P: Held, R: Future>(
        &'a self,
        permits: &'a mut P,
        reader: R,
    ) -> Reading<'a, P, R, T> {
        Reading {
            holding: step::holding(permits, reader),
            handover: &self.handover,
        }
    }

    /// As [`End::outcome`], for a `classify` that takes an item.
    pub fn outcome<Own>(
        &self,
        result: Result<End, Own>,
        classify: impl FnOnce(Result<T, Own>) -> Outcome<T, Own>,
    ) -> Outcome<End, Own> {
        End::outcome(result, classify)
    }

    /// Runs `call` until its stream is open or, with `first_item`, has an item to give.
    #[expect(clippy::type_complexity, reason = "only an expansion sees it")]
    pub fn start<Call: Future<Output = Result<End, E>>>(
        self,
        call: Call,
        first_item: bool,
    ) -> impl Future<Output = Result<Map<Items<Call, T, E>, Result<T, E>, I>, E>> {
        let (mut stream, map) = (Items::begin(call, self.handover), self.from_result);
        async move {
            poll_fn(|cx| stream.poll_start(first_item, cx)).await?;
            Ok(Map { stream, map })
        }
    }

    /// Runs `call` until it has an item to give, and returns a stream that has only its
    /// `rest`. `convert` gives a failure the written type.
    #[expect(clippy::type_complexity, reason = "only an expansion sees it")]
    pub fn start_and_detach<'p, O, Opening, Fut, Own>(
        self,
        call: Execution<'p, O, Opening, End, Own>,
        rest: &Rest<Fut>,
        convert: fn(Result<T, Failure<Own>>) -> Result<T, E>,
    ) -> impl Future<Output = Result<Map<Detached<'p, Fut, T, Own, E>, Result<T, E>, I>, E>>
    where
        O: Operation<Opening, Own>,
        Opening: Future<Output = Outcome<End, Own>>,
        Fut: Future<Output = Outcome<End, Own>>,
    {
        let (mut items, map) = (Items::begin(call, self.handover), self.from_result);
        async move {
            if let Err(failure) = poll_fn(|cx| items.poll_start(true, cx)).await {
                convert(Err(failure))?;
            }
            let stream = Map {
                stream: rest.take_over(items),
                map: convert,
            };
            Ok(Map { stream, map })
        }
    }
}

/// The checkpoint of an item, for an argument of the type `A`.
#[diagnostic::on_unimplemented(
    message = "a checkpoint of `{Self}` cannot become the argument that `resume` names, which is `{A}`",
    label = "this must give `Some(checkpoint)`, where the checkpoint is `Into<{A}>`"
)]
pub trait IntoArgument<A> {
    fn convert(self) -> A;
}

#[diagnostic::do_not_recommend]
impl<C: Into<A>, A> IntoArgument<A> for C {
    fn convert(self) -> A {
        self.into()
    }
}

pin_project! {
    /// The future of [`Channel::holding`]. As an `async fn`, rustc would fail to prove it `Send`.
    pub struct Reading<'a, P: Held, R, T> {
        #[pin]
        holding: Holding<'a, P, R>,
        handover: &'a Handover<T>,
    }
}

impl<P: Held, R: Future, T> Future for Reading<'_, P, R, T> {
    type Output = R::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R::Output> {
        let mut this = self.project();
        let polled = this.holding.as_mut().poll(cx);
        this.handover.report_item(this.holding.permits());
        polled
    }
}

type Detached<'p, Fut, T, Own, E> =
    Map<Items<Last<'p, Fut, Own>, T, Failure<Own>>, Result<T, Failure<Own>>, Result<T, E>>;

pin_project! {
    pub struct Map<S, From, To> {
        #[pin]
        stream: S,
        map: fn(From) -> To,
    }
}

impl<S: Stream<Item = From>, From, To> Stream for Map<S, From, To> {
    type Item = To;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<To>> {
        let this = self.project();
        this.stream.poll_next(cx).map(|item| item.map(*this.map))
    }
}

impl<S: FusedStream<Item = From>, From, To> FusedStream for Map<S, From, To> {
    fn is_terminated(&self) -> bool {
        self.stream.is_terminated()
    }
}

/// So that `unwrap_err` can be called on a function that returns `impl Stream + Debug`.
impl<S, From, To> std::fmt::Debug for Map<S, From, To> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
