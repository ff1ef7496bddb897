//! What a graph says when it is wrong, and how its results print and draw.

use std::time::Duration;

use nresilience::Criticality;
use nresilience::testing::simulator::{Edge, Entry, Graph, Incident, Load, Service, Variant};

use crate::graph::{HTTP, ONCE, app, chain, fixed, service};
use crate::secs;

#[track_caller]
fn assert_problems(error: impl ToString, expected: &[&str]) {
    let text = error.to_string();
    let found: Vec<_> = text.lines().skip(1).map(|line| &line[2..]).collect();
    assert_eq!(found, expected);
}

#[test]
fn an_invalid_graph_lists_every_problem_with_its_place() {
    let graph = Graph::new("", secs(10))
        .entry(
            Entry::new("app")
                .processes(0)
                .load(Load::per_second(f64::NAN))
                .call("wbe"),
        )
        .entry(Entry::new("idle").load(Load::batch(5, 0)))
        .entry(
            Entry::new("db")
                .fan_out([""; 0])
                .call(Edge::to("db").share(f64::NAN)),
        )
        .service(Service::new("db", fixed(1).workers(0)).replicas(0))
        .service(service("web", 1).call("app"))
        .incident("app", secs(1)..secs(2), Incident::outage())
        .replica_incident("web", 1, secs(1)..secs(2), Incident::errors(2.0));
    assert_problems(
        graph.run(&HTTP).unwrap_err(),
        &[
            r#""app": `processes` must be at least 1"#,
            r#""app": a load's rate must be above 0 and at most 1,000,000 a second"#,
            r#""app" calls "wbe", which is not a service"#,
            r#""idle": it calls nothing: add a `call` or a `fan_out`"#,
            r#""idle": a batch needs at least one item, and from 1 to 1,000,000 at once"#,
            r#""db": there are no calls: add a `load`"#,
            r#""db": a `fan_out` needs at least one service"#,
            r#""db": the `share` of its call to "db" must be above 0 and at most 1"#,
            r#""db": `workers` must be at least 1"#,
            r#""db": `replicas` must be at least 1"#,
            r#""web" calls "app", which is not a service"#,
            r#"an incident is at "app", which is not a service"#,
            r#""web": an incident is at replica 1, but it has 1, numbered from 0"#,
            r#""web": an incident's share must be from 0 to 1: for 10%, write 0.1"#,
            r#"two entries or services are called "db": rename one"#,
            r#"nothing calls "web": call it, or remove it"#,
        ],
    );
    let empty = Graph::new("", secs(1)).run(&HTTP).unwrap_err();
    assert_problems(empty, &["there are no calls: add an `entry`"]);
    let crowd = chain(app(1.0).processes(u32::MAX)).run(&HTTP).unwrap_err();
    assert_problems(
        crowd,
        &["a graph can have at most 100,000 `processes` and `replicas` in all"],
    );
}

#[test]
fn a_cycle_is_named_without_the_services_around_it() {
    let graph = || Graph::new("", secs(1)).entry(app(1.0).call("a"));
    let round = graph()
        .service(service("leaf", 1))
        .service(service("a", 1).call("b"))
        .service(service("b", 1).call("c"))
        .service(service("c", 1).call("d").call("leaf"))
        .service(service("d", 1).call("b"));
    let cycle = r#"the calls form a cycle: "c" → "d" → "b" → "c""#;
    assert_problems(round.run(&HTTP).unwrap_err(), &[cycle]);
    let selfish = graph().service(service("a", 1).call("a"));
    assert_problems(
        selfish.run(&HTTP).unwrap_err(),
        &[r#"the calls form a cycle: "a" → "a""#],
    );
}

#[test]
fn calls_that_multiply_beyond_reason_are_refused() {
    let doubling = (0..40).fold(Graph::new("", secs(1)), |graph, depth| {
        let next = (depth + 1).to_string();
        graph.service(service(&depth.to_string(), 1).fan_out([&next, &next]))
    });
    let graph = doubling.service(service("40", 1)).entry(app(1.0).call("0"));
    assert!(
        graph
            .run(&HTTP)
            .unwrap_err()
            .to_string()
            .contains("100 million")
    );
}

#[test]
fn a_variant_may_name_only_what_the_graph_has() {
    let graph = chain(app(1.0));
    let wrong = Variant::new(&ONCE)
        .edge("web", "db", &HTTP)
        .calls_from("db", &HTTP);
    let variants = [Variant::new(&HTTP), wrong.send_retry_advice_from("app")];
    assert_problems(
        graph.compare(variants, 1..=2).unwrap_err(),
        &[
            r#"the variant "once" has a client for calls from "web" to "db", but there are none"#,
            r#"the variant "once" has a client for calls from "db", but there are none"#,
            r#"the variant "once" sends retry advice from "app", which is not a service"#,
        ],
    );
    let needs = ["a comparison needs at least one variant, and from 1 to 10,000 seeds"];
    assert_problems(graph.compare([&HTTP], []).unwrap_err(), &needs);
    assert_problems(graph.compare([&HTTP], 0..).unwrap_err(), &needs);
    assert_problems(graph.compare([&HTTP; 0], [1]).unwrap_err(), &needs);
}

#[test]
fn the_tables_have_a_row_for_each_part_and_variant() {
    let graph = Graph::new("A batch", secs(2))
        .entry(Entry::new("job").load(Load::batch(10, 2)).call("db"))
        .service(Service::new("db", fixed(100).workers(1)));
    let variants = [Variant::new(&ONCE), Variant::new(&HTTP).label("a|b")];
    let expected = "A batch

| entry | variant | calls | succeed |    p50 |    p99 | recovery |
|-------|---------|------:|--------:|-------:|-------:|---------:|
| job   | once    |    10 | 100.00% | 200 ms | 200 ms |        - |
|       | a\\|b    |    10 | 100.00% | 200 ms | 200 ms |        - |

| edge     | variant | calls | succeed |  load |    p99 | openings |
|----------|---------|------:|--------:|------:|-------:|---------:|
| job → db | once    |    10 | 100.00% | 1.00x | 200 ms |        0 |
|          | a\\|b    |    10 | 100.00% | 1.00x | 200 ms |        0 |

| service | variant |  load | peak | succeed | turned away | abandoned | queue | busy |
|---------|---------|------:|-----:|--------:|------------:|----------:|------:|-----:|
| db      | once    | 1.00x | 10/s | 100.00% |       0.00% |     0.00% |     1 |  50% |
|         | a\\|b    | 1.00x | 10/s | 100.00% |       0.00% |     0.00% |     1 |  50% |
";
    assert_eq!(
        graph.compare(variants, 1..=3).unwrap().to_string(),
        expected
    );
}

#[test]
fn figures_that_differ_between_seeds_are_ranges() {
    let batch = Load::per_second(5.0).criticality(Criticality::Sheddable);
    let graph =
        chain(app(20.0).load(batch)).incident("db", secs(3)..secs(6), Incident::errors(0.5));
    let comparison = graph.compare([&ONCE], 1..=3).unwrap();
    let share = comparison.variants()[0]
        .spread(|run| Some(run.availability()))
        .unwrap();
    let [low, high] = [share.min, share.max].map(|share| (share * 1e4).floor() / 1e2);
    let range = format!("{low:.2}–{high:.2}%");
    let (table, svg) = (comparison.to_string(), comparison.svg());
    assert!(
        table.contains(&range) && table.contains("Sheddable"),
        "{table}"
    );
    assert!(svg.contains(&range) && svg.contains("range over seeds"));
}

#[test]
fn names_stay_text_in_the_picture() {
    let name = "<a>&\u{0}\n";
    let graph = Graph::new("</svg><script>", secs(2))
        .entry(Entry::new("<e>").load(Load::per_second(5.0)).call(name))
        .service(service(name, 1));
    let comparison = graph
        .compare([Variant::new(&ONCE).label("<v>")], [1])
        .unwrap();
    let svg = comparison.svg();
    for raw in ["<a>", "<e>", "<v>", "<script>", "\u{0}"] {
        assert!(!svg.contains(raw), "{raw}");
    }
    assert!(svg.contains("&lt;a&gt;&amp;") && svg.matches("</svg>").count() == 1);
    assert_eq!(comparison.to_string().lines().count(), 13);
}

#[test]
fn extreme_graphs_run_and_draw() {
    let names: Vec<_> = (0..30).map(|number| format!("{number:é>200}")).collect();
    let wide = (names.iter()).fold(Graph::new("", secs(1)), |graph, name| {
        graph.service(service(name, 0))
    });
    let deep = (names.windows(2)).fold(Graph::new("", secs(1)), |graph, pair| {
        graph.service(service(&pair[0], 0).reserve(Duration::MAX).call(&pair[1]))
    });
    let week = Graph::new("", secs(7 * 86_400)).service(service("db", 1));
    for graph in [
        wide.entry(app(f64::MIN_POSITIVE).fan_out(&names)),
        (deep.service(service(&names[29], 0))).entry(app(5.0).call(&names[0]).call(&names[29])),
        week.entry(app(0.001).processes(1000).call("db")),
    ] {
        let comparison = graph.compare([&HTTP], [1, 2]).unwrap();
        let text = comparison.svg() + &comparison.to_string();
        assert!(!text.contains("NaN") && !text.contains("inf"), "{graph:?}");
    }
}
