//! Simulations side by side, as a timeline.
//!
//! Each client has a column and all columns share their scales, so no line hides
//! another. There is no background, and every colour is a middle tone, so that
//! one file reads on a light page and on a dark one.

use std::ops::Range;
use std::time::Duration;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::simulation::{Step, availability, latency};
use super::table::{mixed_levels, one_line, percent, time};
use super::{Scenario, Simulation};
use crate::Criticality;

const INK: RGBColor = RGBColor(0x76, 0x7e, 0x89);
const GREEN: RGBColor = RGBColor(0x2a, 0x9d, 0x5c);
const BLUE: RGBColor = RGBColor(0x34, 0x80, 0xea);
const PURPLE: RGBColor = RGBColor(0x9a, 0x68, 0xe8);
const AMBER: RGBColor = RGBColor(0xc4, 0x7f, 0x10);
const RED: RGBColor = RGBColor(0xe5, 0x4b, 0x47);
const FONT: &str = "Helvetica, Arial, sans-serif";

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

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a> = DrawingArea<SVGBackend<'a>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
type Points = Vec<(f64, f64)>;

pub(super) fn draw(scenario: &Scenario, simulations: &[Simulation]) -> String {
    let columns = (simulations.len() as i32).max(1);
    let stride = (COLUMN + GUTTER) * LEAST_COLUMNS.max(columns) / columns;
    let width = LEFT + stride * columns - GUTTER / 3;
    let height = PANELS + HEIGHTS.iter().sum::<i32>() + 2 * CAPTION + FOOT;
    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, (width as u32, height as u32)).into_drawing_area();
    let picture = Picture {
        root,
        scenario,
        simulations,
        stride,
    };
    picture.draw().expect("drawing into a string cannot fail");
    drop(picture);
    svg
}

struct Picture<'a> {
    root: Area<'a>,
    scenario: &'a Scenario,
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

impl<'a> Picture<'a> {
    fn draw(&self) -> Drawn {
        let title = one_line(&self.scenario.title);
        self.write(&title, (LEFT, 16), font(17.0, INK, true), HPos::Left)?;
        self.draw_legend()?;
        for (column, simulation) in self.simulations.iter().enumerate() {
            self.draw_head(self.left_of(column), simulation)?;
        }
        let mut top = PANELS;
        let rows = [self.availability(), self.load(), self.latency()];
        for (index, (row, height)) in rows.iter().zip(HEIGHTS).enumerate() {
            for (column, simulation) in self.simulations.iter().enumerate() {
                let plot = self.draw_panel(row, column, top..top + height)?;
                match index {
                    0 => self.draw_failures(&plot, &row.values[column], simulation)?,
                    1 => {
                        self.draw_capacity(&plot, simulation, (self.left_of(column), top + height))?
                    }
                    _ => self.draw_time_axis(&plot)?,
                }
            }
            top += height + CAPTION;
        }
        self.root.present()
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
        let step = round_step(most.max(1.0) / 4.0);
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
        let size = simulation
            .steps
            .len()
            .div_ceil((self.stride - GUTTER) as usize);
        let point = |(index, steps): (usize, &[Step])| {
            let seconds = simulation.seconds_in(index * size..(index + 1) * size);
            let middle = simulation.seconds_in(0..index * size) + seconds / 2.0;
            Some((middle, value(steps, seconds)?))
        };
        simulation
            .steps
            .chunks(size)
            .enumerate()
            .filter_map(point)
            .collect()
    }

    fn draw_panel(
        &self,
        row: &Row,
        column: usize,
        rows: Range<i32>,
    ) -> Result<Plot<'a>, DrawingAreaErrorKind<std::io::Error>> {
        let (left, end) = (self.left_of(column), self.scenario.duration.as_secs_f64());
        let (bottom, top) = (row.ticks[0].0, row.ticks[row.ticks.len() - 1].0);
        let pixels = (left..left + self.stride - GUTTER, rows.end..rows.start);
        let plot = self
            .root
            .apply_coord_spec(Cartesian2d::new(0.0..end, bottom..top, pixels));

        for span in self.scenario.disturbances() {
            let (start, end) = (span.start.as_secs_f64(), span.end.as_secs_f64().min(end));
            plot.draw(&Rectangle::new(
                [(start, top), (end, bottom)],
                INK.mix(0.22).filled(),
            ))?;
        }
        for (value, label) in &row.ticks {
            let opacity = if *value == bottom { 0.8 } else { 0.22 };
            plot.draw(&PathElement::new(
                [(0.0, *value), (end, *value)],
                INK.mix(opacity),
            ))?;
            if column == 0 {
                let (x, y) = plot.map_coordinate(&(0.0, *value));
                self.write(label, (x - 7, y), font(11.0, INK, false), HPos::Right)?;
            }
        }
        if column == 0 {
            let style = font(12.5, row.colour, true);
            self.write(row.caption, (left, rows.start - 12), style, HPos::Left)?;
        }
        let points = &row.values[column];
        plot.draw(&Polygon::new(area(points, bottom), row.colour.mix(0.2)))?;
        plot.draw(&PathElement::new(
            points.clone(),
            row.colour.stroke_width(2),
        ))?;
        Ok(plot)
    }

    /// Also a line for each criticality.
    fn draw_failures(&self, plot: &Plot<'_>, succeeded: &Points, simulation: &Simulation) -> Drawn {
        plot.draw(&Polygon::new(area(succeeded, 1.0), RED.mix(0.3)))?;
        mixed_levels(self.simulations)
            .into_iter()
            .try_for_each(|level| {
                let points = self.points(simulation, |steps, _| availability(steps, Some(level)));
                plot.draw(&PathElement::new(points, colour_of(level).stroke_width(2)))
            })
    }

    /// Also the breaker, under the panel whose bottom left corner is `corner`.
    fn draw_capacity(&self, plot: &Plot<'_>, simulation: &Simulation, corner: (i32, i32)) -> Drawn {
        let x = |at: Duration| plot.map_coordinate(&(at.as_secs_f64(), 0.0)).0;
        for span in &simulation.breaks {
            let corners = [
                (x(span.start), corner.1 + 3),
                (x(span.end) + 1, corner.1 + 8),
            ];
            self.root.draw(&Rectangle::new(corners, AMBER.filled()))?;
        }
        let Some(capacity) = self.scenario.dependency.capacity() else {
            return Ok(());
        };
        let y = plot.map_coordinate(&(0.0, capacity)).1;
        self.draw_dashes(corner.0..x(self.scenario.duration), y)
    }

    fn draw_dashes(&self, across: Range<i32>, y: i32) -> Drawn {
        let ends = [(across.start, y), (across.end, y)];
        self.root
            .draw(&plotters::element::DashedPathElement::new(ends, 5, 3, INK))
    }

    fn draw_time_axis(&self, plot: &Plot<'_>) -> Drawn {
        let end = self.scenario.duration.as_secs_f64();
        let (unit, name) = match end {
            ..240.0 => (1.0, "s"),
            ..14_400.0 => (60.0, "min"),
            _ => (3600.0, "h"),
        };
        let step = round_step(end / unit / 5.0).max(1.0);
        (0..=(end / unit / step) as u32).try_for_each(|tick| {
            let value = f64::from(tick) * step;
            let (x, y) = plot.map_coordinate(&(value * unit, plot.get_y_range().start));
            self.root
                .draw(&PathElement::new([(x, y), (x, y + 4)], INK.mix(0.8)))?;
            let label = if tick == 0 {
                "0".into()
            } else {
                format!("{value} {name}")
            };
            let anchor = if value * unit > end * 0.95 {
                HPos::Right
            } else {
                HPos::Center
            };
            self.write(&label, (x, y + 14), font(11.0, INK, false), anchor)
        })
    }

    fn draw_head(&self, left: i32, simulation: &Simulation) -> Drawn {
        let label = one_line(simulation.label());
        self.write(&label, (left, HEADS + 8), font(14.5, INK, true), HPos::Left)?;
        let (recovery, colour) = match (&simulation.disturbed, simulation.time_to_recover()) {
            (None, _) => (String::new(), INK),
            (_, Some(Duration::ZERO)) => (", recovers at once".into(), INK),
            (_, Some(took)) => (format!(", recovers in {}", time(took)), INK),
            (_, None) => (", does not recover".into(), RED),
        };
        let summary = format!("{} succeed{recovery}", percent(simulation.availability()));
        self.write(
            &summary,
            (left, HEADS + 26),
            font(12.5, colour, false),
            HPos::Left,
        )
    }

    fn draw_legend(&self) -> Drawn {
        let (mut x, y) = (LEFT, 38);
        let mut entry = |label: &str, swatch: Option<(RGBAColor, i32)>| {
            match swatch {
                Some((colour, half)) => {
                    let corners = [(x, y - half), (x + 21, y + half)];
                    self.root.draw(&Rectangle::new(corners, colour.filled()))?;
                }
                None => self.draw_dashes(x..x + 21, y)?,
            }
            let at = (x + 27, y);
            x += 48 + label.len() as i32 * 11 / 2;
            self.write(label, at, font(11.5, INK, false), HPos::Left)
        };
        if self.scenario.disturbances().next().is_some() {
            entry("incident", Some((INK.mix(0.3), 6)))?;
        }
        entry("failed calls", Some((RED.mix(0.4), 6)))?;
        if self.scenario.dependency.capacity().is_some() {
            entry("capacity", None)?;
        }
        if self.simulations.iter().any(|run| !run.breaks.is_empty()) {
            entry("breaker open", Some((AMBER.into(), 3)))?;
        }
        (mixed_levels(self.simulations).into_iter())
            .try_for_each(|level| entry(level.as_str(), Some((colour_of(level).into(), 1))))
    }

    fn write(&self, text: &str, at: (i32, i32), style: TextStyle<'_>, anchor: HPos) -> Drawn {
        self.root
            .draw_text(text, &style.pos(Pos::new(anchor, VPos::Center)), at)
    }

    fn left_of(&self, column: usize) -> i32 {
        LEFT + self.stride * column as i32
    }
}

fn font(pixels: f64, colour: RGBColor, bold: bool) -> TextStyle<'static> {
    let weight = if bold {
        FontStyle::Bold
    } else {
        FontStyle::Normal
    };
    // plotters divides each size by this.
    FontDesc::new(FontFamily::Name(FONT), pixels * 1.24, weight).color(&colour)
}

fn colour_of(level: Criticality) -> RGBColor {
    match level {
        Criticality::CriticalPlus => PURPLE,
        Criticality::Critical => BLUE,
        Criticality::SheddablePlus => INK,
        Criticality::Sheddable => RED,
    }
}

/// The outline of what lies between `line` and the height `edge`.
fn area(line: &Points, edge: f64) -> Points {
    let corners = line.last().into_iter().chain(line.first());
    line.iter()
        .copied()
        .chain(corners.map(|&(x, _)| (x, edge)))
        .collect()
}

fn highest(series: &[Points]) -> f64 {
    series
        .iter()
        .flatten()
        .map(|point| point.1)
        .fold(0.0, f64::max)
}

/// The first of 1, 2, 5, 10, 20 and so on that is at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|step| step * power);
    steps
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(power * 10.0)
}
