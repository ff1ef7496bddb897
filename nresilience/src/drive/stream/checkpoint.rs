//! Where a stream is reopened.

use std::sync::{Arc, Mutex};

use crate::sync::lock;

/// The value that the next opening receives. Its clones share it.
pub struct Checkpoint<A>(Arc<Mutex<A>>);

impl<A> Checkpoint<A> {
    /// `start` is for the first opening.
    pub fn new(start: A) -> Self {
        Self(Arc::new(Mutex::new(start)))
    }

    /// The latest value.
    pub fn get(&self) -> A
    where
        A: Clone,
    {
        lock(&self.0).clone()
    }

    /// Follows the checkpoints that `of_item` gives, and `convert` makes values of.
    pub fn following<T, C, G: FnMut(&T) -> Option<C>>(
        &self,
        of_item: G,
        convert: fn(C) -> A,
    ) -> Following<A, G, C> {
        Following(self.clone(), of_item, convert)
    }
}

impl<A> Clone for Checkpoint<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// What keeps the place in a stream of `T`.
pub trait Checkpoints<T> {
    /// Moves past `item`, and says whether it was a checkpoint.
    fn pass(&mut self, item: &T) -> bool;
}

/// The stream is not resumed.
pub struct NoCheckpoints;

impl<T> Checkpoints<T> for NoCheckpoints {
    fn pass(&mut self, _: &T) -> bool {
        false
    }
}

/// From [`Checkpoint::following`].
pub struct Following<A, G, C>(Checkpoint<A>, G, fn(C) -> A);

impl<T, A, C, G: FnMut(&T) -> Option<C>> Checkpoints<T> for Following<A, G, C> {
    fn pass(&mut self, item: &T) -> bool {
        let Self(Checkpoint(latest), of_item, convert) = self;
        let found = of_item(item).map(*convert);
        found.map(|found| *lock(latest) = found).is_some()
    }
}
