//! Keeping the credentials, path and query of a URL out of events.
//!
//! reqwest puts the whole URL into its message, and so into that of any error
//! that wraps it, whatever that error's type. And a URL whose password was not
//! escaped is just the kind that shows up in an error.

use std::fmt::{self, Display, Write};

/// How far past a space the rest of a password is looked for.
const LONGEST_PASSWORD: usize = 256;

/// The text of an error, with each URL cut down to its scheme, host and port.
pub(super) struct Redacted<'a>(pub(super) &'a dyn Display);

impl Display for Redacted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        write!(text, "{}", self.0)?;
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once("://") {
            let url = url(after);
            write!(f, "{before}://{}", host(url))?;
            rest = &after[url.len()..];
        }
        f.write_str(rest)
    }
}

/// The URL, less its scheme, that `text` begins with.
fn url(text: &str) -> &str {
    let to_space_after = |from: usize| {
        let length = text[from..].find(char::is_whitespace);
        let url = length.map_or(text, |length| &text[..from + length]);
        url.trim_end_matches([')', '"', '\'', '`', ',', ':', ';', '.'])
    };
    let word = to_space_after(0);
    let is_port = |text: &str| text.parse::<u16>().is_ok();
    if word.contains('@') || port_or_password(split(word).0).is_none_or(is_port) {
        return word;
    }
    // It stops in the middle of a password.
    let mut following = text.bytes().take(word.len() + LONGEST_PASSWORD);
    following
        .position(|b| b == b'@')
        .map_or(word, to_space_after)
}

/// The host and port that `url` begins with. None if they might be the start of a password.
fn host(url: &str) -> &str {
    let (authority, rest) = split(url);
    match port_or_password(authority).is_some() && rest.contains('@') {
        true => "",
        false => hosts_alone(authority.rsplit('@').next().unwrap_or_default()),
    }
}

/// Not only `/`, `?` and `#` can end them: a JDBC URL goes on with `;password=`.
fn hosts_alone(text: &str) -> &str {
    let is_foreign = |c: char| !c.is_alphanumeric() && !".-_~%:[],".contains(c);
    text.split(is_foreign).next().unwrap_or_default()
}

/// The authority of `url`, and what follows it.
fn split(url: &str) -> (&str, &str) {
    url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()))
}

/// What follows the first colon, unless that is in an IPv6 address.
fn port_or_password(authority: &str) -> Option<&str> {
    let (before, after) = authority.split_once(':')?;
    (!before.starts_with('[')).then_some(after)
}
