//! What is simulated: the dependency, the load, and what goes wrong when.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::{Client, Comparison, Dependency, Incident, Simulation, engine};
use crate::Criticality;

const LONGEST: Duration = Duration::from_secs(7 * 86_400);
/// A run keeps four bytes for each call.
const MOST_CALLS: f64 = 1e8;
const HIGHEST_RATE: f64 = 1e6;

/// Calls that arrive at random and independently, as those of many users do,
/// however the earlier ones fared.
#[derive(Clone, Debug)]
#[must_use]
pub struct Load {
    pub(super) rate: f64,
    pub(super) criticality: Criticality,
    pub(super) during: Option<Range<Duration>>,
}

impl Load {
    /// This many calls a second on average, `Critical`, throughout.
    pub const fn per_second(rate: f64) -> Self {
        Self {
            rate,
            criticality: Criticality::Critical,
            during: None,
        }
    }

    /// The level that the calls run at.
    pub const fn criticality(mut self, level: Criticality) -> Self {
        self.criticality = level;
        self
    }

    /// Makes it a surge that lasts only for `span`, which counts as an incident.
    pub const fn during(mut self, span: Range<Duration>) -> Self {
        self.during = Some(span);
        self
    }
}

/// A dependency, the load on it, and its incidents. See the [module](super) for an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct Scenario {
    pub(super) title: String,
    pub(super) duration: Duration,
    pub(super) dependency: Dependency,
    pub(super) loads: Vec<Load>,
    pub(super) incidents: Vec<(Range<Duration>, Incident)>,
    pub(super) seed: u64,
}

impl Scenario {
    /// A scenario that lasts for `duration`, with the [default](Dependency::default)
    /// dependency and no load yet.
    pub fn new(title: impl Into<String>, duration: Duration) -> Self {
        Self {
            title: title.into(),
            duration,
            dependency: Dependency::default(),
            loads: Vec::new(),
            incidents: Vec::new(),
            seed: 0,
        }
    }

    /// The dependency that the calls go to.
    pub fn dependency(mut self, dependency: Dependency) -> Self {
        self.dependency = dependency;
        self
    }

    /// Adds calls. Give it several for a mix of criticalities, or for a surge.
    pub fn load(mut self, load: Load) -> Self {
        self.loads.push(load);
        self
    }

    /// Adds an incident for `span`, counted from the start.
    pub fn incident(mut self, span: Range<Duration>, incident: Incident) -> Self {
        self.incidents.push((span, incident));
        self
    }

    /// Fixes the arrivals, the dependency's luck and the policy's jitter. Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Its title.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Runs it for a `&Policy` or a [`Client`].
    ///
    /// It blocks, and may be called inside or outside a runtime. The policy's
    /// listener, and any global subscriber or recorder, hear the simulated calls.
    ///
    /// # Errors
    ///
    /// Lists everything that is wrong with the scenario.
    pub fn run<'a>(&self, client: impl Into<Client<'a>>) -> Result<Simulation, InvalidScenario> {
        self.check()?;
        Ok(engine::run(self, &client.into()))
    }

    /// Runs it for each client in turn. All get the same calls at the same times,
    /// and the same luck on each call's first attempt.
    ///
    /// # Errors
    ///
    /// Lists everything that is wrong with the scenario.
    pub fn compare<'a>(
        &self,
        clients: impl IntoIterator<Item: Into<Client<'a>>>,
    ) -> Result<Comparison, InvalidScenario> {
        self.check()?;
        let run = |client| engine::run(self, &client);
        Ok(Comparison {
            scenario: self.clone(),
            simulations: clients.into_iter().map(Into::into).map(run).collect(),
        })
    }

    /// The spans of its incidents and surges.
    pub(super) fn disturbances(&self) -> impl Iterator<Item = &Range<Duration>> {
        let surges = self.loads.iter().filter_map(|load| load.during.as_ref());
        self.incidents.iter().map(|(span, _)| span).chain(surges)
    }

    fn check(&self) -> Result<(), InvalidScenario> {
        let rates = || self.loads.iter().map(|load| load.rate);
        let rates_are_valid = rates().all(|rate| rate > 0.0 && rate <= HIGHEST_RATE);
        let calls = |load: &Load| {
            let span = load.during.clone().unwrap_or(Duration::ZERO..Duration::MAX);
            let length = span.end.min(self.duration).saturating_sub(span.start);
            load.rate * length.as_secs_f64()
        };
        let rules = [
            (
                !(Duration::from_secs(1)..=LONGEST).contains(&self.duration),
                "a scenario must last from one second to seven days",
            ),
            (self.loads.is_empty(), "there are no calls: add a `load`"),
            (
                !rates_are_valid,
                "a load's rate must be above 0 and at most 1,000,000 a second",
            ),
            (
                rates_are_valid && self.loads.iter().map(calls).sum::<f64>() > MOST_CALLS,
                "that is over 100 million calls: shorten the scenario, or lower its load",
            ),
            (
                self.disturbances().any(Range::is_empty),
                "an incident or surge must end after it starts: write `start..end`, both counted from the start of the scenario",
            ),
            (
                self.disturbances().any(|span| span.start >= self.duration),
                "an incident or surge starts when the scenario is over: move it, or lengthen the scenario",
            ),
        ];
        let broken = rules.into_iter().filter(|(broken, _)| *broken);
        let mut problems: Vec<_> = broken.map(|(_, problem)| problem).collect();
        problems.extend(self.dependency.problems());
        problems.extend(
            self.incidents
                .iter()
                .filter_map(|(_, incident)| incident.problem()),
        );
        problems.dedup();
        match problems.is_empty() {
            true => Ok(()),
            false => Err(InvalidScenario(problems)),
        }
    }
}

/// Every problem that kept a [`Scenario`] from running.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct InvalidScenario(Vec<&'static str>);

impl fmt::Display for InvalidScenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("invalid scenario:")?;
        (self.0.iter()).try_for_each(|problem| write!(f, "\n- {problem}"))
    }
}

impl std::error::Error for InvalidScenario {}
