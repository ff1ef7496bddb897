//! The rules, with a clock that the test sets and no runtime.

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
        let step = |verdict: &Verdict| {
            assert!(self.answer(&mut call, 0, *verdict));
            self.obey(&mut call)
        };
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

#[test]
fn a_hang_is_cut_retried_and_ended_by_the_deadline() {
    let bench = Bench::new(exact());
    let mut call = bench.begin();
    assert_eq!(
        [(); 3].map(|()| bench.obey(&mut call)),
        [
            "run to 10000, cancel 0, back off to 10100, start 0",
            "run to 20100, cancel 0, back off to 20300, start 0",
            "run to 30000, cancel 0, deadline_exceeded DeadlineExceeded",
        ]
    );
    assert_eq!((bench.tokens(), bench.enclosing.get()), (Some(8.0), SPENT));
}

#[test]
fn the_plain_start_is_the_one_that_begin_makes() {
    for (builder, is_plain) in [
        (Policy::http(), true),
        (exact().deadline(ms(50)), true),
        (exact().attempts(1), false),
        (exact().repeatable_if_unsent(), false),
        (exact().ambient_deadline(true), false),
    ] {
        let bench = Bench::new(builder);
        let plain = Call::begin_plainly(&Plan::new(&bench.policy), BodyKind::Plain);
        let plain = plain.map(|(time, ticket)| (time, RunningAttempt::first(time, ticket)));
        let begun = bench.begin();
        let begun = is_plain.then(|| (begun.time, begun.first.unwrap()));
        assert_eq!(format!("{plain:?}"), format!("{begun:?}"));
    }
}

#[test]
fn a_refusal_is_free_and_an_empty_budget_rejects_after_a_pause() {
    let bench = Bench::new(
        exact()
            .attempts(9)
            .budget(Budget::new().min_per_second(0.0).burst(1)),
    );
    assert_eq!(
        bench.play(&[
            Verdict::refused().after(ms(5)),
            Verdict::throttled().after(ms(70)),
            Verdict::TRANSIENT
        ]),
        [
            "back off to 5, start 0",
            "back off to 75, start 0",
            "pause to 175, budget_exhausted"
        ]
    );
    // Of its waits, the enclosing attempt is excused those that no failure caused.
    assert_eq!(bench.enclosing.get().waited(Timestamp(0)), ms(75));
}

#[test]
fn a_drain_calls_off_the_retry_and_returns_its_token() {
    let bench = Bench::new(exact());
    let mut call = bench.begin();
    bench.answer(&mut call, 0, Verdict::TRANSIENT);
    assert!(matches!(
        bench.tell(|input| call.next_action(input)),
        Action::Retry(_)
    ));
    assert_eq!(bench.tokens(), Some(9.0));
    bench.grace.set(Timestamp(0).plus(ms(5000)));
    assert_eq!(
        (&*bench.obey(&mut call), bench.tokens()),
        ("draining", Some(10.0))
    );
}

#[test]
fn unrepeatable_work_is_claimed_while_it_runs_and_proof_takes_that_back() {
    let unsent = Verdict::TRANSIENT.not_carried_out();
    for (builder, verdict, effect) in [
        (exact().repeatable_if_unsent(), unsent, Effect::None),
        (
            exact().repeatable_if_unsent(),
            Verdict::throttled(),
            Effect::Once,
        ),
        (
            exact().repeatable_if_unsent(),
            Verdict::OK.not_carried_out(),
            Effect::Once,
        ),
        (exact().repeatable(false), unsent, Effect::Once),
    ] {
        let bench = Bench::new(builder);
        let mut call = bench.begin();
        assert_eq!(bench.enclosing.get().at_worst(), WRITE);
        bench.answer(&mut call, 0, verdict);
        assert_eq!(
            bench.enclosing.get(),
            Footprint::of(effect, Retries::Left),
            "{verdict}"
        );
    }
}

#[test]
fn a_rival_attempt_denies_writes_and_retries() {
    let bench = Bench::new(exact().repeatable(false));
    bench.rival.set(WRITE);
    assert_eq!(bench.obey(&mut bench.begin()), "permanent AlreadyStarted");

    let bench = Bench::new(exact());
    bench.rival.set(SPENT);
    assert_eq!(
        bench.play(&[Verdict::TRANSIENT]),
        ["back off to 100, attempts_exhausted parallel_retries"]
    );
    assert_eq!(bench.tokens(), Some(10.0));
}

#[test]
fn retry_nested_lifts_every_safeguard_but_a_commit() {
    let committed = Footprint::of(Effect::Committed, Retries::Left);
    let local = Verdict::refused().local();
    for (footprint, verdict, safeguard, lifted) in [
        (WRITE, Verdict::TRANSIENT, Some(Safeguard::NestedWork), true),
        (
            committed,
            Verdict::TRANSIENT,
            Some(Safeguard::NestedWork),
            false,
        ),
        (
            SPENT,
            Verdict::TRANSIENT,
            Some(Safeguard::NestedRetries),
            true,
        ),
        (Footprint::NONE, local, Some(Safeguard::NestedRefusal), true),
        (Footprint::NONE, Verdict::refused(), None, true),
    ] {
        assert_eq!(footprint.safeguard(verdict, false), safeguard);
        assert_eq!(footprint.safeguard(verdict, true).is_none(), lifted);
    }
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

#[test]
fn waits_that_overlap_count_once() {
    for start in [0, i32::MAX as u64 - 20, u64::from(u32::MAX) - 20] {
        let spans = [(0, 30), (10, 40), (15, 20), (100, 105)];
        let mut footprint = waits(&spans.map(|(from, to)| (start + from, start + to)));
        let at = |millis| Timestamp(0).plus(ms(start + millis));
        assert_eq!(footprint.waited(at(200)), ms(45));
        footprint.note(Wait::Begins(at(200)));
        assert_eq!(footprint.waited(at(207)), ms(52));
    }
}

#[test]
fn merging_footprints_does_not_depend_on_order() {
    let mut writing = waits(&[(0, 7)]);
    writing.begin(Activity::Writing);
    let all = [
        Footprint::NONE,
        WRITE,
        SPENT,
        writing,
        waits(&[(0, i32::MAX as u64)]),
    ];
    for (a, b) in all.into_iter().flat_map(|a| all.map(|b| (a, b))) {
        assert_eq!(a.merge(b), b.merge(a));
        assert!(
            all.into_iter()
                .all(|c| a.merge(b).merge(c) == a.merge(b.merge(c)))
        );
    }
}

#[test]
fn a_count_that_overflows_keeps_protecting() {
    let mut footprint = Footprint::NONE;
    (0..70_000).for_each(|_| footprint.begin(Activity::Writing));
    (0..69_999).for_each(|_| footprint.end(Activity::Writing));
    assert_eq!(footprint.at_worst(), WRITE);
}

#[test]
fn each_ending_shows_what_the_rule_of_blame_says() {
    use super::evidence::Ending::{Dropped, Result};
    use crate::control::breaker::Evidence::{Answered, Failed, Nothing};
    let bench = Bench::new(exact());
    let call = bench.begin();
    let mut attempt = call.first.unwrap();
    attempt.inner = waits(&[(100, 500)]);
    bench.now.set(Elapsed::at(ms(1000)));
    let had = ms(600);
    for (ending, evidence) in [
        (Result(Verdict::OK), Answered(had)),
        (Result(Verdict::PERMANENT), Answered(had)),
        (Result(Verdict::TRANSIENT), Failed(had)),
        (Result(Verdict::FINAL_FAILURE), Failed(had)),
        (Result(Verdict::TRANSIENT.local()), Nothing),
        (Result(Verdict::throttled()), Nothing),
        (Result(Verdict::refused()), Nothing),
        (Dropped(Some(Elapsed::at(ms(1199)))), Failed(had)),
        (Dropped(Some(Elapsed::at(ms(1200)))), Nothing),
        (Dropped(None), Nothing),
    ] {
        let of = |attempt| bench.tell(|input| call.evidence(&attempt, ending, input));
        assert_eq!(of(attempt), evidence, "{ending:?}");
        let mut in_hook = attempt;
        in_hook.time.step = Step::Admit;
        assert_eq!(of(in_hook), Nothing);
    }
}

#[test]
fn a_callers_deadline_cuts_without_blame() {
    let breaker = Breaker::new().consecutive_failures(1);
    let bench = Bench::new(exact().ambient_deadline(true).breaker(breaker));
    assert_eq!(
        bench.obey(&mut bench.begin()),
        "run to 2000, cancel 0, deadline_exceeded DeadlineExceeded"
    );
    assert_eq!(bench.policy.status().breaker(), Some(BreakerState::Closed));
}

#[test]
fn a_nested_write_lifts_the_presets_timeout_and_not_a_written_one() {
    for (builder, expected) in [
        (
            exact(),
            "run to 10000, run to 30000, cancel 0, deadline_exceeded DeadlineExceeded",
        ),
        (
            exact().attempt_timeout(ms(10_000)),
            "run to 10000, cancel 0, attempts_exhausted nested_work AttemptTimeout",
        ),
    ] {
        let bench = Bench::new(builder);
        let mut call = bench.begin();
        nested(&mut call, 0, WRITE);
        assert_eq!(bench.obey(&mut call), expected);
    }
}

fn racing() -> (Bench, Call) {
    let bench = Bench::new(exact().hedge(Hedge::new().min_delay(ms(50))));
    (0..20).for_each(|_| assert_eq!(bench.play(&[Verdict::OK]), ["succeeded"]));
    let mut call = bench.begin();
    assert_eq!(bench.obey(&mut call), "run to 50, start 1");
    (bench, call)
}

#[test]
fn a_race_keeps_the_result_that_says_most() {
    let (bench, mut call) = racing();
    assert!(bench.answer(&mut call, 1, Verdict::OK));
    assert_eq!(bench.obey(&mut call), "cancel 0, succeeded");

    let (bench, mut call) = racing();
    assert!(bench.answer(&mut call, 0, Verdict::PERMANENT));
    assert!(!bench.answer(&mut call, 1, Verdict::TRANSIENT));
    assert_eq!(bench.obey(&mut call), "permanent");
}

#[test]
fn a_copy_cannot_win_against_one_that_is_writing() {
    let (bench, mut call) = racing();
    nested(&mut call, 0, WRITE);
    assert!(!bench.answer(&mut call, 1, Verdict::OK));
    assert!(matches!(
        bench.tell(|input| call.next_action(input)),
        Action::Cancel(1, None)
    ));
}

#[test]
fn a_body_that_uses_up_its_input_is_retried_only_before_it_starts() {
    let mut bench = Bench::new(exact());
    bench.body = BodyKind::Consuming;
    let mut call = bench.begin();
    call.first.as_mut().unwrap().time.step = Step::Queue;
    bench.answer(&mut call, 0, Verdict::refused());
    assert_eq!(bench.obey(&mut call), "back off to 1000, start 0");
    bench.answer(&mut call, 0, Verdict::TRANSIENT);
    assert_eq!(bench.obey(&mut call), "attempts_exhausted");
    assert_eq!(bench.enclosing.get().retries, Retries::Left);
}

#[test]
fn a_drop_spends_retries_only_once_one_has_started() {
    for (retried, retries) in [(false, Retries::Left), (true, Retries::Spent)] {
        let bench = Bench::new(exact());
        let mut call = bench.begin();
        bench.answer(&mut call, 0, Verdict::TRANSIENT);
        if retried {
            bench.obey(&mut call);
        }
        bench.tell(|input| call.handle_drop(None, input));
        assert_eq!(
            bench.enclosing.get(),
            Footprint::of(Effect::Repeatable, retries)
        );
        assert!(matches!(
            bench.events.borrow().last(),
            Some(EventKind::Dropped { .. })
        ));
    }
}
