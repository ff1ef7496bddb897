//! loom's values for the current execution.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

const WORDS: usize = 40;
const LOCKS: usize = 20;

type Word = loom::sync::atomic::AtomicU64;
type Lock = loom::sync::RwLock<()>;

struct Stock {
    words: Shelf<Word>,
    locks: Shelf<Lock>,
    step: Word,
}

/// The items are leaked, since a guard borrows its lock. That is 2 KB for each execution.
struct Shelf<T: 'static> {
    items: &'static [T],
    drawn: Cell<usize>,
}

static EXECUTION: AtomicU64 = AtomicU64::new(0);

// loom runs all the threads of a model on one real thread.
std::thread_local!(static STOCK: RefCell<Option<Stock>> = const { RefCell::new(None) });

pub(crate) fn execution() -> u64 {
    EXECUTION.load(Relaxed)
}

pub(crate) fn renew() {
    EXECUTION.fetch_add(1, Relaxed);
    let words = Shelf::<Word>::of(WORDS);
    // loom lets a `SeqCst` load pass over a `SeqCst` store, unless the value before is one too.
    words.items.iter().for_each(|word| word.store(0, SeqCst));
    STOCK.set(Some(Stock {
        words,
        locks: Shelf::of(LOCKS),
        step: Word::new(0),
    }));
}

/// Lets any other thread run here, and orders nothing. loom would otherwise skip
/// schedules that differ only in what it cannot see, such as an `Arc` or tokio's `Notify`.
pub(crate) fn step() {
    if !std::thread::panicking() {
        with(|stock| stock.step.store(0, Relaxed));
    }
}

fn with<R>(action: impl FnOnce(&Stock) -> R) -> R {
    STOCK.with_borrow(|stock| action(stock.as_ref().expect("used outside a model")))
}

/// Which item a value has drawn, and in which execution.
#[derive(Debug, Default)]
pub(crate) struct Claim(std::sync::Mutex<(u64, usize)>);

impl Claim {
    pub(crate) const fn new() -> Self {
        Self(std::sync::Mutex::new((0, 0)))
    }

    pub(crate) fn word(&self) -> &'static Word {
        with(|stock| self.draw(&stock.words))
    }

    pub(crate) fn lock(&self) -> &'static Lock {
        with(|stock| self.draw(&stock.locks))
    }

    fn draw<T>(&self, shelf: &Shelf<T>) -> &'static T {
        let mut claim = self.0.lock().unwrap();
        if claim.0 != execution() {
            *claim = (execution(), shelf.drawn.replace(shelf.drawn.get() + 1));
        }
        let item = shelf.items.get(claim.1);
        item.expect("the model needs a larger stock")
    }
}

impl<T: Default> Shelf<T> {
    fn of(count: usize) -> Self {
        Self {
            items: Vec::leak((0..count).map(|_| T::default()).collect()),
            drawn: Cell::new(0),
        }
    }
}
