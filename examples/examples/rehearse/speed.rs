//! How long the simulator takes.

use std::fs;
use std::time::Instant;

use nresilience::Policy;
use nresilience::testing::simulator::{
    Dependency, Entry, Graph, Incident, Load, Scenario, Service, Simulation, Variant,
};

use super::Outcome;
use super::cases::secs;
use super::graphs::thin;

static HTTP: Policy = Policy::http().ambient_deadline(true).build();

/// Ten services and 100 client processes. Each call at the entry reaches every service.
fn shop(rate: f64) -> Graph {
    let workers = (rate / 50.0) as u32;
    let service = |name, model: Dependency| {
        Service::new(name, model.workers(workers).queue(1000)).replicas(4)
    };
    let tier = |name| service(name, thin()).replicas(16);
    let leaf = |name| service(name, Dependency::default().error_rate(0.01));
    let users = Entry::new("users")
        .processes(100)
        .load(Load::per_second(rate));
    Graph::new("A shop", secs(300))
        .entry(users.call("gateway"))
        .service(tier("gateway").call("auth").fan_out(["search", "cart"]))
        .service(tier("search").fan_out(["index", "prices"]))
        .service(tier("cart").call("sessions").call("orders"))
        .service(tier("orders").fan_out(["stock", "database"]))
        .service(leaf("auth"))
        .service(leaf("index"))
        .service(leaf("prices"))
        .service(leaf("sessions"))
        .service(leaf("stock"))
        .service(leaf("database"))
        .incident("database", secs(60)..secs(90), Incident::outage())
}

pub(crate) fn measure() -> Outcome<()> {
    let clock = if cpu_time().is_some() {
        "CPU time"
    } else {
        "Time"
    };
    println!("| Simulated | Calls at the entry | Calls on edges | {clock} |\n|---|--:|--:|--:|");

    let one = Scenario::new("One dependency", secs(300))
        .dependency(Dependency::default().error_rate(0.1))
        .load(Load::per_second(500.0))
        .incident(secs(60)..secs(90), Incident::outage());
    let (run, took) = timed(|| one.run(&HTTP));
    let calls = run?.calls();
    println!("| one dependency, 5 min at 500/s | {calls} | {calls} | {took:.1} s |");

    for rate in [1000.0, 10_000.0] {
        let graph = shop(rate);
        let (run, took) = timed(|| graph.run(Variant::new(&HTTP).send_retry_advice()));
        let run = run?;
        let calls: u64 = run.entries().map(Simulation::calls).sum();
        let on_edges: u64 = run.edges().map(|(_, _, edge)| edge.calls()).sum();
        println!("| ten services, 5 min at {rate}/s | {calls} | {on_edges} | {took:.1} s |");
    }
    Ok(())
}

/// In seconds: of CPU time where the system tells it, since other programs add none to that.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let (began, used) = (Instant::now(), cpu_time());
    let output = work();
    let cpu = cpu_time().zip(used).map(|(after, before)| after - before);
    (output, cpu.unwrap_or(began.elapsed().as_secs_f64()))
}

/// The seconds of this process on Linux: fields 14 and 15 of `stat`, which are in hundredths.
fn cpu_time() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks = fields.skip(11).take(2).map(|it| it.parse::<f64>().ok());
    Some(ticks.sum::<Option<f64>>()? / 100.0)
}
