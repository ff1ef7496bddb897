//! The headings, links and tables of a Markdown file.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The text of each cell, by the heading of its column.
pub(crate) type Row = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct Page {
    pub(crate) anchors: Vec<String>,
    /// The targets of its links and images.
    pub(crate) links: Vec<String>,
    /// The rows of the tables under each heading.
    rows: BTreeMap<String, Vec<Row>>,
}

impl Page {
    pub(crate) fn read(path: impl AsRef<Path>) -> Self {
        Self::parse(&crate::read(path))
    }

    fn parse(markdown: &str) -> Self {
        let mut page = Self::default();
        let (mut text, mut heading) = (String::new(), String::new());
        let (mut cells, mut columns) = (Vec::new(), Vec::new());
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => text.clear(),
                Event::Text(part) | Event::Code(part) => text += &part,
                Event::End(TagEnd::Heading(_)) => {
                    heading = take(&mut text);
                    page.add_anchor(&heading);
                }
                Event::End(TagEnd::TableCell) => cells.push(take(&mut text)),
                Event::End(TagEnd::TableHead) => columns = take(&mut cells),
                Event::End(TagEnd::TableRow) => {
                    let row = columns.iter().cloned().zip(take(&mut cells)).collect();
                    page.rows.entry(heading.clone()).or_default().push(row);
                }
                _ => {}
            }
        }
        page
    }

    /// Names a heading as GitHub does.
    fn add_anchor(&mut self, heading: &str) {
        let is_kept = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
        let name: String = heading.to_lowercase().chars().filter(is_kept).collect();
        let name = name.replace(' ', "-");
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while self.anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
        self.anchors.push(anchor);
    }

    #[track_caller]
    pub(crate) fn table(&self, heading: &str) -> &[Row] {
        (self.rows.get(heading)).unwrap_or_else(|| panic!("no table is under {heading:?}"))
    }
}

#[test]
fn a_page_has_the_anchors_and_links_that_a_browser_shows() {
    let page = Page::parse(
        "# `#[resilient]`\n## In a box, or `io::Error`\n## Limits\n## Limits\n\
         [a](a.md#b) ![c](c.svg) `[code](no.md)`\n```rust\n# fn hidden() {}\n```",
    );
    let anchors = ["resilient", "in-a-box-or-ioerror", "limits", "limits-1"];
    assert_eq!(page.anchors, anchors);
    assert_eq!(page.links, ["a.md#b", "c.svg"]);
}
