//! A stand-in for a value in each sandbox.

use std::sync::OnceLock;

use super::{SandboxRef, SandboxState};

/// The stand-ins of the value that holds this.
///
/// They live inside that value, so they can be borrowed for as long as it can,
/// are freed with it, and cannot be mistaken for those of a later value at the
/// same address. It is a tree that only grows, searched by the bits of the
/// sandbox's number without a lock.
pub(crate) struct PerSandbox<T>(OnceLock<Box<Node<T>>>);

struct Node<T> {
    sandbox: u64,
    value: T,
    next: [PerSandbox<T>; 2],
}

impl<T> PerSandbox<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The stand-in in `sandbox`, if that is one.
    #[inline]
    pub(crate) fn get(&self, sandbox: &SandboxRef, make: impl Fn() -> T) -> Option<&T> {
        sandbox.0.as_ref().map(|sandbox| self.of(sandbox, make))
    }

    #[cold]
    fn of(&self, sandbox: &SandboxState, make: impl Fn() -> T) -> &T {
        let (mut place, mut path) = (self, sandbox.number());
        loop {
            let node = place.0.get_or_init(|| {
                Box::new(Node {
                    sandbox: sandbox.number(),
                    value: make(),
                    next: [Self::new(), Self::new()],
                })
            });
            if node.sandbox == sandbox.number() {
                return &node.value;
            }
            (place, path) = (&node.next[usize::from(path % 2 == 1)], path / 2);
        }
    }
}
