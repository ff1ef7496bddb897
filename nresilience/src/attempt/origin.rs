//! The context of a call that can outlive the code that began it, as a stream can.

use std::mem;
use std::sync::Arc;

use super::context::{self, Ambient, Enclosing, Entry, Frame, Nested};
use super::nesting;
use super::permit::settle;
use crate::time::Stopwatch;

/// The scopes and the attempts that a call began in.
///
/// The call stays nested in those attempts wherever it is polled, and in no other, so
/// whatever it claims is ended where it was claimed. Their time bounds are left out:
/// an attempt that still holds the call drops it, and one that returned it is over.
pub(crate) struct Origin {
    ambient: Ambient,
    innermost: Option<Frame>,
    nested: Nested,
    grants: settle::Inherited,
}

/// Outside any scope or attempt.
impl Default for Origin {
    fn default() -> Self {
        Self {
            ambient: Ambient::NONE,
            innermost: None,
            nested: Nested::EMPTY,
            grants: settle::Inherited::default(),
        }
    }
}

impl Origin {
    pub(crate) fn current() -> Self {
        let unbounded =
            |attempt: Arc<Entry>| copy(&attempt, |frame| frame.watch = Stopwatch::STOPPED);
        let attempts = nesting::share_attempts().into_iter();
        Self {
            ambient: Ambient {
                attempt: Ambient::NONE.attempt,
                ..context::with(|context| context.ambient.get())
            },
            innermost: None,
            nested: Nested {
                enclosing: attempts.map(unbounded).collect(),
                shared: None,
            },
            grants: settle::Inherited::current(),
        }
    }

    /// Runs `work` in this context, in place of the thread's.
    pub(crate) fn run<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.swap();
        let _restore = (self.grants.enter(), Restore(self));
        work()
    }

    /// As [`run`](Self::run), to drop the call. It still learns of a timeout that is the cause.
    pub(crate) fn run_drop(&mut self, drop: impl FnOnce()) {
        let last = (self.nested.enclosing.iter_mut()).rfind(|it| !it.entry().frame.is_handler());
        if let (Some(allowance), Some(last)) = (nesting::timeout(), last) {
            *last = copy(last.entry(), |frame| {
                (frame.timed_out, frame.time.allowance) = (true, allowance);
            });
        }
        self.run(drop);
    }

    fn swap(&mut self) {
        self.ambient = context::with(|context| context.ambient.replace(self.ambient));
        context::with_innermost(|innermost| mem::swap(innermost, &mut self.innermost));
        context::with_nested(|nested| mem::swap(nested, &mut self.nested));
    }
}

fn copy(attempt: &Entry, change: impl FnOnce(&mut Frame)) -> Enclosing {
    let (mut frame, shared) = (attempt.frame, attempt.shared.clone());
    change(&mut frame);
    Enclosing::Inherited(Arc::new(Entry {
        frame,
        shared,
        ..*attempt
    }))
}

struct Restore<'a>(&'a mut Origin);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        self.0.swap();
    }
}
