//! Calling under a policy without the attribute.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::failover::Targets;
use super::{Execution, Operation};
use crate::attempt::hook::Hook;
use crate::attempt::hook_slots::{
    Absent, ByError, ByFunction, ByValue, ClaimCount, ClassifySlot, Given, OnRetry, Slot, Vacant,
};
use crate::attempt::steps_future::{Hooks, Steps};
use crate::failure::Summary;
use crate::limit::{Claims, Limits};
use crate::machine::BodyKind;
use crate::policy::{Overrides, Plan};
use crate::repeatable::Repeatable;
use crate::{Classify, Failure, Policy, Report, Verdict};

impl Policy {
    /// Calls `body` under this policy. The result is a future, with the hooks as its methods.
    ///
    /// The closure is cloned for each attempt: what it borrows is shared between
    /// attempts, and what it moves is copied. Its error must be
    /// [`Classify`](trait@Classify), unless [`classify`](Run::classify) is given.
    /// It cannot borrow mutably: use the attribute, which can, or lend the value
    /// through a `tokio::sync::Mutex`.
    ///
    /// ```
    /// use nresilience::{Criticality, Failure, Policy, Verdict};
    /// use std::io;
    ///
    /// static STOCK: Policy = Policy::http().name("stock").build();
    ///
    /// fn shed_backfills() -> Verdict {
    ///     match Criticality::current() {
    ///         Criticality::Sheddable => Verdict::refused(),
    ///         _ => Verdict::OK,
    ///     }
    /// }
    ///
    /// async fn count(item: &str) -> io::Result<usize> {
    ///     Ok(item.len())
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> io::Result<()> {
    /// let call = STOCK.run(|| count("bolts")).admit(shed_backfills);
    /// assert_eq!(call.await.map_err(Failure::flatten)?, 5);
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn run<F, Fut, T, E>(&self, body: F) -> Run<'_, F, Fut, T, E>
    where
        F: FnOnce() -> Fut,
        F: Clone, // Cloned for each attempt. For a `&mut`, use `#[resilient]` or a `Mutex`. Borrow anything else.
        Fut: Future<Output = Result<T, E>>,
    {
        Run::new(self, BodyKind::Plain, body)
    }
}

/// The body and the hooks of a [`Run`].
struct Parts<F, H, R> {
    body: F,
    hooks: H,
    on_retry: R,
}

/// They are gone only from a call that has been given another hook, and so replaced.
impl<'p, F: Clone, Fut, E, H: Clone, L: Claims, R: OnRetry<E>>
    Operation<Steps<'p, F, Fut, E, H, L>, E> for Option<Parts<F, H, R>>
{
    #[inline]
    fn attempt(&mut self) -> Steps<'p, F, Fut, E, H, L> {
        let parts = self.as_ref().expect("a call that is polled has its parts");
        Steps::new(parts.body.clone(), parts.hooks.clone())
    }

    fn retrying(&mut self, error: Option<&E>, delay: Duration) {
        if let Some(parts) = self {
            parts.on_retry.call(error, delay);
        }
    }
}

impl<'p, F, Fut, T, E> Run<'p, F, Fut, T, E> {
    #[inline]
    pub(super) fn new(policy: &'p Policy, kind: BodyKind, body: F) -> Self {
        let hooks = Hooks {
            before: Absent,
            admit: Absent,
            claims: [],
            classify: ByError,
        };
        let parts = Parts {
            body,
            hooks,
            on_retry: Absent,
        };
        Self {
            execution: Execution::new(Plan::new(policy), kind, false, Some(parts)),
        }
    }
}

pin_project! {
    /// A call made by [`Policy::run`]: a future of `Result<T, Failure<E>>`. One from
    /// [`Policy::blocking`] has the same hooks, and is made with [`call`](Run::call).
    ///
    /// Each hook may be given once, in any order. An attempt runs
    /// `before_attempt`, `admit`, `limit` and the body, in that order. Dropping
    /// the future cancels the call at once.
    ///
    /// The type parameters after `E` record the hooks. They cannot be named, and
    /// more may follow: return a call as `impl Future`.
    #[must_use = "a call does nothing until it is awaited, or made with `call`"]
    pub struct Run<'p, F, Fut, T, E, B = Absent, A = Absent, L: ClaimCount = [(); 0], C = ByError, R = Absent> {
        #[pin]
        execution: Execution<'p, Option<Parts<F, Hooks<B, A, L::Claims<'p>, C>, R>>, Steps<'p, F, Fut, E, Hooks<B, A, L::Claims<'p>, C>, L::Claims<'p>>, T, E>,
    }
}

impl<'p, F, Fut, T, E, B, A, L: ClaimCount, C, R> Run<'p, F, Fut, T, E, B, A, L, C, R> {
    /// Runs `hook` before each attempt, the first included: to refresh a token, say.
    ///
    /// It takes nothing or `&Attempt`, may be async, and gives `()` or
    /// `Result<(), G>` where `E: From<G>`. Only the deadline bounds it. Its error
    /// is not classified: it ends the call as permanent.
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    pub fn before_attempt<H: Hook<'p, (), E, M>, M>(
        self,
        hook: H,
    ) -> Run<'p, F, Fut, T, E, Given<'p, H, E, H::Timing>, A, L, C, R>
    where
        B: Vacant,
    {
        let before = Given {
            hook,
            ask: H::ask,
            timing: PhantomData,
        };
        self.with_hooks(|old| Hooks {
            before,
            admit: old.admit,
            claims: old.claims,
            classify: old.classify,
        })
    }

    /// Asks `hook` whether each attempt may run.
    ///
    /// It takes nothing or `&Attempt`, may be async, and gives a [`Verdict`] or
    /// `Result<Verdict, G>` where `E: From<G>`. Any verdict but Ok, and any error,
    /// skips the body and is treated as if the body had produced it. A
    /// synchronous hook allocates nothing. A closure must write the type of its
    /// argument: `|attempt: &Attempt| ..`.
    #[expect(clippy::type_complexity, reason = "it records the hooks")]
    pub fn admit<H: Hook<'p, Verdict, E, M>, M>(
        self,
        hook: H,
    ) -> Run<'p, F, Fut, T, E, B, Given<'p, H, E, H::Timing>, L, C, R>
    where
        A: Vacant,
    {
        let admit = Given {
            hook,
            ask: H::ask,
            timing: PhantomData,
        };
        self.with_hooks(|old| Hooks {
            before: old.before,
            admit,
            claims: old.claims,
            classify: old.classify,
        })
    }

    /// Makes each attempt hold a permit of a [`Limiter`](crate::Limiter), or of
    /// several: `[REQUESTS.weight(1), TOKENS.weight(n)]`.
    pub fn limit<const N: usize>(
        self,
        limits: impl Limits<'p, N>,
    ) -> Run<'p, F, Fut, T, E, B, A, [(); N], C, R>
    where
        L: Vacant,
    {
        let claims = limits.into_claims();
        self.with_hooks(|old| Hooks {
            before: old.before,
            admit: old.admit,
            claims,
            classify: old.classify,
        })
    }

    /// Gives each result its verdict, in place of [`Classify`](trait@Classify).
    ///
    /// The library's own refusal never reaches `classify`, if `E` is the
    /// library's `Error`, an `io::Error`, an erased error, or a type that derives
    /// `Classify` or is [registered](crate::register_error). The executor cannot
    /// look inside any other type here, so there `classify` must pass on the
    /// verdict of a library error itself.
    pub fn classify<G>(self, classify: G) -> Run<'p, F, Fut, T, E, B, A, L, ByFunction<G>, R>
    where
        G: Fn(&Result<T, E>) -> Verdict + Clone,
        E: 'static,
        C: Vacant,
    {
        self.with_classify(ByFunction(classify))
    }

    /// Asks values for a verdict too, so that a 503 response is retried. If the
    /// last attempt gives such a value, it comes back as `Ok`.
    pub fn classify_ok(self) -> Run<'p, F, Fut, T, E, B, A, L, ByValue, R>
    where
        T: Classify,
        C: Vacant,
    {
        self.with_classify(ByValue)
    }

    /// Calls `on_retry` before each wait, with the delay and the attempt's own
    /// error if it has one. In it, [`Attempt::current`](crate::Attempt::current) is the
    /// attempt that failed.
    pub fn on_retry<G>(self, on_retry: G) -> Run<'p, F, Fut, T, E, B, A, L, C, G>
    where
        G: FnMut(Option<&E>, Duration),
        R: Vacant,
    {
        self.map(|Parts { body, hooks, .. }| Parts {
            body,
            hooks,
            on_retry,
        })
    }

    /// Uses the breaker, budget and latency estimates of `key`, such as a tenant
    /// or a shard, instead of those that all calls share.
    ///
    /// Keys are told apart by their hash, so use one type for them: `"a"` and
    /// `String::from("a")` are one key, but `1_u32` and `1_u64` are two.
    pub fn key(mut self, key: impl Hash) -> Self {
        self.execution.plan().set_key_value(key);
        self
    }

    /// As [`PolicyBuilder::repeatable`](crate::PolicyBuilder::repeatable), for this
    /// call alone, so that reads and writes can share a policy.
    pub fn repeatable(self, repeatable: bool) -> Self {
        self.with_repeatable(Repeatable::from_bool(repeatable))
    }

    /// As [`PolicyBuilder::repeatable_if_unsent`](crate::PolicyBuilder::repeatable_if_unsent),
    /// for this call alone.
    pub fn repeatable_if_unsent(self) -> Self {
        self.with_repeatable(Repeatable::IfUnsent)
    }

    pub(super) fn with_targets(mut self, targets: Targets) -> Self {
        self.execution.fail_over(targets);
        self
    }

    fn with_repeatable(mut self, repeatable: Repeatable) -> Self {
        self.execution.plan().overrides = Some(Overrides::only_repeatable(repeatable));
        self
    }

    /// Gives a [`Report`] for a call that ends in `Ok`: its value, why it stopped
    /// and its attempts.
    pub fn report(self) -> Reported<Self> {
        Reported { run: self }
    }

    pub(super) fn plan(&mut self) -> &mut Plan<'p> {
        self.execution.plan()
    }

    pub(super) fn with_classify<C2>(self, classify: C2) -> Run<'p, F, Fut, T, E, B, A, L, C2, R> {
        self.with_hooks(|old| Hooks {
            before: old.before,
            admit: old.admit,
            claims: old.claims,
            classify,
        })
    }

    #[inline]
    fn with_hooks<B2, A2, L2: ClaimCount, C2>(
        self,
        change: impl FnOnce(Hooks<B, A, L::Claims<'p>, C>) -> Hooks<B2, A2, L2::Claims<'p>, C2>,
    ) -> Run<'p, F, Fut, T, E, B2, A2, L2, C2, R> {
        self.map(|old| Parts {
            body: old.body,
            hooks: change(old.hooks),
            on_retry: old.on_retry,
        })
    }

    pub(super) fn map_body<F2>(
        self,
        change: impl FnOnce(F) -> F2,
    ) -> Run<'p, F2, Fut, T, E, B, A, L, C, R> {
        self.map(|old| Parts {
            body: change(old.body),
            hooks: old.hooks,
            on_retry: old.on_retry,
        })
    }

    #[inline]
    fn map<F2, B2, A2, L2: ClaimCount, C2, R2>(
        self,
        change: impl FnOnce(
            Parts<F, Hooks<B, A, L::Claims<'p>, C>, R>,
        ) -> Parts<F2, Hooks<B2, A2, L2::Claims<'p>, C2>, R2>,
    ) -> Run<'p, F2, Fut, T, E, B2, A2, L2, C2, R2> {
        Run {
            execution: self.execution.map(|parts| parts.take().map(change)),
        }
    }
}

impl<'p, F, Fut, T, E, B, A, C, R, const N: usize> Future
    for Run<'p, F, Fut, T, E, B, A, [(); N], C, R>
where
    F: FnOnce() -> Fut + Clone,
    Fut: Future<Output = Result<T, E>>,
    B: Slot<'p, E>,
    A: Slot<'p, E>,
    C: ClassifySlot<T, E>,
    R: OnRetry<E>,
{
    type Output = Result<T, Failure<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = self.project().execution.poll(cx);
        polled.map_err(|failure| failure.tell_own_error(C::marker))
    }
}

impl<F, Fut, T, E, B, A, L: ClaimCount, C, R> fmt::Debug for Run<'_, F, Fut, T, E, B, A, L, C, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").finish_non_exhaustive()
    }
}

pin_project! {
    /// The future of [`Run::report`].
    #[derive(Debug)]
    #[must_use = "a call does nothing until it is awaited, or made with `call`"]
    pub struct Reported<Run> {
        #[pin]
        pub(super) run: Run,
    }
}

impl<'p, F, Fut, T, E, B, A, C, R, const N: usize> Future
    for Reported<Run<'p, F, Fut, T, E, B, A, [(); N], C, R>>
where
    F: FnOnce() -> Fut + Clone,
    Fut: Future<Output = Result<T, E>>,
    B: Slot<'p, E>,
    A: Slot<'p, E>,
    C: ClassifySlot<T, E>,
    R: OnRetry<E>,
{
    type Output = Result<Report<T>, Failure<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut summary = Summary::unknown();
        let polled = self
            .project()
            .run
            .project()
            .execution
            .poll_reporting(cx, Some(&mut summary));
        let polled = polled.map_err(|failure| failure.tell_own_error(C::marker));
        polled.map_ok(|value| Report { value, summary })
    }
}
