//! Counts the seeds that reach each situation, since a property proves nothing without them.

use std::fmt;

use crate::generate::Work;

macro_rules! situations {
    ($($work:ident: [$($name:ident,)*],)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Situation { $($($name,)*)* }

        /// Each, with the kind of program that must reach it.
        const ALL: &[(Situation, Work)] = &[$($((Situation::$name, Work::$work),)*)*];
    };
}

situations! {
    Short: [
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
    ],
    Long: [
        WriteStopsAWaiter,
        WriteStopsAFailover,
        WriteStopsAStream,
        RetryAfterASavedWrite,
        ProgressRestartsTheCount,
        LongAttemptRestartsTheCount,
        RefusalsUseNoAttempt,
        WaiterOutlastsNestedRetries,
        FailoverAfterNestedRetries,
        SparedByWaiters,
        TargetSpared,
        WaitForTheBudget,
        WaitersLeave,
        WaiterDropped,
        WaiterSetAside,
        WaiterInAWaiter,
        WaitingFailover,
        PushbackServed,
        PushbackTooLong,
        PushbackLeftForAnotherTarget,
        ProgressInARace,
        StreamResumed,
        StreamCutAfterAnItem,
        StreamDroppedWithPermits,
        FailoverSucceedsElsewhere,
        FailoverSkipsATarget,
        FailoverHedged,
        WeightSettled,
        LimitedByKey,
        LimitedByAnAdaptiveRate,
    ],
}

pub(crate) struct Coverage {
    seeds: [u32; ALL.len()],
    in_this_seed: [bool; ALL.len()],
}

impl Default for Coverage {
    fn default() -> Self {
        Self {
            seeds: [0; ALL.len()],
            in_this_seed: [false; ALL.len()],
        }
    }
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

    pub(crate) fn reached_by_fewer_than(&self, seeds: u32, work: Work) -> Vec<Situation> {
        let is_rare = |situation: &Situation| self.seeds[*situation as usize] < seeds;
        let due = ALL.iter().filter(|(_, of)| *of == work);
        due.map(|(situation, _)| *situation)
            .filter(is_rare)
            .collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (ALL.iter().zip(self.seeds))
            .try_for_each(|((name, _), seeds)| writeln!(f, "{seeds:7} {name:?}"))
    }
}
