//! The contract of `boxcar::Vec`, in a form that loom can see: a thread finds an
//! item only if its push happened before, or if it is lucky.

use std::sync::OnceLock;

use modelled_std::sync::atomic::AtomicBool;
use modelled_std::sync::atomic::Ordering::{Acquire, Release};

pub struct Vec<T>([(AtomicBool, OnceLock<T>); 4]);

impl<T> Default for Vec<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> Vec<T> {
    pub fn get(&self, index: usize) -> Option<&T> {
        let (published, item) = self.0.get(index)?;
        published.load(Acquire).then(|| item.get())?
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (0..).map_while(|index| Some((index, self.get(index)?)))
    }

    pub fn push(&self, value: T) -> usize {
        let free = self.0.iter().position(|(_, item)| item.get().is_none());
        let index = free.expect("a model makes few revisions");
        let (published, item) = &self.0[index];
        item.get_or_init(|| value);
        published.store(true, Release);
        index
    }
}
