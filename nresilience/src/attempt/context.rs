//! What code knows without being told: its criticality, its deadline, and the
//! attempts that it runs in.
//!
//! They are thread-locals, set for the length of each poll and restored after,
//! which is how a task-local works. tokio's would need a second copy of its value
//! in every future.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::shared_footprint::{Point, SharedFootprint};
use crate::control::timeout::{CallTime, Step};
use crate::elapsed::Elapsed;
use crate::machine::RunningAttempt;
use crate::policy::KeyId;
use crate::sandbox::FaultRule;
use crate::time::Stopwatch;
use crate::timestamp::Timestamp;
use crate::{Criticality, Verdict};

/// An attempt, with what the code inside it needs to know of its call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(crate) watch: Stopwatch,
    pub(crate) attempt: RunningAttempt,
    pub(crate) time: CallTime,
    pub(crate) previous: Option<Verdict>,
    /// The attempt's number, as the caller knows it.
    pub(crate) number: u32,
    /// Where the caller of `failover` listed the attempt's target.
    pub(crate) target: u32,
    /// What tells its call from others, if that waits out rejections. Otherwise zero.
    pub(crate) waiter: usize,
    /// The id of the breaker whose probe it is, or zero.
    pub(crate) probe_of: usize,
    pub(crate) key: Option<KeyId>,
    pub(crate) faults: FaultRule,
    pub(crate) has_fallback: bool,
    pub(crate) ambient_deadline: bool,
    #[cfg(feature = "tonic")]
    pub(crate) is_stream: bool,
    /// Whether it is being dropped for a timeout, whose allowance is in `time`.
    pub(crate) timed_out: bool,
}

/// An attempt that the code runs in.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) frame: Frame,
    /// If there is one, it holds the attempt's footprint in place of the frame.
    pub(super) shared: Option<Arc<SharedFootprint>>,
    /// How much progress its call had made when the code branched off.
    pub(super) point: Point,
}

#[derive(Debug)]
pub(super) enum Enclosing {
    /// It is being polled, further up this thread's stack.
    Here(Entry),
    /// It spawned this task.
    Inherited(Arc<Entry>),
}

/// What scopes set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ambient {
    pub(super) criticality: Criticality,
    /// The nearest deadline of a scope.
    pub(super) deadline: Timestamp,
    /// Whether that is the one which a handler was given by its caller.
    pub(super) deadline_is_callers: bool,
    /// The nearest end of an attempt in another task, and the allowance of its call.
    pub(super) attempt: (Timestamp, Elapsed),
}

/// What every call touches. It has no destructor, so it is the cheaper to reach.
pub(super) struct Context {
    pub(super) ambient: Cell<Ambient>,
    innermost: RefCell<Option<Frame>>,
    /// Whether `Nested` may hold anything.
    is_nested: Cell<bool>,
}

pub(super) struct Nested {
    /// From the outermost, without the innermost.
    pub(super) enclosing: Vec<Enclosing>,
    /// That of the innermost.
    pub(super) shared: Option<Arc<SharedFootprint>>,
}

thread_local! {
    static CONTEXT: Context = const {
        Context {
            ambient: Cell::new(Ambient::NONE),
            innermost: RefCell::new(None),
            is_nested: Cell::new(false),
        }
    };
    static NESTED: RefCell<Nested> = const { RefCell::new(Nested::EMPTY) };
}

impl Ambient {
    pub(super) const NONE: Self = Self {
        criticality: Criticality::Critical,
        deadline: Timestamp::NEVER,
        deadline_is_callers: false,
        attempt: (Timestamp::NEVER, Elapsed::NEVER),
    };
}

impl Nested {
    pub(super) const EMPTY: Self = Self {
        enclosing: Vec::new(),
        shared: None,
    };
}

impl Enclosing {
    pub(super) fn entry(&self) -> &Entry {
        match self {
            Self::Here(entry) => entry,
            Self::Inherited(entry) => entry,
        }
    }
}

/// Not `CONTEXT.with`, which the compiler often fails to inline.
#[inline(always)]
pub(super) fn with<R>(action: impl FnOnce(&Context) -> R) -> R {
    match CONTEXT.try_with(action) {
        Ok(result) => result,
        Err(_) => unreachable!("a thread-local without a destructor is never destroyed"),
    }
}

/// No code of the user's runs in `action`. While a thread exits, attempts see none around them.
#[inline]
pub(super) fn with_nested<R>(action: impl FnOnce(&mut Nested) -> R) -> R {
    let run = |nested: &mut Nested| {
        let result = action(nested);
        let is_nested = !nested.enclosing.is_empty() || nested.shared.is_some();
        with(|context| context.is_nested.set(is_nested));
        result
    };
    match NESTED.try_with(|_| ()) {
        Ok(()) => NESTED.with_borrow_mut(run),
        Err(_) => run(&mut { Nested::EMPTY }),
    }
}

#[inline]
pub(super) fn is_nested() -> bool {
    with(|context| context.is_nested.get())
}

/// Reads or changes the innermost attempt in place: a copy costs as much as reading the clock.
#[inline(always)]
pub(super) fn with_innermost<R>(action: impl FnOnce(&mut Option<Frame>) -> R) -> R {
    with(|context| action(&mut context.innermost.borrow_mut()))
}

#[inline]
pub(super) fn innermost() -> Option<Frame> {
    with_innermost(|innermost| *innermost)
}

#[inline]
pub(super) fn is_in_attempt() -> bool {
    with_innermost(|innermost| innermost.is_some())
}

/// How many attempts the code runs in.
pub(super) fn depth() -> usize {
    with_nested(|nested| nested.enclosing.len()) + usize::from(is_in_attempt())
}

/// Whether the end of a wait for permits would be the same for a later attempt.
pub(crate) fn is_last_chance() -> bool {
    let is_queued = |frame: &Frame| frame.attempt.time.step == Step::Queue;
    (innermost().filter(is_queued)).is_some_and(|frame| frame.time.deadline != Elapsed::NEVER)
}

/// Whether the innermost call waits where another would be rejected.
pub(crate) fn waits_for_rejection() -> bool {
    innermost().is_some_and(|frame| frame.waiter != 0)
}

/// Where the caller of `failover` listed the target of the innermost attempt.
pub(crate) fn target() -> usize {
    with_innermost(|frame| frame.as_ref().map_or(0, |frame| frame.target as usize))
}

/// When the innermost call must end.
pub(crate) fn call_deadline() -> Timestamp {
    innermost().map_or(Timestamp::NEVER, |frame| {
        frame.watch.timestamp(frame.time.deadline)
    })
}

/// Whether the nearest deadline of a scope is the one which a handler was given by its caller.
pub(crate) fn deadline_is_callers() -> bool {
    with(|context| context.ambient.get().deadline_is_callers)
}

impl Frame {
    /// The `number` of a frame that stands for an attempt in another process.
    pub(super) const HANDLER: u32 = 0;

    pub(super) fn is_handler(&self) -> bool {
        self.number == Self::HANDLER
    }

    pub(super) fn end(&self) -> Timestamp {
        self.watch.timestamp(self.attempt.time.end(self.time))
    }
}

/// An attempt is the innermost until this is left or dropped.
pub(crate) struct Entered {
    has_outer: bool,
}

impl Entered {
    #[inline(always)]
    pub(crate) fn new(frame: Frame) -> Self {
        let has_outer = with_innermost(|innermost| {
            let has_outer = innermost.as_ref().inspect(|outer| push(outer)).is_some();
            *innermost = Some(frame);
            has_outer
        });
        Self { has_outer }
    }

    /// Says how far the attempt has already come.
    #[inline(always)]
    pub(crate) fn resume(&self, attempt: &RunningAttempt) {
        with_innermost(|frame| frame.iter_mut().for_each(|frame| frame.attempt = *attempt));
    }

    pub(crate) fn share(&self, shared: &Arc<SharedFootprint>) {
        with_nested(|nested| nested.shared = Some(shared.clone()));
    }

    /// Whether no attempt is around it, and it has spawned no task.
    #[inline]
    pub(crate) fn is_alone(&self) -> bool {
        !is_nested()
    }

    /// Leaves an attempt that [is alone](Self::is_alone), and forgets how far it had come.
    #[inline(always)]
    pub(crate) fn forget(self) {
        let _ = ManuallyDrop::new(self);
        with_innermost(|innermost| *innermost = None);
    }

    /// Reads the attempt as it now stands.
    #[inline(always)]
    pub(crate) fn read<R>(&self, read: impl FnOnce(&Frame) -> R) -> Option<R> {
        with_innermost(|innermost| innermost.as_ref().map(read))
    }

    /// Gives the footprint that the attempt shares with other tasks.
    #[inline(always)]
    pub(crate) fn leave(self) -> Option<Arc<SharedFootprint>> {
        ManuallyDrop::new(self).restore()
    }

    #[inline(always)]
    fn restore(&self) -> Option<Arc<SharedFootprint>> {
        with_innermost(|innermost| *innermost = None);
        is_nested().then(|| pop(self.has_outer)).flatten()
    }
}

impl Drop for Entered {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        self.restore();
    }
}

#[inline(never)]
fn push(outer: &Frame) {
    with_nested(|nested| {
        let (frame, shared) = (*outer, nested.shared.take());
        nested.enclosing.push(Enclosing::Here(Entry {
            frame,
            shared,
            point: Point::LATEST,
        }));
    });
}

#[inline(never)]
fn pop(has_outer: bool) -> Option<Arc<SharedFootprint>> {
    with_nested(|nested| match nested.enclosing.pop_if(|_| has_outer) {
        Some(Enclosing::Here(outer)) => {
            with_innermost(|innermost| *innermost = Some(outer.frame));
            std::mem::replace(&mut nested.shared, outer.shared)
        }
        _ => nested.shared.take(),
    })
}
