//! How near to full a token bucket has come since each moment.
//!
//! A grant that proves too large can be refunded only as far as the bucket has missed
//! it ever since. The rest would have overflowed, and would now allow a second burst.

use crate::timestamp::Timestamp;

/// Beyond this many, the two closest are merged, which errs on the side of the limit.
const MOST: usize = 128;

/// For every grant before `at`, the bucket has since missed as little as `used`.
#[derive(Clone, Copy, Debug)]
struct Low {
    at: Timestamp,
    used: u64,
}

/// Rising in both time and level.
#[derive(Debug)]
pub(super) struct Lows(Vec<Low>);

impl Lows {
    /// For a bucket that was last full at `at`.
    pub(super) fn full_at(at: Timestamp) -> Self {
        Self(vec![Low { at, used: 0 }])
    }

    #[inline(never)]
    pub(super) fn record(&mut self, at: Timestamp, used: u64) {
        let lows = &mut self.0;
        while lows.pop_if(|low| low.used >= used).is_some() {}
        lows.push(Low { at, used });
        if lows.len() > MOST
            && let Some(upper) = (1..lows.len()).min_by_key(|&i| lows[i].used - lows[i - 1].used)
        {
            lows[upper - 1].at = lows.remove(upper).at;
        }
    }

    /// Takes up to `most` off a grant that was made at `granted`, and says how much.
    pub(super) fn refund(&mut self, granted: Timestamp, most: u64) -> u64 {
        let Some(first) = self.0.iter().position(|low| low.at > granted) else {
            return most;
        };
        let refund = most.min(self.0[first].used);
        for low in &mut self.0[first..] {
            low.used -= refund;
        }
        let lowest = self.0[first].used;
        let kept = self.0[..first].partition_point(|low| low.used < lowest);
        self.0.drain(kept..first);
        refund
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refund_is_at_most_the_lowest_level_since_its_grant() {
        let mut lows = Lows::full_at(Timestamp(0));
        for (at, used) in [(1, 50), (2, 30), (3, 80)] {
            lows.record(Timestamp(at), used);
        }
        let refunds = [2, 0, 2, 3].map(|at| lows.refund(Timestamp(at), 40));
        assert_eq!(refunds, [40, 30, 10, 40]);
    }

    #[test]
    fn merging_bounds_the_memory_and_never_raises_a_refund() {
        let rising = || {
            let mut lows = Lows::full_at(Timestamp(0));
            (1..=1000).for_each(|at| lows.record(Timestamp(at), at.unsigned_abs()));
            lows
        };
        assert_eq!(rising().0.len(), MOST);
        for at in (0..1000).step_by(37) {
            let (refund, exact) = (rising().refund(Timestamp(at), 5000), at.unsigned_abs() + 1);
            assert!(refund <= exact && refund + 16 >= exact, "{refund} at {at}");
        }
    }
}
