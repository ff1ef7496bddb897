//! Atomics of any width on a word of loom's, which starts at zero and so holds
//! the bits that differ from the initial value.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

use crate::stock::{self, Claim};

pub type AtomicBool = Atomic<bool>;
pub type AtomicI64 = Atomic<i64>;
pub type AtomicU32 = Atomic<u32>;
pub type AtomicU64 = Atomic<u64>;
pub type AtomicUsize = Atomic<usize>;

pub trait Bits: Copy + Ord {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! bits {
    ($($type:ty: $from:expr;)+) => {$(
        impl Bits for $type {
            fn to_bits(self) -> u64 {
                self as u64
            }

            fn from_bits(bits: u64) -> Self {
                $from(bits)
            }
        }
    )+};
}

bits! {
    bool: |bits| bits != 0;
    i64: |bits| bits as i64;
    u32: |bits| bits as u32;
    u64: |bits| bits;
    usize: |bits| bits as usize;
}

#[derive(Debug, Default)]
pub struct Atomic<T> {
    initial: T,
    claim: Claim,
}

impl<T: Bits> Atomic<T> {
    pub const fn new(initial: T) -> Self {
        let claim = Claim::new();
        Self { initial, claim }
    }

    pub fn load(&self, order: Ordering) -> T {
        stepped(self.decode(self.claim.word().load(order)))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.claim.word().store(self.encode(value), order);
        stock::step();
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        stepped(self.decode(self.claim.word().swap(self.encode(value), order)))
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let change = |bits| Some(self.encode(change(self.decode(bits))?));
        let before = stepped(self.claim.word().fetch_update(set, fetch, change));
        before
            .map(|bits| self.decode(bits))
            .map_err(|bits| self.decode(bits))
    }

    pub fn fetch_add(&self, more: T, order: Ordering) -> T {
        self.modify(order, |value| {
            T::from_bits(value.to_bits().wrapping_add(more.to_bits()))
        })
    }

    pub fn fetch_sub(&self, less: T, order: Ordering) -> T {
        self.modify(order, |value| {
            T::from_bits(value.to_bits().wrapping_sub(less.to_bits()))
        })
    }

    pub fn fetch_min(&self, other: T, order: Ordering) -> T {
        self.modify(order, |value| value.min(other))
    }

    fn modify(&self, order: Ordering, change: impl Fn(T) -> T) -> T {
        let fetch = match order {
            Release => Relaxed,
            AcqRel => Acquire,
            order => order,
        };
        let (Ok(before) | Err(before)) =
            self.fetch_update(order, fetch, |value| Some(change(value)));
        before
    }

    fn encode(&self, value: T) -> u64 {
        value.to_bits() ^ self.initial.to_bits()
    }

    fn decode(&self, bits: u64) -> T {
        T::from_bits(bits ^ self.initial.to_bits())
    }
}

fn stepped<T>(result: T) -> T {
    stock::step();
    result
}
