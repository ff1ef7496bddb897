//! A `&mut` argument, which attempts have one after another.

use try_lock::TryLock;

/// Holds the reference between attempts. Shared references to it can be cloned.
pub struct Lent<R>(TryLock<Option<R>>);

/// An attempt's hold on the reference. It is the value and not a lock guard, so
/// that the attempt stays `Send`.
pub struct Lease<'a, R> {
    reference: Option<R>,
    home: &'a Lent<R>,
}

impl<R> Lent<R> {
    #[inline]
    pub const fn new(reference: R) -> Self {
        Self(TryLock::new(Some(reference)))
    }

    #[inline]
    pub fn lease(&self) -> Lease<'_, R> {
        let reference = self.0.try_lock().and_then(|mut slot| slot.take());
        Lease {
            reference,
            home: self,
        }
    }
}

impl<R> Lease<'_, R> {
    /// # Panics
    ///
    /// If another lease is alive, which an exclusive plan rules out.
    #[inline]
    pub fn get(&mut self) -> &mut R {
        self.reference
            .as_mut()
            .expect("two attempts ran at once over a `&mut` argument")
    }
}

impl<R> Drop for Lease<'_, R> {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut slot) = self.home.0.try_lock() {
            *slot = self.reference.take();
        }
    }
}
