//! What code learns from the attempts around it, and tells them.
//!
//! A footprint goes to every enclosing attempt at once, with two limits. It goes no
//! further than an attempt that is in a hook, since a hook runs anew for each attempt
//! by contract. And spent retries go no further than a call with a `fallback`, which
//! passes them on only if that fails too.

use std::sync::Arc;
use std::time::Duration;

use super::SharedFootprint;
use super::context::{self, Enclosing, Entry, Frame};
use crate::control::breaker::{Caller, Ticket};
use crate::control::timeout::Step;
use crate::elapsed::Elapsed;
use crate::machine::{Activity, Footprint, Retries};
use crate::policy::keyed;
use crate::timestamp::Timestamp;

/// Runs `action` on the attempts that the code runs in, from the outermost.
fn with_attempts<R>(action: impl FnOnce(&mut [Enclosing]) -> R) -> R {
    let innermost = context::innermost();
    if !context::is_nested() && innermost.is_none() {
        return action(&mut []);
    }
    context::with_nested(|nested| {
        let shared = nested.shared.take();
        let entry = innermost.map(|frame| Enclosing::Here(Entry { frame, shared }));
        nested.enclosing.extend(entry);
        let result = action(&mut nested.enclosing);
        if let Some(Enclosing::Here(entry)) = nested.enclosing.pop_if(|_| innermost.is_some()) {
            context::set_innermost(Some(entry.frame));
            nested.shared = entry.shared;
        }
        result
    })
}

/// Those of `attempts` that a footprint reaches.
fn up_to_a_hook(attempts: &mut [Enclosing]) -> &mut [Enclosing] {
    let in_hook = |attempt: &Enclosing| attempt.entry().frame.attempt.time.step != Step::Body;
    let outermost = attempts.iter().rposition(in_hook).unwrap_or(0);
    &mut attempts[outermost..]
}

/// The first thing that `find` gives for an attempt, from the innermost.
fn find<T>(find: impl Fn(&Frame) -> Option<T>) -> Option<T> {
    with_attempts(|attempts| attempts.iter().rev().find_map(|it| find(&it.entry().frame)))
}

impl Enclosing {
    fn change(&mut self, change: impl FnOnce(&mut Footprint)) {
        match self {
            Self::Here(Entry {
                frame,
                shared: None,
            }) => change(&mut frame.attempt.inner),
            _ => {
                let Entry { frame, shared } = self.entry();
                if let Some(shared) = shared {
                    shared.change(frame.attempt.number, change);
                }
            }
        }
    }

    fn claim(&mut self, activity: Activity) -> bool {
        let Entry { frame, shared } = self.entry();
        match shared {
            Some(shared) => return shared.claim(frame.attempt.number, activity),
            None => self.change(|footprint| footprint.begin(activity)),
        }
        true
    }
}

/// Begins `activity` in every enclosing attempt, or in none if a rival of one excludes it.
pub(crate) fn claim(activity: Activity) -> bool {
    with_attempts(|attempts| {
        let attempts = up_to_a_hook(attempts);
        let denied = attempts
            .iter_mut()
            .position(|attempt| !attempt.claim(activity));
        for claimed in &mut attempts[..denied.unwrap_or(0)] {
            claimed.change(|footprint| footprint.end(activity));
        }
        denied.is_none()
    })
}

/// Ends an activity that was claimed, and adds `footprint` to the enclosing attempts.
pub(crate) fn report(ended: Option<Activity>, mut footprint: Footprint) {
    if ended.is_none() && footprint == Footprint::NONE {
        return;
    }
    with_attempts(|attempts| {
        for attempt in up_to_a_hook(attempts).iter_mut().rev() {
            attempt.change(|held| {
                ended.inspect(|activity| held.end(*activity));
                *held = held.merge(footprint);
            });
            if attempt.entry().frame.has_fallback {
                footprint.retries = Retries::Left;
            }
        }
    });
}

/// Tells the attempts around a body that it has waited in this process.
pub(crate) fn add_wait(waited: Duration) {
    report(None, Footprint::of_wait(waited));
}

/// Forgets what the innermost attempt did in the step that it has `left`. To the attempts
/// around it, each step but the body is a wait.
pub(super) fn change_step(left: Step, took: Duration, next: Step) {
    with_attempts(|attempts| {
        if let Some((innermost, outer)) = attempts.split_last_mut() {
            innermost.change(|footprint| *footprint = Footprint::NONE);
            for attempt in up_to_a_hook(outer) {
                attempt.change(|held| {
                    *held = held.merge(Footprint::of_wait(took));
                    match (left == Step::Body, next == Step::Body) {
                        (true, false) => held.begin(Activity::Waiting),
                        (false, true) => held.end(Activity::Waiting),
                        _ => {}
                    }
                });
            }
        }
    });
}

/// The allowance of the call whose timeout is dropping this code, if one is.
pub(crate) fn timeout() -> Option<Elapsed> {
    find(|frame| frame.timed_out.then_some(frame.time.allowance))
}

/// Whether the work is being dropped for a timeout that can be its dependency's fault.
pub(crate) fn is_timed_out() -> bool {
    timeout().is_some()
}

/// The code, as the breaker with this id sees it.
pub(crate) fn caller(breaker: usize) -> Caller {
    let probe = |frame: &Frame| -> Option<Ticket> {
        (frame.probe_of == breaker).then_some(frame.attempt.ticket)
    };
    let task = match tokio::task::try_id() {
        Some(task) => keyed::hash(&task),
        None => keyed::hash(&std::thread::current().id()),
    };
    Caller {
        task,
        inside_probe: find(probe),
    }
}

/// The nearest deadline of a scope, and the nearest end of an attempt with its call's allowance.
pub(crate) fn deadlines() -> (Timestamp, (Timestamp, Elapsed)) {
    let ambient = context::with(|context| context.ambient.get());
    let nearest = with_attempts(|attempts| {
        let frames = attempts.iter().map(|attempt| &attempt.entry().frame);
        frames.fold(ambient.attempt, |nearest, frame| {
            nearest.min((frame.end(), frame.time.allowance))
        })
    });
    (ambient.deadline, nearest)
}

/// The attempts that the code runs in, as a task that it spawns will reach them.
pub(super) fn share_attempts() -> Vec<Arc<Entry>> {
    let share = |attempt: &mut Enclosing| match attempt {
        Enclosing::Here(Entry { frame, shared }) => {
            let shared =
                shared.get_or_insert_with(|| SharedFootprint::starting_with(&frame.attempt));
            Some(Arc::new(Entry {
                frame: *frame,
                shared: Some(shared.clone()),
            }))
        }
        // One that has no call or rival left is let go, so that tasks can spawn tasks for ever.
        Enclosing::Inherited(entry) => (entry.shared.as_ref())
            .filter(|it| Arc::strong_count(it) > 1 || it.has_rival(entry.frame.attempt.number))
            .map(|_| entry.clone()),
    };
    with_attempts(|attempts| attempts.iter_mut().filter_map(share).collect())
}
