//! What code learns from the attempts around it, and tells them.
//!
//! A footprint goes to every enclosing attempt at once. Only spent retries stop, at a
//! call with a `fallback`, which passes them on if that fails too.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::context::{self, Enclosing, Entry, Frame};
use super::shared_footprint::{Point, SharedFootprint};
use crate::control::breaker::Caller;
use crate::control::timeout::Step;
use crate::elapsed::Elapsed;
use crate::machine::{Activity, Effect, Footprint, Retries, Wait};
use crate::policy::keyed;
use crate::sandbox;
use crate::timestamp::Timestamp;

/// An attempt that the code runs in.
pub(super) enum Visited<'a> {
    Here(&'a mut Frame, &'a mut Option<Arc<SharedFootprint>>),
    Inherited(&'a Arc<Entry>),
}

/// Visits the attempts that the code runs in, from the innermost, until `visit` breaks.
#[inline]
fn each<B>(mut visit: impl FnMut(Visited<'_>) -> ControlFlow<B>) -> Option<B> {
    if !context::is_nested() && !context::is_in_attempt() {
        return None;
    }
    let visit_all = |nested: &mut context::Nested| {
        context::with_innermost(|innermost| match innermost {
            Some(frame) => visit(Visited::Here(frame, &mut nested.shared)),
            None => Continue(()),
        })?;
        (nested.enclosing.iter_mut().rev()).try_for_each(|enclosing| match enclosing {
            Enclosing::Here(Entry { frame, shared, .. }) => visit(Visited::Here(frame, shared)),
            Enclosing::Inherited(entry) => visit(Visited::Inherited(entry)),
        })
    };
    context::with_nested(visit_all).break_value()
}

/// Visits them while `visit` agrees, and says whether it agreed to all.
#[inline]
pub(super) fn all(mut visit: impl FnMut(&mut Visited<'_>) -> bool) -> bool {
    each(|mut attempt| {
        if visit(&mut attempt) {
            Continue(())
        } else {
            Break(())
        }
    })
    .is_none()
}

/// The first thing that `find` gives for an attempt, from the innermost.
fn find<T>(find: impl Fn(&Frame) -> Option<T>) -> Option<T> {
    each(|attempt| find(attempt.frame()).map_or(Continue(()), Break))
}

impl Visited<'_> {
    pub(super) fn frame(&self) -> &Frame {
        match self {
            Self::Here(frame, _) => frame,
            Self::Inherited(entry) => &entry.frame,
        }
    }

    fn shared(&self) -> Option<&SharedFootprint> {
        match self {
            Self::Here(_, shared) => shared.as_deref(),
            Self::Inherited(entry) => entry.shared.as_deref(),
        }
    }

    /// Its shared footprint, which is made if it has none yet.
    pub(super) fn share(&mut self) -> Option<&Arc<SharedFootprint>> {
        match self {
            Self::Here(frame, shared) => {
                Some(shared.get_or_insert_with(|| SharedFootprint::starting_with(&frame.attempt)))
            }
            Self::Inherited(entry) => entry.shared.as_ref(),
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Footprint)) {
        if let Some(shared) = self.shared() {
            shared.change(self.frame().attempt.id, change);
        } else if let Self::Here(frame, _) = self {
            change(&mut frame.attempt.inner);
        }
    }

    fn claim(&mut self, activity: Activity) -> bool {
        let point = match self {
            Self::Here(..) => Point::LATEST,
            Self::Inherited(entry) => entry.point,
        };
        match self.shared() {
            Some(shared) => return shared.claim(self.frame().attempt.id, point, activity),
            None => self.change(|footprint| footprint.begin(activity)),
        }
        true
    }
}

/// Begins `activity` in every enclosing attempt, or in none if a rival of one excludes it.
pub(crate) fn claim(activity: Activity) -> bool {
    let mut claimed = 0;
    let granted = all(|attempt| {
        let granted = attempt.claim(activity);
        claimed += usize::from(granted);
        granted
    });
    if !granted && claimed > 0 {
        all(|attempt| {
            attempt.change(|footprint| footprint.end(activity));
            claimed -= 1;
            claimed > 0
        });
    }
    granted
}

/// Ends an activity that was claimed, and adds `footprint` to the enclosing attempts.
pub(crate) fn report(ended: Option<Activity>, mut footprint: Footprint) {
    if ended.is_none() && footprint == Footprint::NONE {
        return;
    }
    all(|attempt| {
        attempt.change(|held| {
            ended.inspect(|activity| held.end(*activity));
            *held = held.merge(footprint);
        });
        if attempt.frame().has_fallback {
            footprint.retries = Retries::Left;
        }
        true
    });
}

/// Tells the attempt that is being polled that a call inside it has given up, and said so.
pub(crate) fn note_give_up() {
    context::with_innermost(|frame| {
        if let Some(frame) = frame {
            frame.attempt.inner_gave_up = true;
        }
    });
}

/// A server has said not to retry, which may be because it has written. A handler around this
/// code tells its own caller as much, whatever it makes of the failure.
pub(crate) fn note_declined() {
    all(|attempt| {
        if attempt.frame().is_handler() {
            attempt.change(|held| held.effect = held.effect.max(Effect::Once));
        }
        true
    });
}

/// Tells the enclosing attempts of a wait.
pub(crate) fn note(wait: Wait) {
    all(|attempt| {
        attempt.change(|held| held.note(wait));
        true
    });
}

/// Tells the innermost attempt of a wait that is none to the attempts around it.
pub(crate) fn note_innermost(wait: Wait) {
    all(|attempt| {
        attempt.change(|held| held.note(wait));
        false
    });
}

/// The innermost attempt has `left` a step. To the attempts around it, each step but
/// the body is a wait.
pub(super) fn change_step(left: Step, next: Step, now: Timestamp) {
    let wait = match (left == Step::Body, next == Step::Body) {
        (true, false) => Some(Wait::Begins(now)),
        (false, true) => Some(Wait::Ends(now)),
        _ => None,
    };
    let mut is_innermost = true;
    all(|attempt| {
        match (std::mem::take(&mut is_innermost), wait) {
            (true, _) => attempt.change(|held| held.begin_step(now)),
            (false, Some(wait)) => attempt.change(|held| held.note(wait)),
            (false, None) => return false,
        }
        true
    });
}

/// When a wait for permits must end. A body that waits by itself has until its own end.
///
/// A call whose timeout gives way to the wait would drop the work at its deadline, so
/// the wait leaves time before that too.
pub(crate) fn queue_deadline() -> Timestamp {
    let frame = match context::innermost() {
        Some(frame) if frame.attempt.time.step == Step::Queue => frame,
        other => return other.map_or(Timestamp::NEVER, |frame| frame.end()),
    };
    let mut nearest = (frame.watch).timestamp(frame.attempt.time.queue_end(frame.time));
    let mut is_innermost = true;
    all(|attempt| {
        if let Visited::Here(Frame { time, watch, .. }, _) = attempt
            && !std::mem::take(&mut is_innermost)
            && time.timeout_gives_way
            && let Some(end) = time.end_of_wait(watch.now())
        {
            nearest = nearest.min(watch.timestamp(end));
        }
        true
    });
    nearest
}

/// The allowance of the call whose timeout is dropping this code, if one is.
pub(crate) fn timeout() -> Option<Elapsed> {
    find(|frame| frame.timed_out.then_some(frame.time.allowance))
}

/// Whether the work is being dropped for a timeout that can be its dependency's fault.
pub(crate) fn is_timed_out() -> bool {
    timeout().is_some()
}

/// The code, as the breaker with this id sees it. `waiter` is as in a [`Frame`].
///
/// Calls that wait take turns as probes, so each stands for a task of its own.
pub(crate) fn caller(breaker: usize, waiter: usize) -> Caller {
    let probe = |frame: &Frame| (frame.probe_of == breaker).then_some(frame.attempt.ticket);
    let enclosing = |attempt: Visited<'_>| match attempt {
        Visited::Here(frame, _) if frame.waiter != 0 => Break(frame.waiter),
        _ => Continue(()),
    };
    let waiter = (waiter != 0).then_some(waiter).or_else(|| each(enclosing));
    let task = match (waiter, sandbox::simulated_task(), tokio::task::try_id()) {
        (Some(waiter), ..) => keyed::hash(&waiter),
        (None, Some(task), _) => task,
        (None, None, Some(task)) => keyed::hash(&task),
        // Other executors name no task. A waker would split a buffered stream, which is one.
        (None, None, None) => keyed::hash(&std::thread::current().id()),
    };
    Caller {
        task,
        inside_probe: find(probe),
        waits: waiter.is_some(),
    }
}

/// The nearest deadline of a scope, and the nearest end of an attempt with its call's allowance.
pub(crate) fn deadlines() -> (Timestamp, (Timestamp, Elapsed)) {
    let ambient = context::with(|context| context.ambient.get());
    let mut nearest = ambient.attempt;
    each::<()>(|attempt| {
        nearest = nearest.min((attempt.frame().end(), attempt.frame().time.allowance));
        Continue(())
    });
    (ambient.deadline, nearest)
}

/// The attempts that the code runs in, from the outermost, as a task that it spawns will reach them.
pub(super) fn share_attempts() -> Vec<Arc<Entry>> {
    let mut entries = Vec::new();
    each::<()>(|attempt| {
        entries.extend(match attempt {
            Visited::Here(&mut frame, shared) => {
                let start = || SharedFootprint::starting_with(&frame.attempt);
                let (point, shared) = (shared.get_or_insert_with(start).point(), shared.clone());
                Some(Arc::new(Entry {
                    frame,
                    shared,
                    point,
                }))
            }
            // One that has no call or rival left is let go, so that tasks can spawn tasks for ever.
            Visited::Inherited(entry) => (entry.shared.as_ref())
                .filter(|it| {
                    Arc::strong_count(it) > 1 || it.has_rival(entry.frame.attempt.id, entry.point)
                })
                .map(|_| entry.clone()),
        });
        Continue(())
    });
    entries.reverse();
    entries
}
