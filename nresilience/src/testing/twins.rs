//! A stand-in for a value in each sandbox.

use std::sync::OnceLock;

use super::World;

/// The stand-ins of the value that holds this.
///
/// They live inside that value, so they can be borrowed for as long as it can,
/// are freed with it, and cannot be mistaken for those of a later value at the
/// same address. It is a tree that only grows, searched by the bits of the
/// sandbox's number without a lock.
pub(crate) struct Twins<T>(OnceLock<Box<Node<T>>>);

struct Node<T> {
    world: u64,
    twin: T,
    next: [Twins<T>; 2],
}

impl<T> Twins<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The stand-in in the current sandbox, if there is one.
    #[inline]
    pub(crate) fn current(&self, make: impl Fn() -> T) -> Option<&T> {
        World::current().map(|world| self.of(&world, make))
    }

    #[cold]
    pub(crate) fn of(&self, world: &World, make: impl Fn() -> T) -> &T {
        let (mut place, mut path) = (self, world.number());
        loop {
            let node = place.0.get_or_init(|| {
                Box::new(Node {
                    world: world.number(),
                    twin: make(),
                    next: [Self::new(), Self::new()],
                })
            });
            if node.world == world.number() {
                return &node.twin;
            }
            (place, path) = (&node.next[usize::from(path % 2 == 1)], path / 2);
        }
    }
}
