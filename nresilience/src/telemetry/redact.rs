//! Keeping the credentials, path and query of a URL out of events.
//!
//! reqwest puts the whole URL into its message, and so into that of any error
//! that wraps it, whatever that error's type.

use std::fmt::{self, Display, Write};

/// The text of an error, with each URL cut down to its scheme, host and port.
pub(super) struct Redacted<'a>(pub(super) &'a dyn Display);

impl Display for Redacted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut filter = Filter {
            out: f,
            matched: 0,
            url: String::new(),
        };
        write!(filter, "{}", self.0)?;
        filter.end_url()
    }
}

/// What follows a scheme.
const MARKER: &[u8] = b"://";

struct Filter<'a> {
    out: &'a mut dyn Write,
    /// How much of the marker the text so far ends with.
    matched: usize,
    /// What has followed a whole marker.
    url: String,
}

impl Filter<'_> {
    fn end_url(&mut self) -> fmt::Result {
        let url = self
            .url
            .trim_end_matches([')', '"', '\'', '`', ',', ':', ';', '.']);
        write!(self.out, "{}{}", host(url), &self.url[url.len()..])?;
        self.url.clear();
        Ok(())
    }
}

/// The host and port that `url` begins with. None if they might be part of a password
/// whose `/`, `?` or `#` was not escaped, which is just when a URL shows up in an error.
fn host(url: &str) -> &str {
    let (authority, rest) = url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()));
    let has_password = (authority.split_once(':'))
        .is_some_and(|(_, port)| port.parse::<u16>().is_err() && !authority.starts_with('['));
    match has_password && rest.contains('@') {
        true => "",
        false => authority.rsplit('@').next().unwrap_or_default(),
    }
}

impl Write for Filter<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // Text before this has been written or held back.
        let mut passed = 0;
        for (index, next) in text.char_indices() {
            match MARKER.get(self.matched) {
                Some(&expected) if next == char::from(expected) => self.matched += 1,
                Some(_) => self.matched = usize::from(next == ':'),
                None if next.is_whitespace() => {
                    self.out.write_str(&text[passed..index])?;
                    self.end_url()?;
                    (self.matched, passed) = (0, index);
                }
                None => {
                    self.out.write_str(&text[passed..index])?;
                    self.url.push(next);
                    passed = index + next.len_utf8();
                }
            }
        }
        self.out.write_str(&text[passed..])
    }
}
