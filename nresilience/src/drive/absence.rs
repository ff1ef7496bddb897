//! The time for which a stream could have gone on, but its consumer did not poll it.
//!
//! A consumer that merges streams, or reads one in a `select!`, leaves it in the middle of a
//! wait to handle something else. That time shows as the gap between a wake and the next poll.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use crate::sync::lock;
use crate::time;
use crate::timestamp::Timestamp;

/// A shorter gap is only the task's wait for a thread.
const SHORTEST: Duration = Duration::from_millis(50);

thread_local! {
    static CURRENT: Cell<Option<Absence>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(super) struct Absence {
    from: Timestamp,
    pub(super) until: Timestamp,
}

impl Absence {
    /// The one that ended with the poll in which this code runs.
    pub(super) fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// How much of it came after `start`.
    pub(super) fn after(self, start: Timestamp) -> Duration {
        self.until.since(self.from.max(start))
    }
}

/// Measures the absences of one consumer.
pub(super) struct Attendance {
    wakes: Arc<Wakes>,
    waker: Waker,
    /// When the consumer was last told to wait, unless it has polled since.
    left: Option<Timestamp>,
}

/// The consumer's waker, and when it was first woken since the last poll.
struct Wakes(Mutex<(Waker, Option<Timestamp>)>);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let consumer = {
            let (consumer, woken) = &mut *lock(&self.0);
            woken.get_or_insert_with(time::now);
            consumer.clone()
        };
        consumer.wake();
    }
}

impl Attendance {
    pub(super) fn new() -> Self {
        let wakes = Arc::new(Wakes(Mutex::new((Waker::noop().clone(), None))));
        Self {
            waker: wakes.clone().into(),
            wakes,
            left: None,
        }
    }

    /// The consumer has been told to wait.
    pub(super) fn leave(&mut self) {
        self.left = Some(time::now());
    }

    /// Runs `poll` for the consumer, with the absence that this ends as the current one.
    pub(super) fn poll<R>(
        &mut self,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> R,
    ) -> R {
        let (_previous, woken) = {
            let (consumer, woken) = &mut *lock(&self.wakes.0);
            let is_new = !consumer.will_wake(cx.waker());
            let previous = is_new.then(|| std::mem::replace(consumer, cx.waker().clone()));
            (previous, woken.take())
        };
        let absence = self.left.take().zip(woken).map(|(left, woken)| Absence {
            from: left.max(woken),
            until: time::now(),
        });
        let _restore = Restore(CURRENT.replace(absence.filter(|it| it.after(it.from) >= SHORTEST)));
        poll(&mut Context::from_waker(&self.waker))
    }
}

struct Restore(Option<Absence>);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}
