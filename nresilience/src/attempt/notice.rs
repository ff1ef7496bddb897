//! Events from code inside an attempt, which cannot see the policy.
//!
//! The code leaves a notice and yields. The innermost call finds it as it
//! suspends, on the same thread, so a call that never waits never looks.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

pub(crate) use crate::limit::Notice;

thread_local! {
    static POSTED: Cell<Vec<Notice>> = const { Cell::new(Vec::new()) };
    /// Whether `POSTED` holds any. It has no destructor, so it is the cheaper to read.
    static ANY: Cell<bool> = const { Cell::new(false) };
}

/// Gives an event to the listeners of the innermost call, if there is one.
pub(crate) async fn post(notice: Notice) {
    if !super::context::is_in_attempt() {
        return;
    }
    let _withdrawal = Withdrawal(notice.clone());
    let mut notice = Some(notice);
    poll_fn(|cx| {
        let Some(notice) = notice.take() else {
            return Poll::Ready(());
        };
        change(|posted| posted.push(notice));
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Hands over the notices that were left during this poll.
#[inline]
pub(crate) fn deliver(emit: impl Fn(&Notice)) {
    if ANY.get() {
        deliver_all(&emit);
    }
}

#[cold]
fn deliver_all(emit: &dyn Fn(&Notice)) {
    ANY.set(false);
    POSTED.take().iter().for_each(emit);
}

fn change(change: impl FnOnce(&mut Vec<Notice>)) {
    let mut posted = POSTED.take();
    change(&mut posted);
    ANY.set(!posted.is_empty());
    POSTED.set(posted);
}

/// Keeps a notice from another policy, when its own call ends without suspending.
struct Withdrawal(Notice);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if ANY.get() {
            change(|posted| posted.retain(|notice| *notice != self.0));
        }
    }
}
