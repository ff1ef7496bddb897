//! Entering an attempt for the length of a poll, and leaving it.

use super::{Frame, inherited, is_in_attempt, with};
use crate::time::Stopwatch;
use crate::timestamp::Timestamp;

/// The attempt around the innermost one, if there is one.
///
/// It is the caller's local, not a field of a guard: moving it costs as much as reading the clock.
pub(crate) struct Saved(Option<Outer>);

struct Outer {
    watch: Stopwatch,
    frame: Frame,
    /// The nearest bound of the attempts around this one.
    enclosing: Timestamp,
}

impl Saved {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub(crate) fn is_outermost(&self) -> bool {
        self.0.is_none()
    }

    /// Makes `frame` the innermost attempt. A guard must see to [`leave`](Self::leave).
    #[inline(always)]
    pub(crate) fn enter(&mut self, watch: Stopwatch, frame: &Frame) {
        if is_in_attempt() {
            self.save();
        }
        set(watch, frame);
    }

    /// Writes back how far the innermost attempt has come, and leaves it.
    #[inline(always)]
    pub(crate) fn leave(&self, frame: &mut Frame) {
        with(|ambient| frame.catch_up(&ambient.frame.get()));
        match &self.0 {
            None => leave_outermost(),
            Some(outer) => outer.restore(),
        }
    }

    #[cold]
    #[inline(never)]
    fn save(&mut self) {
        let nearest = inherited().attempt;
        self.0 = Some(with(|ambient| Outer {
            watch: ambient.watch.get(),
            frame: ambient.frame.get(),
            enclosing: ambient.enclosing.replace(nearest),
        }));
    }
}

impl Outer {
    #[cold]
    #[inline(never)]
    fn restore(&self) {
        set(self.watch, &self.frame);
        with(|ambient| ambient.enclosing.set(self.enclosing));
    }
}

/// Leaves an attempt that has none around it, and forgets how far it had come.
#[inline(always)]
pub(crate) fn leave_outermost() {
    with(|ambient| ambient.watch.set(Stopwatch::STOPPED));
}

#[inline(always)]
fn set(watch: Stopwatch, frame: &Frame) {
    with(|ambient| ambient.watch.set(watch));
    with(|ambient| ambient.frame.set(*frame));
}

/// Runs `action` with `frame` as the innermost attempt.
pub(crate) fn within<R>(watch: Stopwatch, frame: &mut Frame, action: impl FnOnce() -> R) -> R {
    struct Entered<'a>(&'a mut Frame, Saved);

    impl Drop for Entered<'_> {
        fn drop(&mut self) {
            self.1.leave(self.0);
        }
    }

    let mut entered = Entered(frame, Saved::new());
    entered.1.enter(watch, entered.0);
    action()
}
