//! Counts the seeds that reach each situation, since a property proves nothing without them.

use std::fmt;

macro_rules! situations {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Situation { $($name),* }

        const ALL: &[Situation] = &[$(Situation::$name),*];
    };
}

situations! {
    FailureAfterUnrepeatableWork,
    UnrepeatableWorkInARace,
    UnrepeatableWorkInALateTask,
    UnsentWorkRetried,
    NestedCallGivesUp,
    SuccessAfterANestedCallGaveUp,
    NestedCallDroppedAsItRetries,
    NestedCallRetriesInALateTask,
    NestedCallRetriesInARace,
    ErrorsAmongNotFound,
    HealthyCallsCut,
    HealthyBesideAnOutage,
    Recovery,
    RecoveryByNotFound,
    ProbesShowNothing,
    RecoveryOfNestedCalls,
    RecoveryUnderTryJoin,
    SparedWhileFailingFast,
    SparedWhileHanging,
    HealthyRequestHedged,
    HealthyRequestAfterAnOutage,
    OverloadedQueue,
    OverloadedQueueInACall,
}

#[derive(Default)]
pub(crate) struct Coverage {
    seeds: [u32; ALL.len()],
    in_this_seed: [bool; ALL.len()],
}

impl Coverage {
    pub(crate) fn note(&mut self, situation: Situation, reached: bool) {
        self.in_this_seed[situation as usize] |= reached;
    }

    pub(crate) fn end_seed(&mut self) {
        for (seeds, reached) in self.seeds.iter_mut().zip(&mut self.in_this_seed) {
            *seeds += u32::from(std::mem::take(reached));
        }
    }

    pub(crate) fn reached_by_fewer_than(&self, seeds: u32) -> Vec<Situation> {
        let is_rare = |situation: &Situation| self.seeds[*situation as usize] < seeds;
        ALL.iter().copied().filter(is_rare).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (ALL.iter().zip(self.seeds)).try_for_each(|(name, seeds)| writeln!(f, "{seeds:7} {name:?}"))
    }
}
