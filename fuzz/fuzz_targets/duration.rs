//! Durations, against a second reader that works in floating point.
#![no_main]

use std::time::Duration;

use nresilience::__private::parse_duration;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let parsed = parse_duration(text);
    assert_eq!(parse_duration(&format!(" {text}\t")), parsed);
    assert_eq!(parse_duration(&text.to_ascii_uppercase()), parsed);

    let (duration, expected) = match (parsed, seconds(text)) {
        (Ok(duration), Some(expected)) => (duration, expected),
        (Err(_), None) => return,
        disagreement => panic!("{disagreement:?}"),
    };
    // Each term loses less than two nanoseconds.
    let expected = expected.min(Duration::MAX.as_secs_f64());
    let slack = expected * 1e-12 + text.len() as f64 * 1e-9;
    assert!((duration.as_secs_f64() - expected).abs() <= slack);

    assert_eq!(parse_duration(&format!("{duration:?}")), Ok(duration));
    if duration < Duration::MAX {
        let twice = duration.saturating_mul(2);
        assert_eq!(parse_duration(&format!("{text} {text}")), Ok(twice));
    }
});

fn seconds(text: &str) -> Option<f64> {
    let text = text.trim_ascii().to_ascii_lowercase();
    if text == "none" {
        return Some(f64::INFINITY);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut sum) = (&text[..], None);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (name, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        *sum.get_or_insert(0.0) += number.parse::<f64>().ok()? * unit(name.trim_ascii())?;
        rest = after;
    }
    sum
}

fn unit(name: &str) -> Option<f64> {
    Some(match name {
        "ns" | "nanosecond" | "nanoseconds" => 1e-9,
        "us" | "µs" | "μs" | "microsecond" | "microseconds" => 1e-6,
        "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3_600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    })
}
