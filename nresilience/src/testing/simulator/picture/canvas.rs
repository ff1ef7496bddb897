//! What every picture is made of: colours, text, panels, a time axis and a legend.

use std::ops::Range;
use std::time::Duration;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::testing::simulator::table::one_line;
use crate::testing::simulator::timeline::Timeline;

pub(super) const INK: RGBColor = RGBColor(0x76, 0x7e, 0x89);
pub(super) const GREEN: RGBColor = RGBColor(0x2a, 0x9d, 0x5c);
pub(super) const BLUE: RGBColor = RGBColor(0x34, 0x80, 0xea);
pub(super) const PURPLE: RGBColor = RGBColor(0x9a, 0x68, 0xe8);
pub(super) const AMBER: RGBColor = RGBColor(0xc4, 0x7f, 0x10);
pub(super) const RED: RGBColor = RGBColor(0xe5, 0x4b, 0x47);
const FONT: &str = "Helvetica, Arial, sans-serif";

pub(super) type Plot<'a> = DrawingArea<SVGBackend<'a>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
pub(super) type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;
pub(super) type Points = Vec<(f64, f64)>;
pub(super) type Pixel = (i32, i32);

/// The document that `draw` makes on a canvas of this size.
pub(super) fn render((width, height): Pixel, draw: impl FnOnce(&Canvas<'_>) -> Drawn) -> String {
    let mut svg = String::new();
    let backend = SVGBackend::with_string(&mut svg, (width as u32, height as u32));
    let canvas = Canvas(backend.into_drawing_area());
    (draw(&canvas).and_then(|()| canvas.0.present())).expect("drawing into a string cannot fail");
    drop(canvas);
    svg
}

pub(super) struct Canvas<'a>(pub(super) DrawingArea<SVGBackend<'a>, Shift>);

/// One quantity over time.
pub(super) struct Panel<'p> {
    pub(super) across: Range<i32>,
    pub(super) down: Range<i32>,
    pub(super) duration: Duration,
    /// From the bottom of the scale to its top.
    pub(super) ticks: &'p [(f64, String)],
    pub(super) labels_ticks: bool,
    pub(super) incidents: &'p [Range<Duration>],
}

/// How the legend shows something.
#[derive(Clone, Copy)]
pub(super) enum Swatch {
    /// With half its height.
    Bar(RGBAColor, i32),
    Dashes,
}

impl<'a> Canvas<'a> {
    pub(super) fn write(&self, text: &str, at: Pixel, style: TextStyle<'_>, anchor: HPos) -> Drawn {
        let style = style.pos(Pos::new(anchor, VPos::Center));
        self.0.draw_text(&one_line(text), &style, at)
    }

    /// Draws the scale and the incidents, and gives the area in which to draw the values.
    pub(super) fn panel(&self, panel: Panel<'_>) -> Drawn<Plot<'a>> {
        let Panel { ticks, down, .. } = panel;
        let (end, bottom, top) = (
            panel.duration.as_secs_f64(),
            ticks[0].0,
            ticks[ticks.len() - 1].0,
        );
        let pixels = (panel.across, down.end..down.start);
        let plot = (self.0).apply_coord_spec(Cartesian2d::new(0.0..end, bottom..top, pixels));
        for span in panel.incidents {
            let (start, end) = (span.start.as_secs_f64(), span.end.as_secs_f64().min(end));
            plot.draw(&Rectangle::new(
                [(start, top), (end, bottom)],
                INK.mix(0.22).filled(),
            ))?;
        }
        for (value, label) in ticks {
            let opacity = if *value == bottom { 0.8 } else { 0.22 };
            plot.draw(&PathElement::new(
                [(0.0, *value), (end, *value)],
                INK.mix(opacity),
            ))?;
            if panel.labels_ticks {
                let (x, y) = plot.map_coordinate(&(0.0, *value));
                self.write(label, (x - 7, y), font(11.0, INK, false), HPos::Right)?;
            }
        }
        Ok(plot)
    }

    /// A strip under `plot` for each span in which a breaker was open.
    pub(super) fn breaks(&self, plot: &Plot<'_>, breaks: &[Range<Duration>]) -> Drawn {
        let at =
            |time: Duration| plot.map_coordinate(&(time.as_secs_f64(), plot.get_y_range().start));
        let mut strips: Vec<[Pixel; 2]> = Vec::new();
        for span in breaks {
            let ((left, y), right) = (at(span.start), at(span.end).0 + 1);
            match strips.last_mut().filter(|last| last[1].0 >= left) {
                Some(last) => last[1].0 = last[1].0.max(right),
                None => strips.push([(left, y + 3), (right, y + 8)]),
            }
        }
        (strips.into_iter()).try_for_each(|it| self.0.draw(&Rectangle::new(it, AMBER.filled())))
    }

    /// A dashed line across `plot`.
    pub(super) fn level(&self, plot: &Plot<'_>, value: f64) -> Drawn {
        let ends = [0.0, plot.get_x_range().end].map(|x| plot.map_coordinate(&(x, value)));
        self.dashes(ends)
    }

    fn dashes(&self, ends: [Pixel; 2]) -> Drawn {
        self.0.draw(&DashedPathElement::new(ends, 5, 3, INK))
    }

    pub(super) fn time_axis(&self, plot: &Plot<'_>) -> Drawn {
        let end = plot.get_x_range().end;
        let (unit, name) = match end {
            ..240.0 => (1.0, "s"),
            ..14_400.0 => (60.0, "min"),
            _ => (3600.0, "h"),
        };
        let step = round_step(end / unit / 5.0).max(1.0);
        (0..=(end / unit / step) as u32).try_for_each(|tick| {
            let value = f64::from(tick) * step;
            let (x, y) = plot.map_coordinate(&(value * unit, plot.get_y_range().start));
            self.0
                .draw(&PathElement::new([(x, y), (x, y + 4)], INK.mix(0.8)))?;
            let label = match tick {
                0 => "0".into(),
                _ => format!("{value} {name}"),
            };
            self.write(&label, (x, y + 14), font(11.0, INK, false), HPos::Center)
        })
    }

    pub(super) fn legend<'l>(
        &self,
        (mut x, y): Pixel,
        entries: impl IntoIterator<Item = (&'l str, Swatch)>,
    ) -> Drawn {
        for (label, swatch) in entries {
            match swatch {
                Swatch::Bar(colour, half) => {
                    let corners = [(x, y - half), (x + 21, y + half)];
                    self.0.draw(&Rectangle::new(corners, colour.filled()))?;
                }
                Swatch::Dashes => self.dashes([(x, y), (x + 21, y)])?,
            }
            self.write(label, (x + 27, y), font(11.5, INK, false), HPos::Left)?;
            x += 48 + label.len() as i32 * 11 / 2;
        }
        Ok(())
    }
}

/// The entries that both kinds of picture have, where they apply.
pub(super) fn usual_legend(
    incidents: bool,
    capacity: bool,
    breaks: bool,
) -> Vec<(&'static str, Swatch)> {
    let entries = [
        incidents.then(|| ("incident", Swatch::Bar(INK.mix(0.3), 6))),
        Some(("failed calls", Swatch::Bar(RED.mix(0.4), 6))),
        capacity.then_some(("capacity", Swatch::Dashes)),
        breaks.then(|| ("breaker open", Swatch::Bar(AMBER.into(), 3))),
    ];
    entries.into_iter().flatten().collect()
}

pub(super) fn font(pixels: f64, colour: RGBColor, bold: bool) -> TextStyle<'static> {
    let weight = match bold {
        true => FontStyle::Bold,
        false => FontStyle::Normal,
    };
    // plotters divides each size by this.
    FontDesc::new(FontFamily::Name(FONT), pixels * 1.24, weight).color(&colour)
}

/// `text`, cut short if it would be wider than `width` in a font of this size.
pub(super) fn fit(text: &str, width: i32, pixels: f64) -> String {
    let room = (f64::from(width) / (pixels * 0.54)) as usize;
    match text.chars().count() > room {
        true => text
            .chars()
            .take(room.saturating_sub(1))
            .chain(['…'])
            .collect(),
        false => text.to_owned(),
    }
}

/// At most `most` points, each with its middle in seconds and the steps that it covers.
pub(super) fn spans(timeline: Timeline, most: i32) -> impl Iterator<Item = (f64, Range<usize>)> {
    let size = timeline.len().div_ceil(most as usize);
    (0..timeline.len()).step_by(size).map(move |start| {
        let steps = start..(start + size).min(timeline.len());
        let middle = timeline.seconds_in(0..start) + timeline.seconds_in(steps.clone()) / 2.0;
        (middle, steps)
    })
}

/// A line, over a tint down to the bottom of `plot`.
pub(super) fn filled_line(plot: &Plot<'_>, line: &Points, colour: RGBColor) -> Drawn {
    plot.draw(&Polygon::new(
        area(line, plot.get_y_range().start),
        colour.mix(0.2),
    ))?;
    plot.draw(&PathElement::new(line.clone(), colour.stroke_width(2)))
}

/// Tints what lies above the share of calls that `succeeded`.
pub(super) fn failures(plot: &Plot<'_>, succeeded: &Points) -> Drawn {
    plot.draw(&Polygon::new(area(succeeded, 1.0), RED.mix(0.3)))
}

/// The outline of what lies between `line` and the height `edge`.
fn area(line: &Points, edge: f64) -> Points {
    let corners = line.last().into_iter().chain(line.first());
    (line.iter().copied())
        .chain(corners.map(|&(x, _)| (x, edge)))
        .collect()
}

/// The first of 1, 2, 5, 10, 20 and so on that is at least `least`.
pub(super) fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|step| step * power);
    (steps.into_iter().find(|&step| step >= least)).unwrap_or(power * 10.0)
}
