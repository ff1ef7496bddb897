//! Room in a policy for what telemetry remembers about it.

use std::any::Any;
use std::sync::OnceLock;

/// One value, made at first use, of a type that a higher layer defines.
pub(crate) struct Slot(OnceLock<Box<dyn Any + Send + Sync>>);

impl Slot {
    pub(super) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get_or_init<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        let value = self.0.get_or_init(|| Box::new(make()));
        value.downcast_ref().expect("a slot has one user")
    }
}
