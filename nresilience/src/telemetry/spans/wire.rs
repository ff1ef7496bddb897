//! What a client learns inside an attempt, on its way to that attempt's span.
//!
//! The current span may be anybody's, and `error.type` depends on the verdict too. So the client
//! leaves its notes on the thread, where they are for as long as the attempt is being polled.
#![allow(dead_code, reason = "only a client writes here, and only spans read")]

use std::cell::Cell;

use crate::telemetry::Status;

#[derive(Clone, Copy, Default)]
pub(super) struct Notes {
    /// How many copies of the request had left before this one.
    pub(super) resends: u32,
    pub(super) status: Option<Status>,
}

thread_local! {
    static NOTES: Cell<Notes> = const { Cell::new(Notes { resends: 0, status: None }) };
}

/// The attempt, whose call has spans, sends its request after `earlier` copies.
pub(crate) fn note_sending(earlier: u32) {
    NOTES.set(Notes {
        resends: earlier,
        ..NOTES.get()
    });
}

/// The attempt, whose call has spans, has its answer.
pub(crate) fn note_status(status: Status) {
    NOTES.set(Notes {
        status: Some(status),
        ..NOTES.get()
    });
}

/// While the result lives, notes go nowhere. It is for an attempt whose span no subscriber
/// wanted, so that its notes do not reach the span of an attempt around it.
pub(crate) fn unheard() -> impl Sized {
    struct Restore(Notes);

    impl Drop for Restore {
        fn drop(&mut self) {
            NOTES.set(self.0);
        }
    }
    Restore(NOTES.get())
}

/// While it lives, notes go to one attempt.
pub(super) struct Noting<'a>(&'a mut Notes);

impl<'a> Noting<'a> {
    pub(super) fn new(notes: &'a mut Notes) -> Self {
        *notes = NOTES.replace(*notes);
        Self(notes)
    }
}

impl Drop for Noting<'_> {
    fn drop(&mut self) {
        *self.0 = NOTES.replace(*self.0);
    }
}
