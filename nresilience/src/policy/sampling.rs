//! Which successes are reported to a budget, so that most write nothing shared.
//!
//! Each thread numbers its successes, whatever their policy or key, and reports one
//! in each block of `interval`. Its place in the block moves by the golden ratio from
//! block to block, so no regular order of policies or keys favours any of them. There
//! is no randomness: the same calls on a new thread give the same reports.

use std::cell::Cell;

/// A thread reports each of its first successes. Otherwise threads that end after a
/// few calls would all be sampled at the same places, or never.
const UNSAMPLED: u64 = 1024;

/// 2^32 divided by the golden ratio.
const GOLDEN: u32 = 0x9E37_79B9;

std::thread_local! {
    static SUCCESSES: Cell<u64> = const { Cell::new(0) };
}

/// Counts a success, and says whether to report it. `interval` is a power of two.
#[inline]
pub(super) fn count(interval: u32) -> bool {
    let number = SUCCESSES.with(|count| count.replace(count.get() + 1));
    let block = (number >> interval.trailing_zeros()) as u32;
    let place = (u64::from(block.wrapping_mul(GOLDEN)) * u64::from(interval)) >> 32;
    number & u64::from(interval - 1) == place || number < UNSAMPLED
}

/// How many successes the one that this thread last counted stands for.
pub(super) fn weight(interval: u32) -> u32 {
    if SUCCESSES.with(Cell::get) <= UNSAMPLED {
        1
    } else {
        interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each of `budgets` is credited with, when a new thread serves them in turn.
    fn credited(budgets: usize, each: usize, interval: u32) -> Vec<u32> {
        let serve = move || {
            let mut credited = vec![0; budgets];
            for turn in (0..budgets * each).filter(|_| count(interval)) {
                credited[turn % budgets] += weight(interval);
            }
            credited
        };
        std::thread::spawn(serve).join().unwrap()
    }

    #[test]
    fn a_short_lived_thread_is_counted_exactly() {
        assert_eq!(credited(3, 7, 256), [7; 3]);
    }

    #[test]
    fn one_success_of_each_block_is_reported() {
        for interval in [1, 8, 256] {
            assert_eq!(credited(1, 5120, interval), [5120]);
        }
    }

    #[test]
    fn budgets_that_take_turns_each_get_their_share() {
        for budgets in (2..=17).chain([32, 64]) {
            for credited in credited(budgets, 10_000, 16) {
                assert!(credited.abs_diff(10_000) <= 500, "{credited}, {budgets}");
            }
        }
    }
}
