//! The simulator's graphs: how calls travel, and what is reported.

use std::sync::Mutex;
use std::time::Duration;

use nresilience::testing::simulator::{
    Client, Dependency, Edge, Entry, Graph, GraphRun, Incident, Latency, Load, Scenario, Service,
    Variant,
};
use nresilience::{
    Breaker, Criticality, Deadline, Hedge, Jitter, Limiter, Policy, StopReason, Verdict,
};

use crate::{ms, secs};

pub(crate) static ONCE: Policy = Policy::builder().name("once").attempts(1).build();
pub(crate) static HTTP: Policy = Policy::http().build();
static PLAIN: Policy = Policy::builder().name("plain").no_budget().build();

const ALWAYS: std::ops::Range<Duration> = Duration::ZERO..Duration::MAX;

pub(crate) fn fixed(millis: u64) -> Dependency {
    Dependency::new(Latency::fixed(ms(millis)))
}

pub(crate) fn service(name: &str, millis: u64) -> Service {
    Service::new(name, fixed(millis))
}

pub(crate) fn app(rate: f64) -> Entry {
    Entry::new("app").load(Load::per_second(rate))
}

/// Three hops, which take 1, 2 and 4 ms.
pub(crate) fn chain(entry: Entry) -> Graph {
    Graph::new("A chain", secs(10))
        .entry(entry.call("web"))
        .service(service("db", 4))
        .service(service("web", 1).call("orders"))
        .service(service("orders", 2).call("db"))
}

fn loads(run: &GraphRun) -> Vec<f64> {
    run.services().map(|service| service.load()).collect()
}

/// The latency of every call of `app`.
#[track_caller]
fn latency(run: &GraphRun) -> Duration {
    let app = run.entry("app").unwrap();
    assert_eq!(app.latency(0.0), app.latency(1.0));
    app.latency(1.0).unwrap()
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!(
        (value - expected).abs() <= tolerance,
        "{value}, not {expected}"
    );
}

#[test]
fn a_sequence_adds_latencies_and_a_fan_out_takes_the_longest() {
    let run = |web: Service| {
        let graph = Graph::new("", secs(5)).entry(app(20.0).call("web"));
        let graph = graph.service(web).service(service("a", 10));
        graph.service(service("b", 30)).run(&HTTP).unwrap()
    };
    assert_eq!(latency(&run(service("web", 1).call("a").call("b"))), ms(41));
    assert_eq!(latency(&run(service("web", 1).fan_out(["a", "b"]))), ms(31));

    let twice = run(service("web", 1).fan_out(["a", "b"]).call("a"));
    assert_eq!((latency(&twice), loads(&twice)), (ms(41), vec![1.0; 3]));
    let calls = twice.entry("app").unwrap().calls();
    assert_eq!(twice.service("a").unwrap().requests(), 2 * calls);
    assert_eq!(twice.edges().count(), 3);
    assert!(twice.edge("app", "a").is_none() && twice.entry("web").is_none());
}

#[test]
fn a_failed_call_ends_its_request_unless_it_is_optional() {
    let run = |first: Edge| {
        Graph::new("", secs(10))
            .entry(app(100.0).call(first).call("b"))
            .service(service("a", 1))
            .service(service("b", 1))
            .incident("a", ALWAYS, Incident::outage())
            .run(&ONCE)
            .unwrap()
    };
    let needed = run(Edge::to("a"));
    assert_eq!(
        (needed.availability(), loads(&needed)),
        (0.0, vec![1.0, 0.0])
    );
    let optional = run(Edge::to("a").optional());
    assert_eq!(
        (optional.availability(), loads(&optional)),
        (1.0, vec![1.0, 1.0])
    );
    assert_eq!(optional.edge("app", "a").unwrap().availability(), 0.0);
    let seldom = run(Edge::to("a").share(0.2));
    assert_near(seldom.availability(), 0.8, 0.05);
    assert_near(seldom.service("a").unwrap().load(), 1.0, 0.25);
}

#[test]
fn a_retried_request_makes_the_same_calls() {
    let graph = Graph::new("", secs(10))
        .entry(app(100.0).call("web"))
        .service(service("web", 1).call(Edge::to("db").share(0.5)))
        .service(service("db", 1))
        .incident("db", ALWAYS, Incident::outage());
    let share = |policy| graph.run(policy).unwrap().availability();
    assert_near(share(&ONCE), 0.5, 0.06);
    assert_eq!(share(&PLAIN), share(&ONCE));
}

#[test]
fn retry_advice_turns_27_requests_into_3() {
    let down = chain(app(10.0)).incident("db", ALWAYS, Incident::outage());
    let run = |variant| loads(&down.run(variant).unwrap());
    let plain = || Variant::new(&PLAIN);
    assert_eq!(run(plain()), [3.0, 9.0, 27.0]);
    assert_eq!(run(plain().send_retry_advice()), [1.0, 1.0, 3.0]);
    assert_eq!(run(plain().send_retry_advice_from("web")), [1.0, 3.0, 9.0]);
    // A hop that made one attempt leaves the retries to its caller.
    let last_once = plain().edge("orders", "db", &ONCE);
    assert_eq!(run(last_once.send_retry_advice()), [1.0, 3.0, 3.0]);
}

#[test]
fn retry_advice_protects_a_write_that_is_followed_by_a_failure() {
    let write = Policy::builder().repeatable(false).build();
    let graph = Graph::new("", secs(5))
        .entry(app(10.0).call("checkout"))
        .service(service("checkout", 1).call("bank").call("mail"))
        .service(service("bank", 1))
        .service(service("mail", 1))
        .incident("mail", ALWAYS, Incident::outage());
    let variant = Variant::new(&PLAIN)
        .edge("checkout", "bank", &write)
        .calls_from("checkout", &ONCE);
    assert_eq!(loads(&graph.run(variant.clone()).unwrap()), [3.0; 3]);
    assert_eq!(
        loads(&graph.run(variant.send_retry_advice()).unwrap()),
        [1.0; 3]
    );
}

#[test]
fn deadlines_and_criticality_travel_along_edges() {
    let hurried = Policy::builder().attempts(1).deadline(ms(500)).build();
    let relaying = Policy::builder().attempts(1).ambient_deadline(true).build();
    let seen_by_orders = |level, web: &Policy| {
        let seen = Mutex::new(Vec::new());
        let look = Client::new(&relaying).admit(|| {
            let left = Deadline::current().unwrap().time_left();
            seen.lock().unwrap().push((Criticality::current(), left));
            Verdict::OK
        });
        let load = Load::per_second(10.0).criticality(level);
        let variant = Variant::new(&hurried)
            .calls_from("web", web)
            .calls_from("orders", look);
        let graph = Graph::new("", secs(2))
            .entry(Entry::new("app").load(load).call("web"))
            .service(service("web", 1).reserve(ms(20)).call("orders"))
            .service(service("orders", 2).call("db"))
            .service(service("db", 4));
        graph.run(variant).unwrap();
        let mut seen = seen.into_inner().unwrap();
        seen.dedup();
        seen
    };
    use Criticality::{Critical, CriticalPlus, Sheddable};
    assert_eq!(seen_by_orders(Sheddable, &relaying), [(Sheddable, ms(477))]);
    // As on the wire. And a policy without `ambient_deadline` sends a deadline of its own.
    assert_eq!(
        seen_by_orders(CriticalPlus, &hurried),
        [(Critical, ms(498))]
    );
}

#[test]
fn a_deadline_spares_a_service_the_requests_that_nobody_waits_for() {
    let graph = Graph::new("", secs(5))
        .entry(app(10.0).call("web"))
        .service(service("web", 200).call("db"))
        .service(service("db", 1));
    let run = |obeys| {
        let policy = Policy::builder().attempts(1).deadline(ms(100));
        graph.run(&policy.ambient_deadline(obeys).build()).unwrap()
    };
    let (deaf, obeying) = (run(false), run(true));
    assert!(deaf.service("db").unwrap().load() > 0.9, "{deaf}");
    assert_eq!(obeying.service("db").unwrap().requests(), 0);
    let (edge, web) = (
        obeying.edge("web", "db").unwrap(),
        obeying.service("web").unwrap(),
    );
    assert_eq!(edge.stopped(StopReason::DeadlineExceeded), edge.calls());
    assert_eq!((web.abandoned(), web.availability()), (1.0, 0.0));
}

#[test]
fn each_process_and_replica_has_its_own_breaker_and_limiter() {
    let breaker = Breaker::new().consecutive_failures(5).break_for(secs(60));
    let policy = Policy::builder()
        .attempts(1)
        .breaker(breaker.jitter(Jitter::None))
        .build();
    let graph = |processes, replicas| {
        Graph::new("", secs(10))
            .entry(app(100.0).processes(processes).call("web"))
            .service(service("web", 0).replicas(replicas).call("db"))
            .service(service("db", 0))
    };
    let openings = |graph: Graph, down: &str, (from, to)| {
        let variant = Variant::new(&ONCE).edge(from, to, &policy);
        let run = graph
            .incident(down, ALWAYS, Incident::outage())
            .run(variant)
            .unwrap();
        run.edge(from, to).unwrap().breaker_openings()
    };
    assert_eq!(openings(graph(7, 3), "web", ("app", "web")), 7);
    assert_eq!(openings(graph(7, 3), "db", ("web", "db")), 3);

    static HOURLY: Limiter = Limiter::per_window(2, secs(3600));
    let run =
        graph(7, 3).run(Variant::new(&ONCE).calls_from("app", Client::new(&ONCE).limit(&HOURLY)));
    assert_eq!(run.unwrap().service("web").unwrap().requests(), 14);
    assert_eq!(HOURLY.in_use(), 0);
}

#[test]
fn one_policy_has_a_breaker_for_each_service_unless_it_shares_state() {
    let breaker = Breaker::new().failure_ratio(0.4).break_for(secs(60));
    let policy = Policy::builder().attempts(1).breaker(breaker).build();
    let graph = Graph::new("", secs(10))
        .entry(app(50.0).fan_out([Edge::to("up"), Edge::to("down").optional()]))
        .service(service("up", 1))
        .service(service("down", 1))
        .incident("down", ALWAYS, Incident::outage());
    let openings = |run: &GraphRun| {
        run.edges()
            .map(|it| it.2.breaker_openings())
            .collect::<Vec<_>>()
    };
    let apart = graph.run(&policy).unwrap();
    assert_eq!((apart.availability(), openings(&apart)), (1.0, vec![0, 1]));
    let shared = graph.run(Client::new(&policy).share_state()).unwrap();
    assert!(shared.availability() < 0.1, "{shared}");
    assert_eq!(openings(&shared), [1, 1]);
    assert_eq!(shared.entry("app").unwrap().breaker_openings(), 1);
}

#[test]
fn calls_that_arrive_together_are_separate_tasks_to_a_breaker() {
    let breaker = Breaker::new().consecutive_failures(1).jitter(Jitter::None);
    let breaker = breaker.break_for(secs(1)).max_break(secs(1));
    let policy = Policy::builder().attempts(1).breaker(breaker).build();
    let requests = |duration| {
        let graph = Graph::new("", duration).entry(app(4000.0).call("db"));
        let down = (graph.service(service("db", 1))).incident("db", ALWAYS, Incident::outage());
        down.run(&policy).unwrap().service("db").unwrap().requests()
    };
    // One probe after each of four breaks, though four calls arrive in a millisecond.
    assert_eq!(requests(ms(4500)) - requests(secs(1)), 4);
}

#[test]
fn a_request_holds_its_worker_while_it_waits_for_another_service() {
    let graph = Graph::new("", secs(100))
        .entry(app(20.0).call("web"))
        .service(Service::new("web", fixed(10).workers(2).queue(0)).call("db"))
        .service(service("db", 40));
    let run = graph.run(&ONCE).unwrap();
    let web = run.service("web").unwrap();
    // Erlang's loss formula for two workers and an offered load of 1.
    assert_near(web.turned_away(), 0.2, 0.035);
    assert_near(web.availability() + web.turned_away(), 1.0, 1e-9);
    let served = run.service("db").unwrap().requests() as f64;
    assert_near(web.utilisation().unwrap(), served * 0.05 / 200.0, 0.001);
    assert_eq!(
        (web.peak_queue(), run.service("db").unwrap().utilisation()),
        (0, None)
    );
}

#[test]
fn work_shorter_than_a_tick_keeps_its_capacity() {
    let quick = Dependency::new(Latency::fixed(Duration::from_micros(400)));
    let graph = Graph::new("", secs(2))
        .entry(
            Entry::new("app")
                .load(Load::batch(1_000_000, 50))
                .call("db"),
        )
        .service(Service::new("db", quick.workers(1)));
    let run = graph.run(&ONCE).unwrap();
    assert_near(run.entry("app").unwrap().calls() as f64, 5050.0, 3.0);
    assert_eq!(run.service("db").unwrap().peak_queue(), 49);
}

#[test]
fn a_retry_can_escape_a_bad_replica() {
    let graph = Graph::new("", secs(20))
        .entry(app(100.0).call("db"))
        .service(service("db", 1).replicas(4))
        .replica_incident("db", 3, ALWAYS, Incident::outage());
    assert_near(graph.run(&ONCE).unwrap().availability(), 0.75, 0.04);
    assert_near(
        graph.run(&PLAIN).unwrap().availability(),
        1.0 - 0.25_f64.powi(3),
        0.012,
    );
}

#[test]
fn a_batch_keeps_its_calls_in_flight_until_its_items_or_its_span_end() {
    let calls = |load: Load| {
        let graph = Graph::new("", secs(10))
            .entry(Entry::new("app").processes(2).load(load).call("db"))
            .service(service("db", 100));
        let run = graph.run(&ONCE).unwrap();
        (
            run.entry("app").unwrap().calls(),
            run.service("db").unwrap().peak_rate(),
        )
    };
    assert_eq!(calls(Load::batch(75, 5)), (75, 50.0));
    assert_eq!(calls(Load::batch(3, 5)), (3, 3.0));
    assert_eq!(
        calls(Load::batch(9999, 5).during(secs(2)..secs(4))),
        (100, 50.0)
    );
}

#[test]
fn one_seed_gives_one_result_and_variants_share_their_arrivals() {
    static HEDGED: Policy = Policy::http()
        .hedge(Hedge::new())
        .ambient_deadline(true)
        .build();
    static ADAPTIVE: Limiter = Limiter::adaptive();
    let leaf = |name| Service::new(name, Dependency::default().workers(2).error_rate(0.05));
    let graph = Graph::new("", secs(8))
        .entry(app(40.0).processes(3).call("web"))
        .entry(Entry::new("cron").load(Load::per_second(10.0)).call("b"))
        .service(service("web", 1).replicas(2).fan_out(["a", "b"]))
        .service(leaf("a"))
        .service(leaf("b"))
        .incident("b", secs(2)..secs(4), Incident::outage());
    let hedged = Variant::new(Client::new(&HEDGED).limit(&ADAPTIVE)).send_retry_advice();
    let compare = || {
        graph
            .compare([Variant::new(&HTTP), hedged.clone()], [1, 2])
            .unwrap()
    };
    let (first, again) = (compare(), compare());
    assert_eq!(
        (first.variants(), first.svg()),
        (again.variants(), again.svg())
    );

    let [http, hedging] = first.variants() else {
        panic!("{first}");
    };
    assert_eq!(
        hedging.runs()[1],
        graph.clone().seed(2).run(hedged).unwrap()
    );
    let calls = |run: &GraphRun| run.entries().map(|it| it.calls()).collect::<Vec<_>>();
    assert_eq!(calls(&http.runs()[0]), calls(&hedging.runs()[0]));
    assert_ne!(calls(&http.runs()[0]), calls(&http.runs()[1]));

    let [one, two] = [0, 1].map(|seed| http.runs()[seed].availability());
    let spread = http.spread(|run| Some(run.availability())).unwrap();
    assert_eq!(
        [spread.min, spread.mean, spread.max],
        [one.min(two), (one + two) / 2.0, one.max(two)]
    );
    assert_eq!(http.spread(|run| Some(run.service("c")?.load())), None);
}

#[test]
fn a_scenario_is_the_graph_with_one_edge() {
    let (span, model) = (secs(2)..secs(5), Dependency::default().workers(2));
    let scenario = Scenario::new("", secs(8)).seed(3).dependency(model.clone());
    let scenario = scenario
        .load(Load::per_second(60.0))
        .incident(span.clone(), Incident::outage());
    let graph = Graph::new("", secs(8)).seed(3).entry(app(60.0).call("db"));
    let graph = graph
        .service(Service::new("db", model))
        .incident("db", span, Incident::outage());
    let alone = scenario.run(Client::new(&HTTP).label("app → db")).unwrap();
    assert_eq!(graph.run(&HTTP).unwrap().edge("app", "db"), Some(&alone));
}

#[test]
fn requests_that_never_end_fail_and_the_run_ends() {
    let patient = Policy::builder().deadline(Duration::MAX).build();
    let stuck = chain(app(1.0)).incident("db", ALWAYS, Incident::stall());
    let run = stuck
        .run(Variant::new(&patient).send_retry_advice())
        .unwrap();
    assert!(run.entry("app").unwrap().latency(0.0) >= Some(secs(300)));
    assert!(
        run.edges()
            .all(|(_, _, edge)| edge.calls() > 0 && edge.availability() == 0.0)
    );
    assert!(run.services().all(|service| service.abandoned() == 1.0));
}
