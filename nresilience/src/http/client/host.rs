//! The host of a request, as the key of its state.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};

use crate::policy::keyed;

/// Whose breaker, budget and quota a request uses.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Host<'a> {
    pub(crate) name: &'a str,
    pub(crate) port: u16,
}

impl Host<'_> {
    /// Its key in a policy. Most requests go where the one before them went, and comparing
    /// two hosts costs a tenth as much as hashing one.
    pub(super) fn key(self) -> u64 {
        thread_local! {
            static LATEST: RefCell<(String, u16, Option<u64>)> = const { RefCell::new((String::new(), 0, None)) };
        }
        let remembered = LATEST.try_with(|latest| match &mut *latest.borrow_mut() {
            (name, port, Some(key)) if *port == self.port && name == self.name => *key,
            (name, port, key) => {
                self.name.clone_into(name);
                *port = self.port;
                *key.insert(keyed::hash(&self))
            }
        });
        remembered.unwrap_or_else(|_| keyed::hash(&self))
    }

    pub(super) fn label(self) -> Box<str> {
        format!("{}:{}", self.name.to_ascii_lowercase(), self.port).into()
    }

    /// The label, if it fits. Every request needs it, so it does without `fmt`.
    fn write_label(self, buffer: &mut [u8]) -> Option<&str> {
        let digits = self.port.checked_ilog10().unwrap_or(0) as usize + 1;
        let label = buffer.get_mut(..self.name.len() + 1 + digits)?;
        let (name, rest) = label.split_at_mut(self.name.len());
        name.copy_from_slice(self.name.as_bytes());
        name.make_ascii_lowercase();
        rest[0] = b':';
        let mut port = self.port;
        for digit in rest[1..].iter_mut().rev() {
            (*digit, port) = (b'0' + (port % 10) as u8, port / 10);
        }
        str::from_utf8(label).ok()
    }
}

/// As its label does, so that `Policy::status_of` finds it, but without allocating.
impl Hash for Host<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut buffer = [0; 96];
        match self.write_label(&mut buffer) {
            Some(label) => label.hash(state),
            None => self.label().hash(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_the_hash_of_the_label_whichever_host_came_before() {
        for (name, port) in [
            ("", 0),
            ("a.test", 80),
            ("a.test", 80),
            ("a.test", 81),
            ("B.test", 81),
            ("a.test", 80),
        ] {
            let host = Host { name, port };
            assert_eq!(host.key(), keyed::hash(&*host.label()), "{name}:{port}");
        }
    }
}
