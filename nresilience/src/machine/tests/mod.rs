//! The rules, with a clock that the test sets and no runtime.

mod calls;
mod failover;
mod footprints;
mod lag;
mod progress;
mod streams;
mod waiting;

use std::cell::{Cell, RefCell};

use super::*;
use crate::control::breaker::Caller;
use crate::control::timeout::Step;
use crate::policy::Plan;
use crate::timestamp::Timestamp;
use crate::{
    Backoff, Breaker, BreakerState, Budget, Criticality, EventKind, Hedge, Jitter, Policy,
    PolicyBuilder, Safeguard,
};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn millis(time: Elapsed) -> u128 {
    time.since(Elapsed::START).as_millis()
}

fn exact() -> PolicyBuilder {
    let budget = Budget::new().min_per_second(0.0).burst(10);
    (Policy::builder().backoff(Backoff::new().jitter(Jitter::None))).budget(budget)
}

/// A policy, and the one attempt around its call.
struct Bench {
    policy: Policy,
    body: BodyKind,
    now: Cell<Elapsed>,
    grace: Cell<Timestamp>,
    enclosing: Cell<Footprint>,
    rival: Cell<Footprint>,
    events: RefCell<Vec<EventKind>>,
}

impl Surroundings for Bench {
    fn random(&self) -> f64 {
        0.5
    }

    fn criticality(&self) -> Criticality {
        Criticality::Critical
    }

    fn inherited(&self) -> Inherited {
        Inherited {
            scope_is_callers: false,
            scope: Timestamp(0).plus(ms(2000)),
            attempt: Timestamp::NEVER,
            allowance: Elapsed::NEVER,
        }
    }

    fn caller(&self, _: usize) -> Caller {
        Caller {
            task: 0,
            inside_probe: None,
            waits: false,
        }
    }

    fn claim(&self, activity: Activity) -> bool {
        let (mut footprint, free) = (
            self.enclosing.get(),
            !self.rival.get().excludes(activity, false),
        );
        if free {
            footprint.begin(activity);
        }
        self.enclosing.set(footprint);
        free
    }

    fn report(&self, ended: Option<Activity>, added: Footprint) {
        let mut footprint = self.enclosing.get();
        ended.inspect(|activity| footprint.end(*activity));
        self.enclosing.set(footprint.merge(added));
    }

    fn note(&self, wait: Wait) {
        let mut footprint = self.enclosing.get();
        footprint.note(wait);
        self.enclosing.set(footprint);
    }

    fn spawned(&self) -> Footprint {
        Footprint::NONE
    }

    fn emit(&self, kind: EventKind, _: About<'_>) {
        self.events.borrow_mut().push(kind);
    }
}

impl Bench {
    fn new(builder: PolicyBuilder) -> Self {
        Self {
            policy: builder.build(),
            body: BodyKind::Plain,
            now: Cell::default(),
            grace: Cell::new(Timestamp::NEVER),
            enclosing: Cell::default(),
            rival: Cell::default(),
            events: RefCell::default(),
        }
    }

    fn tell<R>(&self, action: impl FnOnce(&Input<'_>) -> R) -> R {
        action(&Input {
            now: self.now.get(),
            timestamp: Timestamp(0).plus(self.now.get().since(Elapsed::START)),
            plan: &Plan::new(&self.policy),
            body: self.body,
            grace: self.grace.get(),
            around: self,
        })
    }

    fn begin(&self) -> Call {
        self.now.set(Elapsed::START);
        self.tell(Call::begin)
    }

    /// Moves the clock to this time of the call.
    fn at(&self, millis: u64) -> &Self {
        self.now.set(Elapsed::at(ms(millis)));
        self
    }

    fn say(&self, call: &mut Call, slot: usize, progress: Progress) {
        self.tell(|input| call.handle_progress(slot, progress, input));
    }

    /// What follows when the first attempt ends now with `verdict`.
    fn after(&self, call: &mut Call, verdict: Verdict) -> String {
        assert!(self.answer(call, 0, verdict));
        self.obey(call)
    }

    fn answer(&self, call: &mut Call, slot: usize, verdict: Verdict) -> bool {
        let result = AttemptResult {
            verdict,
            error: None,
        };
        self.tell(|input| call.handle_result(slot, result, input))
    }

    /// Obeys the call, with attempts that hang, up to and including the next start or the end.
    fn obey(&self, call: &mut Call) -> String {
        let mut actions = Vec::new();
        loop {
            let (name, until) = match self.tell(|input| call.next_action(input)) {
                Action::Start(slot) => return format!("{}start {slot}", actions.concat()),
                Action::Finish(
                    Summary {
                        reason, safeguard, ..
                    },
                    error,
                    (ended, footprint),
                ) => {
                    self.report(ended, footprint);
                    let safeguard = safeguard.map_or(String::new(), |it| format!(" {it}"));
                    let error = error.map_or(String::new(), |it| format!(" {:?}", it.kind()));
                    return format!("{}{reason}{safeguard}{error}", actions.concat());
                }
                Action::Cancel(slot, _) => {
                    self.tell(|input| call.handle_cancelled(slot, input));
                    actions.push(format!("cancel {slot}, "));
                    continue;
                }
                Action::Retry(_) => continue,
                Action::Run(until) => ("run", until),
                Action::Backoff(until) => ("back off", until),
                Action::Wait(until, _) => ("wait", until),
                Action::Pause(until) => ("pause", until),
            };
            if until > self.now.replace(until) {
                actions.push(format!("{name} to {}, ", millis(until)));
            }
            self.tell(|input| call.handle_timeout(input));
        }
    }

    /// What follows when each attempt ends at once with the next of `verdicts`.
    fn play(&self, verdicts: &[Verdict]) -> Vec<String> {
        let mut call = self.begin();
        let step = |verdict: &Verdict| self.after(&mut call, *verdict);
        verdicts.iter().map(step).collect()
    }

    fn tokens(&self) -> Option<f64> {
        self.policy.status().budget_tokens()
    }
}

fn nested(call: &mut Call, slot: usize, footprint: Footprint) {
    call.slot(slot).as_mut().unwrap().inner = footprint;
}

const WRITE: Footprint = Footprint::of(Effect::Once, Retries::Left);
const SPENT: Footprint = Footprint::of(Effect::Repeatable, Retries::Spent);

const DOWN: Verdict = Verdict::TRANSIENT;

/// Opens at one failure, for a second each time.
const BRITTLE: Breaker = (Breaker::new().consecutive_failures(1).jitter(Jitter::None))
    .break_for(ms(1000))
    .max_break(ms(1000));

/// A budget of one token, which comes back at this rate.
const fn one_token(per_second: f64) -> Budget {
    Budget::new().min_per_second(per_second).burst(1)
}

/// A footprint of waits from and to these milliseconds.
fn waits(spans: &[(u64, u64)]) -> Footprint {
    let at = |millis| Timestamp(0).plus(ms(millis));
    let ends = |&(from, to)| [(from, Wait::Begins(at(from))), (to, Wait::Ends(at(to)))];
    let mut events: Vec<_> = spans.iter().flat_map(ends).collect();
    events.sort_by_key(|(millis, _)| *millis);
    let mut footprint = Footprint::NONE;
    (events.into_iter()).for_each(|(_, wait)| footprint.note(wait));
    footprint
}

fn racing() -> (Bench, Call) {
    let bench = Bench::new(exact().hedge(Hedge::new().min_delay(ms(50))));
    (0..20).for_each(|_| assert_eq!(bench.play(&[Verdict::OK]), ["succeeded"]));
    let mut call = bench.begin();
    assert_eq!(bench.obey(&mut call), "run to 50, start 1");
    (bench, call)
}
