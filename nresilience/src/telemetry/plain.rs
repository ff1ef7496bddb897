//! Text from a peer, made fit for one line of a log.

use std::fmt::{self, Display, Write};

const MOST_BYTES: usize = 1024;

/// `text` on one line and of bounded length, with nothing that a terminal obeys.
pub(super) fn plain(text: &dyn Display) -> String {
    let mut line = Line(String::new());
    if write!(line, "{text}").is_err() {
        line.0.push('…');
    }
    line.0
}

struct Line(String);

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if self.0.len() >= MOST_BYTES {
                return Err(fmt::Error);
            }
            let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            self.0.push(match character {
                _ if character.is_whitespace() => ' ',
                _ if character.is_control() || reorders => char::REPLACEMENT_CHARACTER,
                _ => character,
            });
        }
        Ok(())
    }
}
