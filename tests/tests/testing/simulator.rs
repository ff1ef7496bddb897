use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nresilience::testing::simulator::{
    Client, Dependency, Incident, Latency, Load, Scenario, Simulation,
};
use nresilience::{
    Breaker, BreakerState, Criticality, Hedge, Jitter, Limiter, Policy, StopReason, Verdict,
};

use crate::{ms, secs};

static ONCE: Policy = Policy::builder().name("once").attempts(1).build();
static HTTP: Policy = Policy::http().build();

fn fixed(millis: u64) -> Dependency {
    Dependency::new(Latency::fixed(ms(millis)))
}

/// 30 s of 100 calls a second, to a dependency that takes 10 ms.
fn steady() -> Scenario {
    let scenario = Scenario::new("Steady", secs(30)).dependency(fixed(10));
    scenario.load(Load::per_second(100.0))
}

fn troubled(incident: Incident) -> Scenario {
    steady().incident(secs(10)..secs(20), incident)
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value - expected).abs() <= tolerance,
        "{value}, not {expected}"
    );
}

fn millis(simulation: &Simulation, quantile: f64) -> f64 {
    simulation.latency(quantile).unwrap().as_millis() as f64
}

#[test]
fn a_healthy_dependency_answers_every_call_once() {
    let run = steady().run(&HTTP).unwrap();
    assert_near(run.calls() as f64, 3000.0, 220.0);
    assert_eq!(run.stopped(StopReason::Succeeded), run.calls());
    assert_eq!((run.availability(), run.load()), (1.0, 1.0));
    assert_eq!([run.latency(0.0), run.latency(1.0)], [Some(ms(10)); 2]);
    assert_eq!([run.latency(1.1), run.latency(f64::NAN)], [None; 2]);
    assert_eq!(run.availability_of(Criticality::Sheddable), None);
    assert_eq!(run.availability_during(secs(40)..Duration::MAX), None);
    assert_eq!(run.availability_during(secs(9)..secs(3)), None);
    assert_eq!(run.time_to_recover(), Some(Duration::ZERO));
}

#[test]
fn one_seed_gives_one_result() {
    static HEDGED: Policy = Policy::http().hedge(Hedge::new()).build();
    static LIMITER: Limiter = Limiter::per_second(95).queue(5);
    let scenario = troubled(Incident::errors(0.9)).dependency(Dependency::default().workers(4));
    let compare = |seed| {
        let clients = [Client::new(&HTTP), Client::new(&HEDGED).limit(&LIMITER)];
        scenario.clone().seed(seed).compare(clients).unwrap()
    };
    let (first, again, other) = (compare(1), compare(1), compare(2));
    assert_eq!(first.simulations(), again.simulations());
    assert_eq!(first.svg(), again.svg());
    assert_ne!(first.simulations(), other.simulations());
    let [plain, hedged] = first.simulations() else {
        panic!("{first}");
    };
    assert_eq!(plain.calls(), hedged.calls());
}

#[tokio::test]
async fn it_runs_inside_a_runtime_and_leaves_the_real_state_alone() {
    let policy = Policy::http().build();
    let endless = steady().incident(secs(1)..Duration::MAX, Incident::outage());
    let run = endless.run(&policy).unwrap();
    assert!(run.breaker_openings() > 1 && run.load() < 0.1, "{run}");
    assert_eq!(run.time_to_recover(), None);
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
    policy.isolate().unwrap();
    assert_eq!(endless.run(&policy).unwrap(), run);
}

#[test]
fn latency_and_errors_follow_their_distributions() {
    let dependency = Dependency::new(Latency::log_normal(ms(200), ms(1000))).error_rate(0.2);
    let scenario = steady().load(Load::per_second(400.0));
    let run = scenario.dependency(dependency).run(&ONCE).unwrap();
    assert_near(millis(&run, 0.5), 200.0, 6.0);
    assert_near(millis(&run, 0.99), 1000.0, 85.0);
    assert_near(run.availability(), 0.8, 0.013);

    let dependency = Dependency::new(Latency::samples([ms(1), ms(1), ms(1), ms(70)]));
    let run = steady().dependency(dependency).run(&ONCE).unwrap();
    assert_eq!([millis(&run, 0.7), millis(&run, 0.8)], [1.0, 70.0]);
}

/// The expected values are those of queueing theory.
#[test]
fn the_queue_behaves_as_a_queue() {
    let long = |dependency| {
        let scenario = Scenario::new("Queue", secs(1500)).dependency(dependency);
        scenario.load(Load::per_second(5.0)).run(&ONCE).unwrap()
    };
    // Erlang's loss formula for two workers and an offered load of 1.
    assert_near(
        long(fixed(200).workers(2).queue(0)).availability(),
        0.8,
        0.02,
    );
    // With one worker at half load, half of all calls do not wait, and
    // e^0.5 / 2 of them wait for at most one other.
    let run = long(fixed(100).workers(1));
    assert_eq!(run.latency(0.45), Some(ms(100)));
    assert_near(millis(&run, 0.824), 200.0, 15.0);
    assert_eq!(fixed(100).workers(3).capacity(), Some(30.0));
}

#[test]
fn each_incident_has_its_effect_for_exactly_its_span() {
    let run = |incident| troubled(incident).run(&ONCE).unwrap();
    let shares = |run: &Simulation| {
        [0, 10, 20].map(|at| run.availability_during(secs(at)..secs(at + 10)).unwrap())
    };
    for (incident, slowest) in [
        (Incident::outage(), ms(10)),
        (Incident::errors(1.0), ms(10)),
        (Incident::loses(1.0), secs(30)),
    ] {
        let run = run(incident);
        assert_eq!(shares(&run), [1.0, 0.0, 1.0]);
        assert_eq!(run.latency(1.0), Some(slowest));
        assert_eq!(run.time_to_recover(), Some(Duration::ZERO));
    }
    assert_eq!(run(Incident::outage()).latency(0.0), Some(ms(1)));
    assert_eq!(run(Incident::slow(8.0)).latency(0.9), Some(ms(80)));
    assert_near(millis(&run(Incident::stall()), 5.0 / 6.0), 5000.0, 700.0);

    let twice = troubled(Incident::slow(2.0)).incident(secs(5)..secs(15), Incident::slow(3.0));
    assert_eq!(twice.run(&ONCE).unwrap().latency(1.0), Some(ms(60)));

    let throttled = Incident::rejects(1.0, Verdict::throttled().after(secs(11)));
    let unbudgeted = Policy::builder().no_budget().build();
    let run = troubled(throttled).run(&unbudgeted).unwrap();
    assert_eq!(
        (run.availability(), run.latency(1.0)),
        (1.0, Some(ms(11_011)))
    );
}

#[test]
fn the_server_works_on_requests_whose_callers_have_gone() {
    // 10 s of requests wait, and the half of the capacity that is spare takes 10 s to clear them.
    let impatient = Policy::builder().attempts(1).deadline(ms(100)).build();
    let scenario = Scenario::new("Stall", secs(50)).load(Load::per_second(100.0));
    let scenario = scenario.dependency(fixed(10).workers(2));
    let stall = scenario.incident(secs(10)..secs(20), Incident::stall());
    let run = stall.run(&impatient).unwrap();
    assert_eq!(run.availability_during(secs(20)..secs(28)), Some(0.0));
    assert_near(run.time_to_recover().unwrap().as_secs_f64(), 10.0, 2.0);
}

#[test]
fn recovery_waits_for_the_breaker_and_is_not_fooled_by_usual_errors() {
    let breaker = Breaker::new().consecutive_failures(20).jitter(Jitter::None);
    let policy = Policy::builder().attempts(1);
    let policy = policy.breaker(breaker.break_for(secs(14))).build();
    for seed in 0..5 {
        let flaky = troubled(Incident::outage()).dependency(fixed(10).error_rate(0.1));
        let run = flaky.seed(seed).run(&policy).unwrap();
        assert_eq!(run.breaker_openings(), 1);
        // The break ends at about 24.2 s.
        let recovery = run.time_to_recover().unwrap();
        assert!([secs(4), secs(5)].contains(&recovery), "{run}");
    }
}

#[test]
fn a_relapse_counts_only_if_it_comes_soon() {
    let recovery = |relapse: u64| {
        let calls = AtomicU64::new(0);
        // Refuses about the one second of calls that begins at `relapse`.
        let admit = || match calls.fetch_add(1, Ordering::Relaxed) / 100 == relapse {
            true => Verdict::PERMANENT,
            false => Verdict::OK,
        };
        let scenario = Scenario::new("Relapse", secs(50)).load(Load::per_second(100.0));
        let outage = scenario.incident(secs(2)..secs(5), Incident::outage());
        let run = outage.run(Client::new(&ONCE).admit(admit)).unwrap();
        run.time_to_recover().unwrap().as_secs_f64()
    };
    assert_near(recovery(15), 11.0, 2.0);
    assert_eq!(recovery(45), 0.0);
}

#[test]
fn admit_sees_the_criticality_and_the_simulated_limiter() {
    static ONE: Limiter = Limiter::concurrency(1);
    let surge = Load::per_second(50.0).during(secs(10)..secs(20));
    let scenario = steady().load(surge.criticality(Criticality::Sheddable));
    let shed = || match Criticality::current() {
        Criticality::Sheddable => Verdict::refused(),
        _ => Verdict::OK,
    };
    let run = scenario.run(Client::new(&ONCE).admit(shed)).unwrap();
    assert_eq!(run.availability_of(Criticality::Critical), Some(1.0));
    assert_eq!(run.availability_of(Criticality::Sheddable), Some(0.0));
    assert_eq!(run.availability_during(secs(20)..secs(30)), Some(1.0));
    assert_eq!(run.load(), run.availability());

    let busy = || match ONE.in_use() {
        0 => Verdict::OK,
        _ => Verdict::PERMANENT,
    };
    let run = steady()
        .run(Client::new(&ONCE).limit(&ONE).admit(busy))
        .unwrap();
    assert_near(run.availability(), 0.5, 0.04);
    assert_eq!(run.stopped(StopReason::AttemptsExhausted), 0);
}

#[test]
fn no_load_gets_ahead_of_another_within_a_millisecond() {
    let scenario = Scenario::new("Even", secs(5)).dependency(fixed(10).workers(10).queue(0));
    let load = || Load::per_second(1000.0);
    let scenario = scenario
        .load(load())
        .load(load().criticality(Criticality::Sheddable));
    let run = scenario.run(&ONCE).unwrap();
    let share = |level| run.availability_of(level).unwrap();
    assert_near(
        share(Criticality::Critical),
        share(Criticality::Sheddable),
        0.04,
    );
}

#[test]
fn calls_that_never_end_fail_and_the_run_ends() {
    let patient = Policy::builder().deadline(Duration::MAX).build();
    let scenario = Scenario::new("Stuck", ms(2500)).load(Load::per_second(10.0));
    let scenario = scenario.dependency(fixed(10).workers(1));
    let stuck = scenario.incident(secs(0)..Duration::MAX, Incident::stall());
    let comparison = stuck.compare([&patient]).unwrap();
    let run = &comparison.simulations()[0];
    assert!(run.calls() > 0 && run.latency(0.0) >= Some(secs(300)));
    assert_eq!((run.availability(), run.time_to_recover()), (0.0, None));
    assert!(comparison.svg().contains("does not recover"));
}

#[test]
fn extreme_scenarios_run_and_draw() {
    let week = Scenario::new("", secs(7 * 86_400)).load(Load::per_second(0.001));
    let empty = Scenario::new("", secs(1)).load(Load::per_second(f64::MIN_POSITIVE));
    let instant = steady().dependency(fixed(0).workers(u32::MAX));
    let stalled = instant
        .clone()
        .incident(secs(1)..secs(2), Incident::stall());
    let vast = steady().dependency(fixed(1).workers(u32::MAX));
    let endless = Dependency::new(Latency::log_normal(ms(1), Duration::MAX)).workers(1);
    for scenario in [
        week,
        empty,
        instant,
        stalled,
        vast,
        steady().dependency(endless),
    ] {
        for clients in [&[][..], &[&HTTP]] {
            let comparison = scenario.compare(clients.iter().copied()).unwrap();
            let text = comparison.svg() + &comparison.to_string();
            assert!(
                !text.contains("NaN") && text.len() < 100_000,
                "{scenario:?}"
            );
        }
    }
}

#[test]
fn an_invalid_scenario_lists_every_problem() {
    let dependency = Dependency::new(Latency::samples([])).error_rate(10.0);
    let scenario = Scenario::new("Wrong", Duration::MAX)
        .dependency(dependency.queue(3))
        .load(Load::per_second(f64::NAN))
        .incident(secs(60)..secs(30), Incident::slow(0.5))
        .incident(secs(1)..secs(2), Incident::rejects(1.0, Verdict::OK));
    let text = scenario.run(&HTTP).unwrap_err().to_string();
    let causes = [
        "seven days",
        "rate must be",
        "must end after it starts",
        "at least one sample",
        "`error_rate`",
        "`queue`",
        "`Incident::slow`",
        "rejects as transient",
    ];
    assert_eq!(text.lines().count(), causes.len() + 1, "{text}");
    for (line, cause) in text.lines().skip(1).zip(causes) {
        assert!(line.contains(cause), "{text}");
    }

    let problem = |scenario: Scenario| scenario.compare([&HTTP]).unwrap_err().to_string();
    assert!(problem(Scenario::new("", secs(1))).contains("add a `load`"));
    assert!(problem(steady().incident(secs(30)..secs(31), Incident::outage())).contains("is over"));
    let flood = Scenario::new("", secs(101)).load(Load::per_second(1e6));
    assert!(problem(flood).contains("100 million"));
}

#[test]
#[should_panic(expected = "admit broke")]
fn a_panic_in_admit_passes_through() {
    _ = steady().run(Client::new(&HTTP).admit(|| panic!("admit broke")));
}

#[test]
fn the_table_and_the_picture_keep_labels_as_text() {
    let clients = [Client::new(&ONCE), Client::new(&ONCE).label("<b>|\n&")];
    let comparison = steady().compare(clients).unwrap();
    let peak = comparison.simulations()[0].peak_rate();
    let expected = format!(
        "Steady

| client  | succeed |  load |  peak |   p50 |   p99 | openings | recovery |
|---------|--------:|------:|------:|------:|------:|---------:|---------:|
| once    | 100.00% | 1.00x | {peak}/s | 10 ms | 10 ms |        0 |        - |
| <b>\\| & | 100.00% | 1.00x | {peak}/s | 10 ms | 10 ms |        0 |        - |
"
    );
    assert_eq!(comparison.to_string(), expected);
    let svg = comparison.svg();
    assert!(svg.contains("&lt;b&gt;| &amp;") && !svg.contains("<b>"));
    assert!(svg.trim_end().ends_with("</svg>"));
}
