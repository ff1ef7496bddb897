//! Durations as people write them. The parser is `const`, so that the macros
//! report a bad one at compile time by the same rules as everything else.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;

const UNITS: &[(&[&str], u128)] = &[
    (&["ns", "nanosecond", "nanoseconds"], 1),
    (&["us", "µs", "μs", "microsecond", "microseconds"], 1_000),
    (
        &["ms", "msec", "millis", "millisecond", "milliseconds"],
        1_000_000,
    ),
    (&["s", "sec", "secs", "second", "seconds"], SECOND),
    (&["m", "min", "mins", "minute", "minutes"], 60 * SECOND),
    (&["h", "hr", "hrs", "hour", "hours"], 3_600 * SECOND),
    (&["d", "day", "days"], 86_400 * SECOND),
];

const NOT_A_DURATION: &str = r#"this is not a duration: write a number and a unit, as in "250ms", "1.5s" or "1m30s", or "none""#;
const NO_UNIT: &str = r#"a duration needs a unit: write "250ms", "5s" or "2m""#;
const UNKNOWN_UNIT: &str = r#"unknown unit of time: use "ns", "us", "ms", "s", "m", "h" or "d""#;
const NEGATIVE: &str = "a duration cannot be negative";
const COMMA: &str = r#"write a duration with a decimal point and no comma, as in "1.5s""#;

/// Reads `"250ms"`, `"1.5 s"`, `"1m30s"` or `"2 Minutes"`. `"none"`, and
/// anything too long to hold, is [`Duration::MAX`].
///
/// # Errors
///
/// A message that says what to change.
pub const fn parse(text: &str) -> Result<Duration, &'static str> {
    let mut rest = text.as_bytes().trim_ascii();
    if eq_ignore_case(rest, b"none") {
        return Ok(Duration::MAX);
    }
    let mut nanos = 0_u128;
    loop {
        match term(rest) {
            Ok((more, after)) => (nanos, rest) = (nanos.saturating_add(more), after),
            Err(message) => return Err(message),
        }
        if rest.is_empty() {
            return Ok(if nanos / SECOND > u64::MAX as u128 {
                Duration::MAX
            } else {
                Duration::new((nanos / SECOND) as u64, (nanos % SECOND) as u32)
            });
        }
    }
}

/// Reads one number with its unit, and gives its nanoseconds and the rest.
const fn term(text: &[u8]) -> Result<(u128, &[u8]), &'static str> {
    let (whole, rest) = digits(text);
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => digits(rest),
        _ => rest.split_at(0),
    };
    if whole.is_empty() && fraction.is_empty() {
        return Err(if matches!(text, [b'-', ..]) {
            NEGATIVE
        } else {
            NOT_A_DURATION
        });
    }
    let rest = rest.trim_ascii_start();
    let mut length = 0;
    while length < rest.len() && (rest[length].is_ascii_alphabetic() || !rest[length].is_ascii()) {
        length += 1;
    }
    let (name, rest) = rest.split_at(length);
    let Some(unit) = unit(name) else {
        return Err(match (name, rest) {
            ([], []) => NO_UNIT,
            ([], [b',', ..]) => COMMA,
            ([], _) => NOT_A_DURATION,
            _ => UNKNOWN_UNIT,
        });
    };
    // Fifteen places of a day are below a nanosecond.
    let places = if fraction.len() < 15 {
        fraction.len()
    } else {
        15
    };
    let part = value(fraction.split_at(places).0) * unit / 10_u128.pow(places as u32);
    let nanos = value(whole).saturating_mul(unit).saturating_add(part);
    Ok((nanos, rest.trim_ascii_start()))
}

const fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    let mut length = 0;
    while length < text.len() && text[length].is_ascii_digit() {
        length += 1;
    }
    text.split_at(length)
}

const fn value(mut digits: &[u8]) -> u128 {
    let mut value = 0_u128;
    while let [digit, rest @ ..] = digits {
        value = value
            .saturating_mul(10)
            .saturating_add((*digit - b'0') as u128);
        digits = rest;
    }
    value
}

/// `eq_ignore_ascii_case`, which is not `const` before Rust 1.89.
pub(crate) const fn eq_ignore_case(mut left: &[u8], mut right: &[u8]) -> bool {
    while let ([a, after_a @ ..], [b, after_b @ ..]) = (left, right)
        && a.eq_ignore_ascii_case(b)
    {
        (left, right) = (after_a, after_b);
    }
    left.is_empty() && right.is_empty()
}

const fn unit(name: &[u8]) -> Option<u128> {
    let mut units = UNITS;
    while let [(spellings, nanos), other_units @ ..] = units {
        let mut spellings = *spellings;
        while let [spelling, others @ ..] = spellings {
            if eq_ignore_case(name, spelling.as_bytes()) {
                return Some(*nanos);
            }
            spellings = others;
        }
        units = other_units;
    }
    None
}
