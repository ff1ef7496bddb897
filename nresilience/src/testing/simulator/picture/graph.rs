//! The variants of a graph side by side: a row for each entry, edge and service.

use std::ops::Range;

use plotters::prelude::{Color, Polygon};
use plotters::style::text_anchor::HPos;

use super::canvas::{self, BLUE, Canvas, Drawn, INK, Panel, Plot, Points, RED, Swatch, fit, font};
use super::diagram::Diagram;
use super::rows::{Row, Subject, rows};
use crate::testing::simulator::timeline::Timeline;
use crate::testing::simulator::topology::Topology;
use crate::testing::simulator::{Graph, GraphRun, Runs, Spread};

// The layout, in pixels.
const MARGIN: i32 = 12;
const LEFT: i32 = 176;
const NAMES: i32 = LEFT - MARGIN - 44;
const COLUMN: i32 = 236;
const GUTTER: i32 = 22;
const LEAST_COLUMNS: i32 = 3;
const DIAGRAM: i32 = 56;
const HEADS: i32 = 40;
const SUMMARY: i32 = 30;
const FOOT: i32 = 28;

pub(crate) fn draw(graph: &Graph, variants: &[Runs]) -> String {
    let topology = Topology::of(graph).expect("a graph that has run is valid");
    let (diagram, rows) = (Diagram::new(&topology), rows(&topology));
    let columns = variants.len() as i32;
    let width = (LEFT + (COLUMN + GUTTER) * LEAST_COLUMNS.max(columns))
        .max(diagram.least_width() + 2 * MARGIN);
    let heads = DIAGRAM + diagram.height();
    let height = heads + HEADS + rows.iter().map(|row| SUMMARY + row.height()).sum::<i32>() + FOOT;
    let picture = Picture {
        graph,
        variants,
        stride: (width - LEFT) / columns,
    };
    canvas::render((width, height), |canvas| {
        canvas.write(
            &graph.title,
            (MARGIN, 16),
            font(17.0, INK, true),
            HPos::Left,
        )?;
        canvas.legend((MARGIN, 38), picture.legend(&rows))?;
        diagram.draw(canvas, (MARGIN, DIAGRAM), width - 2 * MARGIN)?;
        picture.draw(canvas, &rows, heads)
    })
}

struct Picture<'a> {
    graph: &'a Graph,
    variants: &'a [Runs],
    stride: i32,
}

/// A value over time, as it varies over the seeds. It is in pieces where steps have no calls.
type Series = Vec<Vec<(f64, Spread)>>;

impl Picture<'_> {
    fn draw(&self, canvas: &Canvas<'_>, rows: &[Row], heads: i32) -> Drawn {
        for (column, runs) in self.variants.iter().enumerate() {
            let label = fit(runs.label(), self.stride - 8, 14.5);
            let at = (self.across(column).start, heads + HEADS - 10);
            canvas.write(&label, at, font(14.5, INK, true), HPos::Left)?;
        }
        let mut top = heads + HEADS;
        for (index, row) in rows.iter().enumerate() {
            let down = top + SUMMARY..top + SUMMARY + row.height();
            top = down.end;
            let plots = self.draw_row(canvas, row, down)?;
            if index == rows.len() - 1 {
                plots.iter().try_for_each(|plot| canvas.time_axis(plot))?;
            }
        }
        Ok(())
    }

    fn draw_row<'c>(
        &self,
        canvas: &Canvas<'c>,
        row: &Row,
        down: Range<i32>,
    ) -> Drawn<Vec<Plot<'c>>> {
        let is_edge = matches!(row.subject, Subject::Edge(_));
        let styles = match is_edge {
            true => [(11.5, INK, false); 2],
            false => [(12.5, row.colour(), true), (11.0, INK, false)],
        };
        let middle = (down.start + down.end) / 2;
        for ((line, (size, colour, bold)), y) in row.label.iter().zip(styles).zip([-8, 7]) {
            let (line, style) = (fit(line, NAMES, size), font(size, colour, bold));
            canvas.write(&line, (MARGIN, middle + y), style, HPos::Left)?;
        }

        let series: Vec<_> = self
            .variants
            .iter()
            .map(|runs| self.series(row, runs))
            .collect();
        let ticks = ticks(row, &series);
        let draw_panel = |(column, runs): (usize, &Runs)| {
            let (summary, is_alarming) = row.summary(runs);
            let style = font(11.0, if is_alarming { RED } else { INK }, false);
            let at = (self.across(column).start, down.start - 9);
            canvas.write(&summary, at, style, HPos::Left)?;
            let plot = canvas.panel(Panel {
                across: self.across(column),
                down: down.clone(),
                duration: self.graph.duration,
                ticks: &ticks,
                labels_ticks: column == 0,
                incidents: &row.incidents,
            })?;
            (series[column].iter()).try_for_each(|piece| draw_piece(&plot, row, piece))?;
            if is_edge {
                let mut breaks: Vec<_> = (runs.runs().iter().filter_map(|run| row.calls(run)))
                    .flat_map(|calls| calls.breaks.iter().cloned())
                    .collect();
                breaks.sort_by_key(|span| span.start);
                canvas.breaks(&plot, &breaks)?;
            }
            let capacity = row.capacity.filter(|&rate| rate <= plot.get_y_range().end);
            capacity.map_or(Ok(()), |rate| canvas.level(&plot, rate))?;
            Ok(plot)
        };
        self.variants.iter().enumerate().map(draw_panel).collect()
    }

    fn series(&self, row: &Row, runs: &Runs) -> Series {
        let timeline = Timeline::new(self.graph.duration);
        let point = |(middle, steps): (f64, Range<usize>)| {
            let values = (runs.runs().iter()).filter_map(|run| row.value(run, steps.clone()));
            (middle, Spread::of(values), steps)
        };
        let points: Vec<_> = canvas::spans(timeline, COLUMN / 2).map(point).collect();
        // A piece reaches to the ends of its steps, so that even one point has a width.
        let piece = |points: &[(f64, Option<Spread>, Range<usize>)]| {
            let (first, last) = (points.first()?, points.last()?);
            let start = (timeline.seconds_in(0..first.2.start), first.1?);
            let end = (timeline.seconds_in(0..last.2.end), last.1?);
            let middles = points.iter().filter_map(|it| Some((it.0, it.1?)));
            Some([start].into_iter().chain(middles).chain([end]).collect())
        };
        points
            .split(|it| it.1.is_none())
            .filter_map(piece)
            .collect()
    }

    fn legend(&self, rows: &[Row]) -> Vec<(&'static str, Swatch)> {
        let mut edges = self
            .variants
            .iter()
            .flat_map(Runs::runs)
            .flat_map(GraphRun::edges);
        let mut entries = canvas::usual_legend(
            self.graph.disturbed().is_some(),
            rows.iter().any(|row| row.capacity.is_some()),
            edges.any(|(_, _, calls)| !calls.breaks.is_empty()),
        );
        if self.variants[0].runs().len() > 1 {
            entries.push((
                "range over seeds, around the mean",
                Swatch::Bar(BLUE.mix(BAND), 3),
            ));
        }
        entries
    }

    fn across(&self, column: usize) -> Range<i32> {
        let left = LEFT + self.stride * column as i32;
        left..left + self.stride - GUTTER
    }
}

/// The opacity of the range over seeds.
const BAND: f64 = 0.45;

fn draw_piece(plot: &Plot<'_>, row: &Row, piece: &[(f64, Spread)]) -> Drawn {
    let line = |y: fn(&Spread) -> f64| piece.iter().map(|(x, it)| (*x, y(it))).collect::<Points>();
    let mean = line(|it| it.mean);
    if !matches!(row.subject, Subject::Service(_)) {
        canvas::failures(plot, &mean)?;
    }
    if piece.iter().any(|(_, spread)| spread.min < spread.max) {
        let band = line(|it| it.min)
            .into_iter()
            .chain(line(|it| it.max).into_iter().rev());
        plot.draw(&Polygon::new(
            band.collect::<Points>(),
            row.colour().mix(BAND),
        ))?;
    }
    canvas::filled_line(plot, &mean, row.colour())
}

fn ticks(row: &Row, series: &[Series]) -> [(f64, String); 2] {
    let Subject::Service(_) = row.subject else {
        return [(0.0, "0%".into()), (1.0, "100%".into())];
    };
    let values = series.iter().flatten().flatten().map(|(_, it)| it.max);
    let most = values.fold(1.0, f64::max);
    // A capacity far above the load would flatten the line.
    let most = most.max(
        row.capacity
            .filter(|&rate| rate <= most * 4.0)
            .unwrap_or(0.0),
    );
    let step = canvas::round_step(most / 8.0).max(1.0);
    [0.0, (most / step).ceil() * step].map(|rate| (rate, rate.to_string()))
}
