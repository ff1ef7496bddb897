//! From TOML to a tree whose entries know their lines.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};

use super::tree::{Entry, Value};
use super::{Config, Error, Problem, scan};
use crate::duration;

const UNQUOTED_DURATION: &str = r#"a duration needs quotes, as in "1.5s""#;

/// Gives what could be read, with the problems of the lines that could not, or
/// an error if those leave the rest in doubt.
pub(super) fn parse(text: &str) -> Result<(Config, Vec<Problem>), Error> {
    let text = tidy(text);
    let lines = Lines::of(&text);
    if let Some((at, problem)) = scan::obstacle(&text) {
        return Err(Error::one(Some(lines.number(at)), problem));
    }
    let (table, errors) = DeTable::parse_recoverable(&text);

    // The later errors of a line follow from its first.
    let mut broken = BTreeMap::new();
    for error in &errors {
        let line = error.span().map(|span| lines.number(span.start));
        broken.entry(line).or_insert(error.message());
    }
    // No line is quoted: the wrong file may have been given, and it may hold secrets.
    let problems = (broken.iter())
        .map(|(&line, &message)| {
            let advice = match line.map(|number| lines.text(number)) {
                Some(text) if has_unquoted_duration(text) => UNQUOTED_DURATION,
                _ => message,
            };
            Problem::new(line, format!("this is not valid TOML: {advice}"))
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

fn has_unquoted_duration(line: &str) -> bool {
    let code = line.split('#').next().unwrap_or(line);
    let pairs = code.split([',', '{', '}']);
    let mut values = pairs.filter_map(|pair| Some(pair.split_once('=')?.1));
    values.any(|value| duration::parse(value).is_ok())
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
