//! What a policy remembers for those who operate it.

use std::sync::atomic::AtomicBool;

pub(crate) struct Live {
    #[cfg_attr(
        not(feature = "tracing"),
        expect(dead_code, reason = "only the log reads it")
    )]
    pub(crate) warned_of_nesting: AtomicBool,
}

impl Live {
    pub(crate) const fn new() -> Self {
        Self {
            warned_of_nesting: AtomicBool::new(false),
        }
    }
}
