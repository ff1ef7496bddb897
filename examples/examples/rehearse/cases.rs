//! The incidents, the clients that go through them, and what the preset must achieve.

use std::time::Duration;

use nresilience::testing::simulator::{Client, Dependency, Incident, Load, Scenario, Simulation};
use nresilience::{Criticality, Limiter, Policy, PolicyBuilder, Verdict};

pub(crate) const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// A scenario, and the attempt timeout of every client in it.
pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) scenario: Scenario,
    pub(crate) attempt_timeout: Duration,
}

/// Five minutes each. The dependency has a median of 20 ms and a p99 of 100 ms.
pub(crate) fn cases() -> [Case; 6] {
    let case = |name, scenario| Case {
        name,
        scenario,
        attempt_timeout: secs(10),
    };
    let new = |title: &str| Scenario::new(title, secs(300));
    let steady = |title| new(title).load(Load::per_second(500.0));

    // Sixteen workers finish 630 requests a second.
    let server = Dependency::default().workers(16);
    let capacity = server.capacity().unwrap_or_default();
    let stall = |title| {
        new(title)
            .dependency(server.clone().queue(20_000))
            .load(Load::per_second(0.8 * capacity))
            .incident(secs(60)..secs(70), Incident::stall())
    };
    let backfill = Load::per_second(750.0).criticality(Criticality::Sheddable);

    [
        case(
            "errors",
            steady("10% of requests fail at random")
                .dependency(Dependency::default().error_rate(0.1)),
        ),
        case(
            "slow",
            steady("Latency is 8 times higher for 60 s")
                .incident(secs(60)..secs(120), Incident::slow(8.0)),
        ),
        case(
            "outage",
            steady("The dependency is down for 30 s")
                .incident(secs(60)..secs(90), Incident::outage()),
        ),
        // Retries pile up only if callers give up before the queue has moved.
        Case {
            attempt_timeout: secs(1),
            ..case(
                "stall",
                stall(
                    "A server at 80% of its capacity stalls for 10 s; attempts time out after 1 s",
                ),
            )
        },
        case(
            "patient-stall",
            stall("The same stall; attempts time out after 10 s"),
        ),
        case(
            "backfill",
            new("A backfill beside the checkouts brings 160% of capacity for 2 min")
                .dependency(server.clone().queue(600))
                .load(Load::per_second(250.0))
                .load(backfill.during(secs(60)..secs(180))),
        ),
    ]
}

static IN_FLIGHT: Limiter = Limiter::adaptive();

/// Keeps the last quarter of the limit for work that a user is waiting for.
fn shed_backfills() -> Verdict {
    let busy = IN_FLIGHT.in_use() * 4 >= IN_FLIGHT.limit() * 3;
    match busy && Criticality::current() < Criticality::Critical {
        true => Verdict::refused(),
        false => Verdict::OK,
    }
}

/// `client` with an adaptive limit, and the shedding above.
pub(crate) fn shedding(client: Client<'_>) -> Client<'_> {
    client.limit(&IN_FLIGHT).admit(shed_backfills)
}

/// They differ in nothing but what their names say.
pub(crate) struct Policies([Policy; 4]);

impl Policies {
    pub(crate) fn new(case: &Case) -> Self {
        let build = |builder: PolicyBuilder| {
            builder
                .deadline(secs(30))
                .attempt_timeout(case.attempt_timeout)
                .build()
        };
        let plain = Policy::builder().no_budget();
        Self(
            [
                plain.name("no retries").attempts(1),
                plain.name("three plain retries").attempts(4),
                Policy::http().name("\"http\" preset"),
                Policy::http().ambient_criticality(true),
            ]
            .map(build),
        )
    }

    /// The two baselines, the preset, and the preset with a limiter and shedding.
    pub(crate) fn clients(&self) -> [Client<'_>; 4] {
        let [once, plain, http, ambient] = self.0.each_ref().map(Client::new);
        [
            once,
            plain,
            http,
            shedding(ambient).label("preset, limiter, criticality"),
        ]
    }
}

/// The targets that the two clients on the preset miss in one run.
pub(crate) fn misses(case: &Case, runs: &[Simulation]) -> Vec<String> {
    let [once, plain, http, shedding] = runs else {
        return vec!["there are not four clients".into()];
    };
    let baseline = once.availability().max(plain.availability());
    let mut misses = Vec::new();
    let mut require = |met: bool, run: &Simulation, miss: &str| {
        misses.extend((!met).then(|| format!("{}: {miss}", run.label())));
    };
    for run in [http, shedding] {
        let near = run.availability() >= baseline - 0.01;
        require(near, run, "over 1 point below the better baseline");
        require(run.load() <= 1.15, run, "load above 1.15x");
        require(run.time_to_recover().is_some(), run, "does not recover");
    }
    if case.name == "outage" {
        let near = http.availability() >= once.availability() - 0.001;
        require(near, http, "over 0.1 point below no retries");
    }
    if case.name == "backfill" {
        let checkouts = shedding.availability_of(Criticality::Critical);
        require(
            checkouts >= Some(0.99),
            shedding,
            "under 99% of checkouts succeed",
        );
    }
    misses
}
