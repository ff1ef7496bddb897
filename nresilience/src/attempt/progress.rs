//! Telling attempts, from any task, that their work is moving.
//!
//! It wakes nobody: a call looks at the progress of an attempt after each poll, and
//! before it cuts it.

use super::context::{self, Frame};
use super::nesting::{self, Visited};
use crate::control::timeout::{Source, Step};
use crate::elapsed::Elapsed;
use crate::machine::Progress;
use crate::time;
use crate::timestamp::Timestamp;

/// What the innermost attempt has done so far will not be done again.
pub(super) fn save() {
    let now = time::now();
    tell(|progress| progress.saved = Some(now), Some(now));
}

/// The stream of the innermost attempt is open. Until that attempt ends, only a written or
/// an imposed deadline runs.
pub(crate) fn opened() {
    tell(|progress| progress.opened = true, None);
}

/// The stream of the innermost attempt has given an item.
pub(crate) fn delivered() {
    tell(|progress| progress.delivered = true, None);
}

/// The stream of the innermost attempt has given an item that it can be reopened after.
pub(crate) fn checkpoint() {
    let say = |it: &mut Progress| (it.delivered, it.checkpoint) = (true, true);
    tell(say, context::is_nested().then(time::now));
}

/// The innermost attempt sends a request that may be a stream's, and has the bounds of one.
#[cfg(feature = "tonic")]
pub(crate) fn may_be_a_stream() {
    opened();
    context::with_innermost(|frame| frame.as_mut().map(|frame| frame.is_stream = true));
}

/// The time until the deadline that holds once the nearest stream around this code is open.
#[cfg(feature = "tonic")]
pub(crate) fn time_left_of_stream() -> Option<std::time::Duration> {
    let mut stream = None;
    nesting::all(|attempt| {
        stream = Some(*attempt.frame()).filter(|frame| frame.is_stream);
        stream.is_none()
    });
    let mut frame = stream?;
    let imposed = frame.imposed_deadline(context::with(|context| context.ambient.get()).deadline);
    frame.time.restart(Elapsed::NEVER, imposed);
    Some(frame.time.deadline.since(frame.watch.now()))
}

/// Tells the innermost attempt, if it is in its body. To those around it, the work is `moving`.
fn tell(say: impl Fn(&mut Progress), moving: Option<Timestamp>) {
    let scope = context::with(|context| context.ambient.get()).deadline;
    let mut is_innermost = true;
    nesting::all(|attempt| {
        // Its caller would start it again from the beginning.
        if attempt.frame().is_handler() {
            return true;
        }
        let mut progress = Progress::default();
        match std::mem::take(&mut is_innermost) {
            true if attempt.frame().attempt.time.step != Step::Body => return false,
            true => say(&mut progress),
            false => progress.moving = moving,
        }
        let id = attempt.frame().attempt.id;
        (attempt.share()).inspect(|shared| shared.add_progress(id, progress));
        if let Visited::Here(frame, _) = attempt {
            frame.postpone(progress, scope);
        }
        moving.is_some()
    });
}

impl Frame {
    /// Does to its bounds what its call will do, for the code that reads them before then.
    fn postpone(&mut self, progress: Progress, scope: Timestamp) {
        let Some(start) = progress.saved.or(progress.moving) else {
            return;
        };
        let start = self.elapsed(start);
        self.time.postpone(start, self.imposed_deadline(scope));
        match progress.saved {
            Some(_) => self.attempt.time.restart(self.time, start),
            None => self.attempt.time.postpone(self.time, start),
        }
    }

    fn imposed_deadline(&self, scope: Timestamp) -> (Elapsed, Source) {
        match self.time.source {
            Source::Policy if self.ambient_deadline => (self.elapsed(scope), Source::Scope),
            Source::Policy => (Elapsed::NEVER, Source::Policy),
            source => (self.time.deadline, source),
        }
    }

    fn elapsed(&self, time: Timestamp) -> Elapsed {
        Elapsed::at(time.since(self.watch.timestamp(Elapsed::START)))
    }
}

/// The attempts that some work is a part of.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) struct ProgressHandle(Vec<std::sync::Arc<context::Entry>>);

#[cfg(any(feature = "reqwest", feature = "tower"))]
impl ProgressHandle {
    /// Every attempt that this code runs in.
    pub(crate) fn current() -> Self {
        Self(nesting::share_attempts())
    }

    /// Makes the bounds of their presets count from `until`, which may lie ahead.
    pub(crate) fn report(&self, until: Timestamp) {
        let progress = Progress {
            moving: Some(until),
            ..Progress::default()
        };
        for attempt in &self.0 {
            if let Some(shared) = &attempt.shared {
                shared.add_progress(attempt.frame.attempt.id, progress);
            }
        }
    }
}
