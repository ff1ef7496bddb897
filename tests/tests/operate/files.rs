//! The file format, and files as people save them.

use std::sync::Arc;
use std::{fs, io};

use nresilience::{Policy, config};

use crate::{listed, messages, overrides, turn};

pub(crate) const SAMPLE: &str = include_str!("policies.toml");
const NAMES: [&str; 2] = ["payments", "café::menu"];

pub(crate) fn policies() -> [Arc<Policy>; 2] {
    NAMES.map(|name| listed(name, Policy::http()))
}

fn apply(bytes: impl AsRef<[u8]>) -> Result<(), config::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    config::apply_file(&file)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[tokio::test]
async fn the_stored_format_keeps_its_meaning() {
    let (_turn, _policies) = (turn().await, policies());
    apply(SAMPLE).unwrap();
    assert_eq!(
        overrides("payments").join("; "),
        "ambient_criticality = true; ambient_deadline = true; attempt_timeout = 500ms; attempts = 2; \
         backoff.factor = 1.5; backoff.jitter = equal; backoff.latency_multiple = 2; \
         backoff.max_delay = 90s; backoff.throttled_base = 2s; backoff.transient_base = 50ms; \
         breaker.break_for = 2s; breaker.consecutive_failures = 10; breaker.failure_ratio = 0.5; \
         breaker.failures_above = 5; breaker.jitter = none; breaker.max_break = 120s; \
         breaker.min_calls = 40; breaker.probe_successes = 3; breaker.probes = 2; \
         breaker.recovery = true; breaker.slow_call = 400ms; breaker.slow_ratio = 0.8; \
         breaker.window = 20s; budget.burst = 50; budget.fraction = 0.2; budget.min_per_second = 5; \
         ceiling.floor = 100ms; ceiling.multiple = 4; ceiling.quantile = 0.99; ceiling.window = 600s; \
         deadline = 1.5s; hedge.max_concurrent = 3; hedge.min_delay = 20ms; hedge.quantile = 0.9; \
         hedge.window = 60s; idle_timeout = 45s; max_keys = 2000; max_pushback = 20s; \
         max_runtime_lag = 50ms; on_rejection = fail; repeatable = true; reset_after = 60s; \
         retry_nested = false; spans = true"
    );
    assert_eq!(
        overrides("café::menu").join("; "),
        "backoff = false; breaker.slow_above = 3; budget = false; deadline = none; hedge = true"
    );
}

#[tokio::test]
async fn every_released_spelling_keeps_its_meaning() {
    let (_turn, _policies) = (turn().await, policies());
    apply(include_str!("spellings.toml")).unwrap();
    assert_eq!(
        overrides("payments").join("; "),
        "ambient_criticality = true; ambient_deadline = false; attempt_timeout = 90s; attempts = 4; \
         backoff.factor = 1.5; backoff.jitter = full; backoff.max_delay = none; \
         backoff.throttled_base = 500ms; backoff.transient_base = 1.5ms; \
         breaker.break_for = 10s; breaker.jitter = equal; breaker.max_break = none; \
         breaker.recovery = false; budget.burst = 1000; budget.fraction = 0.5; \
         budget.min_per_second = 0; ceiling.floor = 20ms; ceiling.multiple = 2; \
         ceiling.window = 3600s; deadline = 93780s; hedge.max_concurrent = 100; \
         hedge.min_delay = 250µs; hedge.quantile = 0.5; hedge.window = 7200s; max_keys = 16; \
         repeatable = true; retry_nested = true"
    );
    assert_eq!(
        overrides("café::menu").join("; "),
        "attempts = 4294967295; backoff = true; breaker = false; budget = true; ceiling = false; \
         hedge = false; repeatable = false"
    );
}

#[tokio::test]
async fn however_it_is_saved_it_means_the_same() {
    let (_turn, _policies) = (turn().await, policies());
    apply(SAMPLE).unwrap();
    let clean = NAMES.map(overrides);

    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let with = |from, to| {
        assert!(SAMPLE.contains(from));
        SAMPLE.replace(from, to).into_bytes()
    };
    let shouted = SAMPLE.to_uppercase().replace("TRUE", "true");
    for (variant, bytes) in [
        ("BOM and CRLF", windows.clone().into_bytes()),
        ("UTF-16 LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16 BE", utf16(&windows, u16::to_be_bytes)),
        (
            "Windows-1252 in a comment",
            [b"# caf\xe9\n", SAMPLE.as_bytes()].concat(),
        ),
        ("CR", with("\n", "\r")),
        ("CR CR LF", with("\n", "\r\r\n")),
        ("no last newline", SAMPLE.trim_end().into()),
        ("Ctrl-Z", format!("{SAMPLE}\u{1a}").into()),
        ("joined files", with("[policy.\"", "\u{feff}[policy.\"")),
        ("indented", with("\n", " \t\n\t  ")),
        ("no-break spaces", with(" ", "\u{a0}")),
        ("a decomposed accent", with("é", "e\u{301}")),
        ("upper case", shouted.replace("FALSE", "false").into()),
        ("hyphens", with("_", "-")),
        ("a space before the unit", with("1.5s", "1.5 s")),
        ("a unit in upper case", with("500ms", "500 MS")),
        ("a unit in words", with("\"2m\"", "\" 2 minutes \"")),
        ("a quoted number", with("= 2000", "= \"2000\"")),
        ("a quoted flag", with("= false", "= \"Off\"")),
    ] {
        apply("[policy]").unwrap();
        assert!(overrides("payments").is_empty());
        apply(bytes).unwrap_or_else(|error| panic!("{variant}: {error}"));
        assert_eq!(NAMES.map(overrides), clean, "{variant}");
    }
}

#[tokio::test]
async fn lines_are_counted_as_an_editor_shows_them() {
    let (_turn, _policies) = (turn().await, policies());
    for end in ["\n", "\r\n", "\r"] {
        let text = format!("\u{feff}# é{end}[policy.payments]{end}{end}attempts = 0");
        let error = apply(utf16(&text, u16::to_le_bytes)).unwrap_err();
        assert_eq!(error.problems()[0].line(), Some(4));
    }
}

#[tokio::test]
async fn what_is_no_file_of_overrides_is_refused_and_changes_nothing() {
    let (_turn, _policies) = (turn().await, policies());
    let comment = |length| "#".repeat(length);
    apply(comment(1 << 20)).unwrap();
    apply("policy.payments.attempts = 9").unwrap();

    let not_text = "this is not text in UTF-8: save the file as UTF-8";
    assert_eq!(
        messages(apply(b"# \xe9\n\n[policy.'caf\xe9::menu']")),
        [format!("line 3: {not_text}")]
    );
    assert_eq!(
        messages(apply(utf16(SAMPLE, u16::to_le_bytes))),
        [format!("line 1: {not_text}")]
    );
    assert_eq!(
        messages(apply("")),
        [
            "it is empty, so it is probably being written; to remove every override, write `[policy]` alone"
        ]
    );
    assert_eq!(
        messages(apply(b"PK\x03\x04\0\0x")),
        [format!("line 1: {not_text}")]
    );
    // What a crash can leave of a file.
    assert_eq!(messages(apply([0; 512])), [format!("line 1: {not_text}")]);
    assert_eq!(
        messages(apply(comment((1 << 20) + 1))),
        ["it is larger than 1 MB, so it is probably not a file of overrides"]
    );

    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        messages(config::apply_file(&folder)),
        ["it is not a regular file"]
    );
    let error = config::apply_file(folder.path().join("absent.toml")).unwrap_err();
    assert_eq!(error.io_error().unwrap().kind(), io::ErrorKind::NotFound);
    assert!(
        error
            .to_string()
            .contains("absent.toml was not applied:\n- it cannot be read")
    );
    assert_eq!(overrides("payments"), ["attempts = 9"]);
}

#[tokio::test]
async fn no_value_of_the_wrong_file_is_quoted() {
    let _turn = turn().await;
    for text in [
        "hunter2",
        "DATABASE_URL=postgres://app:hunter2@db/shop",
        "export TOKEN='hunter2'",
        "password: hunter2",
        r#"{"password": "hunter2"}"#,
        "password = 'hunter2'\npassword = 'hunter2'",
        "password = \"hunter2\\q\"",
        "[database]\npassword = 'hunter2'",
        "[policy.db]\npassword = 'hunter2'\ndeadline = 'hunter2'",
        "-----BEGIN KEY-----\nhunter2==\n-----END KEY-----",
        "hunter2=",
    ] {
        let error = apply(text).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}
