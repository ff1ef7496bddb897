//! The clients of one scenario side by side: availability, load and latency over time.

use std::ops::Range;
use std::time::Duration;

use plotters::prelude::{Color, PathElement, RGBColor};
use plotters::style::text_anchor::HPos;

use super::canvas::{
    self, BLUE, Canvas, Drawn, GREEN, INK, PURPLE, Panel, Plot, Points, RED, Swatch, font,
};
use crate::Criticality;
use crate::testing::simulator::simulation::{Step, availability, latency};
use crate::testing::simulator::table::{mixed_levels, percent, time};
use crate::testing::simulator::{Scenario, Simulation};

// The layout, in pixels.
const LEFT: i32 = 56;
const COLUMN: i32 = 250;
const GUTTER: i32 = 28;
const LEAST_COLUMNS: i32 = 3;
const HEADS: i32 = 58;
const PANELS: i32 = HEADS + 60;
const CAPTION: i32 = 34;
const HEIGHTS: [i32; 3] = [90, 110, 64];
const FOOT: i32 = 26;

pub(crate) fn draw(scenario: &Scenario, simulations: &[Simulation]) -> String {
    let columns = (simulations.len() as i32).max(1);
    let stride = (COLUMN + GUTTER) * LEAST_COLUMNS.max(columns) / columns;
    let width = LEFT + stride * columns - GUTTER / 3;
    let height = PANELS + HEIGHTS.iter().sum::<i32>() + 2 * CAPTION + FOOT;
    let picture = Picture {
        scenario,
        incidents: scenario.graph().disturbances().cloned().collect(),
        simulations,
        stride,
    };
    canvas::render((width, height), |canvas| picture.draw(canvas))
}

struct Picture<'a> {
    scenario: &'a Scenario,
    incidents: Vec<Range<Duration>>,
    simulations: &'a [Simulation],
    stride: i32,
}

/// One quantity, for every client.
struct Row {
    caption: &'static str,
    colour: RGBColor,
    /// From the bottom of the scale to its top.
    ticks: Vec<(f64, String)>,
    values: Vec<Points>,
}

impl Picture<'_> {
    fn draw(&self, canvas: &Canvas<'_>) -> Drawn {
        canvas.write(
            &self.scenario.title,
            (LEFT, 16),
            font(17.0, INK, true),
            HPos::Left,
        )?;
        canvas.legend((LEFT, 38), self.legend())?;
        for (column, simulation) in self.simulations.iter().enumerate() {
            draw_head(canvas, self.left_of(column), simulation)?;
        }
        let mut top = PANELS;
        let rows = [self.availability(), self.load(), self.latency()];
        for (index, (row, height)) in rows.iter().zip(HEIGHTS).enumerate() {
            canvas.write(
                row.caption,
                (LEFT, top - 12),
                font(12.5, row.colour, true),
                HPos::Left,
            )?;
            for (column, simulation) in self.simulations.iter().enumerate() {
                let left = self.left_of(column);
                let plot = canvas.panel(Panel {
                    across: left..left + self.stride - GUTTER,
                    down: top..top + height,
                    duration: self.scenario.duration,
                    ticks: &row.ticks,
                    labels_ticks: column == 0,
                    incidents: &self.incidents,
                })?;
                canvas::filled_line(&plot, &row.values[column], row.colour)?;
                match index {
                    0 => self.draw_failures(&plot, &row.values[column], simulation)?,
                    1 => {
                        canvas.breaks(&plot, &simulation.breaks)?;
                        let capacity = self.scenario.dependency.capacity();
                        capacity.map_or(Ok(()), |rate| canvas.level(&plot, rate))?;
                    }
                    _ => canvas.time_axis(&plot)?,
                }
            }
            top += height + CAPTION;
        }
        Ok(())
    }

    fn availability(&self) -> Row {
        Row {
            caption: "Calls that succeed",
            colour: GREEN,
            ticks: [0.0, 0.5, 1.0]
                .map(|share| (share, format!("{}%", share * 100.0)))
                .into(),
            values: self.series(|steps, _| availability(steps, None)),
        }
    }

    fn load(&self) -> Row {
        let values = self.series(|steps, seconds| {
            Some(steps.iter().map(|step| step.attempts).sum::<u64>() as f64 / seconds)
        });
        let most = highest(&values).max(self.scenario.dependency.capacity().unwrap_or(0.0));
        let step = canvas::round_step(most.max(1.0) / 4.0);
        let ticks = (0..=(most.max(1.0) / step).ceil() as u32).map(|tick| f64::from(tick) * step);
        Row {
            caption: "Requests a second at the dependency",
            colour: BLUE,
            ticks: ticks.map(|rate| (rate, rate.to_string())).collect(),
            values,
        }
    }

    /// In powers of ten milliseconds.
    fn latency(&self) -> Row {
        let values =
            self.series(|steps, _| Some((latency(steps, 0.99)?.as_millis().max(1) as f64).log10()));
        let lowest = values
            .iter()
            .flatten()
            .map(|point| point.1)
            .reduce(f64::min);
        let bottom = (lowest.unwrap_or(0.0) - 0.1) as u32;
        let top = (highest(&values).ceil() as u32).max(bottom + 1);
        let tick = |power| {
            (
                f64::from(power),
                time(Duration::from_millis(10_u64.pow(power))),
            )
        };
        Row {
            caption: "Latency of calls, p99",
            colour: PURPLE,
            ticks: (bottom..=top).map(tick).collect(),
            values,
        }
    }

    fn series(&self, value: impl Fn(&[Step], f64) -> Option<f64>) -> Vec<Points> {
        self.simulations
            .iter()
            .map(|simulation| self.points(simulation, &value))
            .collect()
    }

    /// A point for each pixel at most, from the steps that it covers and their seconds.
    fn points(
        &self,
        simulation: &Simulation,
        value: impl Fn(&[Step], f64) -> Option<f64>,
    ) -> Points {
        let point = |(middle, steps): (f64, Range<usize>)| {
            let seconds = simulation.timeline.seconds_in(steps.clone());
            Some((middle, value(&simulation.steps[steps], seconds)?))
        };
        (canvas::spans(simulation.timeline, self.stride - GUTTER).filter_map(point)).collect()
    }

    /// Also a line for each criticality.
    fn draw_failures(&self, plot: &Plot<'_>, succeeded: &Points, simulation: &Simulation) -> Drawn {
        canvas::failures(plot, succeeded)?;
        (mixed_levels(self.simulations).into_iter()).try_for_each(|level| {
            let points = self.points(simulation, |steps, _| availability(steps, Some(level)));
            plot.draw(&PathElement::new(points, colour_of(level).stroke_width(2)))
        })
    }

    fn legend(&self) -> Vec<(&'static str, Swatch)> {
        let mut entries = canvas::usual_legend(
            !self.incidents.is_empty(),
            self.scenario.dependency.capacity().is_some(),
            self.simulations.iter().any(|run| !run.breaks.is_empty()),
        );
        let entry = |level: Criticality| (level.as_str(), Swatch::Bar(colour_of(level).into(), 1));
        entries.extend(mixed_levels(self.simulations).into_iter().map(entry));
        entries
    }

    fn left_of(&self, column: usize) -> i32 {
        LEFT + self.stride * column as i32
    }
}

fn draw_head(canvas: &Canvas<'_>, left: i32, simulation: &Simulation) -> Drawn {
    canvas.write(
        simulation.label(),
        (left, HEADS + 8),
        font(14.5, INK, true),
        HPos::Left,
    )?;
    let (recovery, colour) = match (&simulation.disturbed, simulation.time_to_recover()) {
        (None, _) => (String::new(), INK),
        (_, Some(Duration::ZERO)) => (", recovers at once".into(), INK),
        (_, Some(took)) => (format!(", recovers in {}", time(took)), INK),
        (_, None) => (", does not recover".into(), RED),
    };
    let summary = format!("{} succeed{recovery}", percent(simulation.availability()));
    canvas.write(
        &summary,
        (left, HEADS + 26),
        font(12.5, colour, false),
        HPos::Left,
    )
}

fn colour_of(level: Criticality) -> RGBColor {
    match level {
        Criticality::CriticalPlus => PURPLE,
        Criticality::Critical => BLUE,
        Criticality::SheddablePlus => INK,
        Criticality::Sheddable => RED,
    }
}

fn highest(series: &[Points]) -> f64 {
    series
        .iter()
        .flatten()
        .map(|point| point.1)
        .fold(0.0, f64::max)
}
