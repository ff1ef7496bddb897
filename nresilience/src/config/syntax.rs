//! From TOML to a tree whose entries know their lines.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};

use super::error::quoted;
use super::tree::{Entry, Value};
use super::{Config, Error, Problem};

/// Gives what could be read, with the problems of the lines that could not, or
/// an error if those leave the rest in doubt.
pub(super) fn parse(text: &str) -> Result<(Config, Vec<Problem>), Error> {
    let text = tidy(text);
    let lines = Lines::of(&text);
    let (table, errors) = DeTable::parse_recoverable(&text);

    // The later errors of a line follow from its first.
    let mut broken = BTreeMap::new();
    for error in &errors {
        let line = error.span().map(|span| lines.number(span.start));
        broken.entry(line).or_insert(error.message());
    }
    let problems = (broken.iter())
        .map(|(&line, message)| match line {
            Some(number) => Problem::new(line, explain(lines.text(number), message)),
            None => Problem::new(None, format!("this is not valid TOML: {message}")),
        })
        .collect();
    let is_one_value = |line: &Option<usize>| {
        line.map(|number| lines.text(number))
            .is_some_and(|text| text.contains('=') && !text.contains(['[', '{', '}']))
    };
    if !broken.keys().all(is_one_value) {
        return Err(Error::new(problems));
    }
    let entries = entries(table.get_ref(), &|at| {
        Some(lines.number(at)).filter(|&line| !broken.contains_key(&Some(line)))
    });
    Ok((Config(entries.into()), problems))
}

/// Removes what editors and the clipboard add, and nobody sees. Lines keep their numbers.
fn tidy(text: &str) -> String {
    let text = text.trim_end_matches('\u{1a}');
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
    let visible = |character| match character {
        '\u{feff}' | '\u{200b}' => None,
        '\r' | '\n' => Some('\n'),
        _ if char::is_whitespace(character) => Some(' '),
        _ => Some(character),
    };
    text.chars().filter_map(visible).collect()
}

/// The parser's message, or better advice for a mistake that is often made.
fn explain(line: &str, message: &str) -> String {
    let line = line.trim();
    let code = line.split('#').next().unwrap_or(line);
    let value = code.split_once('=').map_or("", |(_, value)| value.trim());
    let is_bare_word = |word: &str| {
        let word = word.trim_end_matches([' ', '}']);
        !word.contains(['"', '\'', '{']) && word.ends_with(char::is_alphabetic)
    };
    let has_decimal_comma = (value.as_bytes().windows(3))
        .any(|three| matches!(three, [b'0'..=b'9', b',', b'0'..=b'9']));
    let is_bare_name = |header: &str| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        !header.contains(['"', '\'']) && !header.trim_matches(['[', ']', ' ']).chars().all(plain)
    };
    let advice = if message.contains("duplicate") {
        "this is set twice: keep one"
    } else if code.starts_with("```") {
        "remove the Markdown fence"
    } else if code.contains([
        '“', '”', '„', '‘', '’', '\u{91}', '\u{92}', '\u{93}', '\u{94}',
    ]) {
        "write straight quotes, not typographic ones"
    } else if code.starts_with('[') && is_bare_name(code) {
        r#"a name with `::`, a space or an accent needs quotes, as in [policy."app::fetch"]"#
    } else if has_decimal_comma {
        "write a number with a decimal point and no comma"
    } else if ["true", "false"].contains(&&*value.to_lowercase()) && value != value.to_lowercase() {
        "write `true` and `false` in lower case"
    } else if (value.split(',')).any(|part| part.rsplit('=').next().is_some_and(is_bare_word)) {
        r#"a duration or a word needs quotes, as in "1.5s""#
    } else {
        message
    };
    format!("{} is not valid TOML: {advice}", quoted(line))
}

/// `line_of` gives no line for an entry that is to be left out.
fn entries(table: &DeTable<'_>, line_of: &dyn Fn(usize) -> Option<usize>) -> Vec<Entry> {
    let mut entries: Vec<_> = (table.iter())
        .filter_map(|(key, value)| {
            Some(Entry {
                key: key.get_ref().to_string(),
                line: Some(line_of(key.span().start)?),
                value: convert(value.get_ref(), line_of),
            })
        })
        .collect();
    entries.sort_by_key(|entry| entry.line);
    entries
}

fn convert(value: &DeValue<'_>, line_of: &dyn Fn(usize) -> Option<usize>) -> Value {
    let float = |text: &str| text.parse().map_or(Value::Text(text.into()), Value::Float);
    match value {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
            .map_or_else(|_| Value::Text(integer.to_string()), Value::Integer),
        DeValue::Float(number) => float(number.as_str()),
        DeValue::Boolean(flag) => Value::Flag(*flag),
        DeValue::Datetime(datetime) => Value::Text(datetime.to_string()),
        // No key takes a list.
        DeValue::Array(_) => Value::List(Vec::new()),
        DeValue::Table(table) => Value::Table(entries(table, line_of)),
    }
}

struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn of(text: &'a str) -> Self {
        let later = text.match_indices('\n').map(|(at, _)| at + 1);
        let starts = std::iter::once(0).chain(later).collect();
        Self { text, starts }
    }

    fn number(&self, at: usize) -> usize {
        self.starts.partition_point(|&start| start <= at)
    }

    fn text(&self, number: usize) -> &'a str {
        let rest = &self.text[self.starts[number - 1]..];
        rest.lines().next().unwrap_or(rest)
    }
}
