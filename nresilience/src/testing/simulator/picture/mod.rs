//! Results as SVG.
//!
//! Each client or variant has a column and all columns share their scales, so no line
//! hides another. There is no background, and every colour is a middle tone, so that
//! one file reads on a light page and on a dark one.

mod canvas;
mod diagram;
mod graph;
mod rows;
mod scenario;

pub(super) use graph::draw as of_graph;
pub(super) use scenario::draw as of_scenario;
