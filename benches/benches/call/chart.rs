//! The added times as bars, for the README.

use std::error::Error;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const OURS: RGBColor = RGBColor(0, 114, 178);
const THEIRS: RGBColor = RGBColor(160, 166, 173);

/// Draws a panel for each title. Rows whose names are indented are left out.
pub(crate) fn draw(path: &str, panels: [(&str, &[(&str, f64)]); 2]) -> Result<(), Box<dyn Error>> {
    let picture = SVGBackend::new(path, (880, 250)).into_drawing_area();
    picture.fill(&WHITE)?;
    let text = |size, side| TextStyle::from(("sans-serif", size)).pos(Pos::new(side, VPos::Center));
    let longest = panels
        .iter()
        .flat_map(|(_, rows)| *rows)
        .map(|row| row.1)
        .fold(0.0, f64::max);
    for (panel, (title, rows)) in picture.split_evenly((1, 2)).iter().zip(panels) {
        panel.draw_text(
            &format!("{title}: ns added to a successful call"),
            &text(19, HPos::Left),
            (16, 22),
        )?;
        let shown = rows.iter().filter(|(name, _)| !name.starts_with(' '));
        for (y, &(name, time)) in (56..).step_by(28).zip(shown) {
            let end = 160 + (time / longest * 220.0) as i32;
            let colour = if name == "nresilience" { OURS } else { THEIRS };
            panel.draw_text(name, &text(17, HPos::Right), (152, y))?;
            panel.draw(&Rectangle::new(
                [(160, y - 9), (end, y + 9)],
                colour.filled(),
            ))?;
            panel.draw_text(&format!("{time:.0}"), &text(17, HPos::Left), (end + 6, y))?;
        }
    }
    Ok(picture.present()?)
}
