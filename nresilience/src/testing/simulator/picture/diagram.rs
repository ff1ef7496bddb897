//! Who calls whom: boxes and arrows, from the entries on the left.

use plotters::prelude::{Color, PathElement, Polygon, Rectangle};
use plotters::style::text_anchor::HPos;

use super::canvas::{BLUE, Canvas, Drawn, GREEN, INK, Pixel, fit, font};
use crate::testing::simulator::topology::{Node, Role, Topology};

// The layout, in pixels.
const WIDEST_BOX: i32 = 156;
const NARROWEST_BOX: i32 = 120;
const BOX_HEIGHT: i32 = 40;
const ROW: i32 = 52;
const LEAST_GAP: i32 = 36;

/// A column for each depth. An edge that skips a column has a row of its own there, so
/// that it passes through no box.
pub(super) struct Diagram<'a> {
    topology: &'a Topology<'a>,
    /// The column and row of each node.
    cells: Vec<(usize, usize)>,
    /// Those through which each edge passes between its ends.
    detours: Vec<Vec<(usize, usize)>>,
    /// How many each column has.
    rows: Vec<usize>,
}

impl<'a> Diagram<'a> {
    pub(super) fn new(topology: &'a Topology<'a>) -> Self {
        let Topology { nodes, edges, .. } = topology;
        let mut depths = vec![0; nodes.len()];
        for &(from, to) in edges {
            depths[to] = depths[to].max(depths[from] + 1);
        }
        let columns = depths.iter().max().map_or(0, |deepest| deepest + 1);
        let mut diagram = Self {
            topology,
            cells: depths.iter().map(|&depth| (depth, 0)).collect(),
            detours: vec![Vec::new(); edges.len()],
            rows: Vec::new(),
        };
        (0..columns).for_each(|column| diagram.fill(column));
        diagram
    }

    /// Puts each box and passing edge level with what leads to it, which keeps crossings few.
    fn fill(&mut self, column: usize) {
        enum Item {
            Node(usize),
            Edge(usize),
        }
        let edges = &self.topology.edges;
        let row_before = |edge: usize| {
            self.detours[edge]
                .last()
                .unwrap_or(&self.cells[edges[edge].0])
                .1 as f64
        };
        let mut items = Vec::new();
        for node in (0..self.cells.len()).filter(|&node| self.cells[node].0 == column) {
            let rows: Vec<_> = (0..edges.len())
                .filter(|&edge| edges[edge].1 == node)
                .map(row_before)
                .collect();
            items.push((
                rows.iter().sum::<f64>() / rows.len().max(1) as f64,
                Item::Node(node),
            ));
        }
        for (edge, &(from, to)) in edges.iter().enumerate() {
            if (self.cells[from].0 + 1..self.cells[to].0).contains(&column) {
                items.push((row_before(edge), Item::Edge(edge)));
            }
        }
        items.sort_by(|one, other| one.0.total_cmp(&other.0));
        self.rows.push(items.len());
        for (row, (_, item)) in items.into_iter().enumerate() {
            match item {
                Item::Node(node) => self.cells[node].1 = row,
                Item::Edge(edge) => self.detours[edge].push((column, row)),
            }
        }
    }

    pub(super) fn least_width(&self) -> i32 {
        self.rows.len() as i32 * (NARROWEST_BOX + LEAST_GAP) - LEAST_GAP
    }

    pub(super) fn height(&self) -> i32 {
        self.rows.iter().max().map_or(0, |&rows| rows as i32 * ROW)
    }

    pub(super) fn draw(&self, canvas: &Canvas<'_>, (left, top): Pixel, width: i32) -> Drawn {
        let columns = self.rows.len() as i32;
        let box_width = ((width + LEAST_GAP) / columns - LEAST_GAP).min(WIDEST_BOX);
        let stride = ((width - box_width) / (columns - 1).max(1)).min(box_width * 3 / 2);
        // The middle of its left side.
        let at = |(column, row): (usize, usize)| {
            let margin = (self.height() - self.rows[column] as i32 * ROW) / 2;
            (
                left + column as i32 * stride,
                top + margin + row as i32 * ROW + ROW / 2,
            )
        };
        for (&(from, to), detours) in self.topology.edges.iter().zip(&self.detours) {
            let (start, (x, y)) = (at(self.cells[from]), at(self.cells[to]));
            let mut path = vec![(start.0 + box_width, start.1)];
            for (x, y) in detours.iter().map(|&cell| at(cell)) {
                path.extend([(x, y), (x + box_width, y)]);
            }
            path.extend([(x - 13, y), (x - 7, y)]);
            canvas.0.draw(&PathElement::new(path, INK))?;
            let head = [(x - 1, y), (x - 8, y - 4), (x - 8, y + 4)];
            canvas.0.draw(&Polygon::new(head, INK))?;
        }
        for (node, &cell) in self.topology.nodes.iter().zip(&self.cells) {
            let (x, y) = at(cell);
            let colour = match node.role {
                Role::Entry(_) => GREEN,
                Role::Service(_) => BLUE,
            };
            let corners = [(x, y - BOX_HEIGHT / 2), (x + box_width, y + BOX_HEIGHT / 2)];
            let mut incidents = self.topology.graph.incidents.iter();
            if incidents.any(|it| it.service == node.name) {
                canvas
                    .0
                    .draw(&Rectangle::new(corners, INK.mix(0.22).filled()))?;
            }
            canvas.0.draw(&Rectangle::new(corners, colour))?;
            let (middle, room) = (x + box_width / 2, box_width - 6);
            let name = fit(node.name, room, 12.5);
            canvas.write(
                &name,
                (middle, y - 7),
                font(12.5, colour, true),
                HPos::Center,
            )?;
            let size = fit(&size_of(node), room, 10.5);
            canvas.write(&size, (middle, y + 9), font(10.5, INK, false), HPos::Center)?;
        }
        Ok(())
    }
}

fn size_of(node: &Node<'_>) -> String {
    let count = |count: u32, one: &str, several: &str| {
        format!("{count} {}", if count == 1 { one } else { several })
    };
    let Role::Service(service) = node.role else {
        return count(node.processes, "process", "processes");
    };
    match (service.model.workers, node.processes) {
        (None, replicas) => count(replicas, "replica", "replicas"),
        (Some(workers), 1) => count(workers, "worker", "workers"),
        (Some(workers), replicas) => {
            format!("{replicas} × {}", count(workers, "worker", "workers"))
        }
    }
}
