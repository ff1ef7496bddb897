//! A value that few calls have.

use std::mem::ManuallyDrop;

/// An `Option` whose drop is one test, with the rest out of line. The compiler's
/// own drop code for it would be a call, even when it is empty.
pub(super) struct Rare<T>(pub(super) ManuallyDrop<Option<T>>);

impl<T> Rare<T> {
    pub(super) const NONE: Self = Self(ManuallyDrop::new(None));

    #[cold]
    #[inline(never)]
    fn clear(&mut self) {
        *self.0 = None;
    }
}

impl<T> Drop for Rare<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.clear();
        }
    }
}
