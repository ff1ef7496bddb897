//! Whether a request is like those that found a quota spent.
//!
//! A vendor may count by something that no route shows, such as a channel in the path or a
//! model in the body. Whatever it is, the requests that were throttled have it in common.

use super::Request;

const URL_WORDS: usize = 12;

/// So many are read at each end of a body, where the fields around a long text are.
const BODY_WORDS: usize = 10;
const BODY_BYTES: usize = 256;

const MOST_ROUTES: usize = 16;

/// Short hashes of some of the words in a request. Zero is no word.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Words([u16; URL_WORDS + 2 * BODY_WORDS]);

/// What some requests have in common.
#[derive(Clone, Debug)]
pub(super) enum Likeness {
    /// Their routes, and for each the words that all of its requests had.
    Routes(Vec<(u64, Words)>),
    /// Every request is like them, as when very many routes share a quota.
    All,
}

impl Words {
    pub(crate) fn of(path: &str, query: &str, body: &[u8]) -> Self {
        let url = split(path.as_bytes()).chain(split(query.as_bytes()));
        let start = split(&body[..body.len().min(BODY_BYTES)]);
        let end = split(&body[body.len().saturating_sub(BODY_BYTES)..]).rev();
        let all = (url.take(URL_WORDS))
            .chain(start.take(BODY_WORDS))
            .chain(end.take(BODY_WORDS));
        let mut words = Self::default();
        for (slot, word) in words.0.iter_mut().zip(all) {
            *slot = hash(word);
        }
        words
    }

    fn has(&self, word: u16) -> bool {
        word == 0 || self.0.contains(&word)
    }
}

/// A parameter and its value are one word.
fn split(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let is_gap = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-._=%".contains(byte);
    text.split(is_gap).filter(|word| !word.is_empty())
}

/// FNV-1a, folded. It needs no key, since a collision only makes two requests look alike.
fn hash(word: &[u8]) -> u16 {
    let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    let hash = word.iter().fold(0x811c_9dc5, step);
    ((hash >> 16) as u16 ^ hash as u16).max(1)
}

impl Likeness {
    pub(super) fn add(&mut self, request: Request) {
        let Self::Routes(routes) = self else { return };
        let has_room = routes.len() < MOST_ROUTES;
        match routes.iter_mut().find(|(route, _)| *route == request.route) {
            Some((_, common)) => {
                common.0 = (common.0).map(|word| if request.words.has(word) { word } else { 0 });
            }
            None if has_room => routes.push((request.route, request.words)),
            None => *self = Self::All,
        }
    }

    pub(super) fn includes(&self, request: Request) -> bool {
        let is_like = |(route, common): &(u64, Words)| {
            *route == request.route && common.0.iter().all(|word| request.words.has(*word))
        };
        match self {
            Self::Routes(routes) => routes.iter().any(is_like),
            Self::All => true,
        }
    }
}
