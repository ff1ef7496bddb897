//! Simulations side by side, as text.

use std::time::Duration;
use std::{fmt, slice};

use super::{Scenario, Simulation, picture};
use crate::Criticality;

/// One scenario under several clients, from [`Scenario::compare`].
///
/// It prints as a table that is also valid Markdown, and draws as a timeline.
///
/// ```
/// use nresilience::Policy;
/// use nresilience::testing::simulator::{Incident, Load, Scenario};
/// use std::time::Duration;
///
/// static PLAIN: Policy = Policy::builder().name("plain").no_budget().build();
/// static HTTP: Policy = Policy::http().build();
///
/// let secs = Duration::from_secs;
/// let comparison = Scenario::new("A brownout", secs(30))
///     .load(Load::per_second(100.0))
///     .incident(secs(10)..secs(20), Incident::errors(0.5))
///     .compare([&PLAIN, &HTTP])?;
///
/// let [plain, http] = comparison.simulations() else { unreachable!() };
/// assert!(http.load() < plain.load());
/// println!("{comparison}");
/// assert!(comparison.svg().starts_with("<svg"));
/// # Ok::<_, nresilience::testing::simulator::InvalidScenario>(())
/// ```
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(super) scenario: Scenario,
    pub(super) simulations: Vec<Simulation>,
}

impl Comparison {
    /// One for each client, in the order given.
    pub fn simulations(&self) -> &[Simulation] {
        &self.simulations
    }

    /// An SVG document with a column for each client: its availability, load
    /// and latency over time. It reads on a light or a dark page.
    pub fn svg(&self) -> String {
        picture::draw(&self.scenario, &self.simulations)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n", one_line(&self.scenario.title))?;
        write_table(f, &self.simulations)
    }
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_table(f, slice::from_ref(self))
    }
}

/// The levels that had calls, highest first, if there are several.
pub(super) fn mixed_levels(simulations: &[Simulation]) -> Vec<Criticality> {
    use Criticality::{Critical, CriticalPlus, Sheddable, SheddablePlus};
    let mut levels = vec![CriticalPlus, Critical, SheddablePlus, Sheddable];
    levels.retain(|&level| {
        simulations
            .iter()
            .any(|run| run.availability_of(level).is_some())
    });
    if levels.len() < 2 {
        levels.clear();
    }
    levels
}

fn write_table(f: &mut fmt::Formatter<'_>, simulations: &[Simulation]) -> fmt::Result {
    let mut columns = Vec::new();
    let mut column = |head: &str, cell: &dyn Fn(&Simulation) -> Option<String>| {
        let cells = simulations
            .iter()
            .map(|run| cell(run).unwrap_or_else(|| "-".into()));
        columns.push(
            [head.to_owned()]
                .into_iter()
                .chain(cells)
                .collect::<Vec<_>>(),
        );
    };
    column("client", &|run| {
        Some(one_line(run.label()).replace('|', "\\|"))
    });
    column("succeed", &|run| Some(percent(run.availability())));
    for level in mixed_levels(simulations) {
        column(level.as_str(), &|run| {
            run.availability_of(level).map(percent)
        });
    }
    column("load", &|run| Some(format!("{:.2}x", run.load())));
    column("peak", &|run| Some(format!("{:.0}/s", run.peak_rate())));
    column("p50", &|run| run.latency(0.5).map(time));
    column("p99", &|run| run.latency(0.99).map(time));
    column("openings", &|run| Some(run.breaker_openings().to_string()));
    column("recovery", &|run| {
        run.disturbed.as_ref()?;
        Some(run.time_to_recover().map_or("not yet".into(), time))
    });

    let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = columns.iter().filter_map(width).collect();
    for row in 0..=simulations.len() {
        for (index, (column, &width)) in columns.iter().zip(&widths).enumerate() {
            let (cell, gap) = (
                &column[row],
                " ".repeat(width - column[row].chars().count()),
            );
            match index {
                0 => write!(f, "| {cell}{gap} |")?,
                _ => write!(f, " {gap}{cell} |")?,
            }
        }
        if row == 0 {
            write!(f, "\n|{}|", "-".repeat(widths[0] + 2))?;
            (widths[1..].iter()).try_for_each(|width| write!(f, "{}:|", "-".repeat(width + 1)))?;
        }
        writeln!(f)?;
    }
    Ok(())
}

/// Rounded down, so that 100% means all.
pub(super) fn percent(share: f64) -> String {
    format!("{:.2}%", (share * 1e4 + 1e-9).floor() / 1e2)
}

pub(super) fn time(time: Duration) -> String {
    match time.as_millis() {
        millis if millis % 1000 == 0 => format!("{} s", millis / 1000),
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", time.as_secs_f64()),
    }
}

/// Without what would break a row, a terminal or an XML document.
pub(super) fn one_line(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
        " ",
    )
}
