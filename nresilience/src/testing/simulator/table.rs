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
        picture::of_scenario(&self.scenario, &self.simulations)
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
    let mut rows = vec![Vec::new(); simulations.len() + 1];
    let mut column = |head: &str, cell: &dyn Fn(&Simulation) -> Option<String>| {
        rows[0].push(head.to_owned());
        for (row, run) in rows[1..].iter_mut().zip(simulations) {
            row.push(cell(run).unwrap_or_else(|| "-".into()));
        }
    };
    column("client", &|run| Some(cell(run.label())));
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
    write_rows(f, &rows, 1)
}

/// Markdown that lines up. The first row is the head, and the first `labels` columns are text.
pub(super) fn write_rows(
    f: &mut fmt::Formatter<'_>,
    rows: &[Vec<String>],
    labels: usize,
) -> fmt::Result {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    for (index, row) in rows.iter().enumerate() {
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let gap = " ".repeat(width - cell.chars().count());
            match column < labels {
                true => write!(f, "| {cell}{gap} ")?,
                false => write!(f, "| {gap}{cell} ")?,
            }
        }
        writeln!(f, "|")?;
        if index == 0 {
            for (column, width) in widths.iter().enumerate() {
                let end = if column < labels { '-' } else { ':' };
                write!(f, "|{}{end}", "-".repeat(width + 1))?;
            }
            writeln!(f, "|")?;
        }
    }
    Ok(())
}

/// A name as the content of one cell.
pub(super) fn cell(name: &str) -> String {
    one_line(name).replace('|', "\\|")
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
