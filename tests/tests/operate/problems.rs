//! What a wrong configuration is told.

use nresilience::config::{Config, apply_toml};
use nresilience_tests::exact;

use crate::{listed, messages, overrides, turn};

#[tokio::test]
async fn every_problem_is_reported_with_its_line_and_nothing_changes() {
    let _turn = turn().await;
    let _policies = ["billing", "stock", "shop::api::checkout"].map(|name| listed(name, exact()));
    apply_toml("policy.stock.attempts = 7").unwrap();
    let text = r#"retries = 3
[policy.stock]
attempts = 2

[policy.billing]
attempts = 0
dedline = "1s"
attempt_timeout = 5
backoff = { factor = "fast", jitter = "some" }
name = "other"
max_keys = 1.5s

[policy.billing.breaker]
probes = -1
slow_ratio = 0.5
brake_for = "1s"

[policy.biling]
deadline = "5 fortnights"
[policy.checkout]
"#;
    let error = apply_toml(text).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"the configuration was not applied:
- line 1: unknown key "retries": settings go under the name of their policy, as in [policy.payments]
- line 6: policy "billing": `attempts` counts the first attempt too, so it must be at least 1; 1 means no retries
- line 7: policy "billing": unknown key "dedline": did you mean `deadline`?
- line 8: policy "billing": `attempt_timeout`: a bare number could be seconds or milliseconds: add the unit, as in "5s" or "250ms"
- line 9: policy "billing": `backoff.factor`: write a plain number, such as 2 or 0.5
- line 9: policy "billing": `backoff.jitter`: write "full", "equal" or "none"
- line 10: policy "billing": `name`: only the code can set this
- line 11: this is not valid TOML: a duration needs quotes, as in "1.5s"
- line 14: policy "billing": `breaker.probes`: write a whole number up to 4294967295, with no sign, point or separator
- line 15: policy "billing": breaker `slow_ratio` does nothing alone: add `slow_call` or `slow_above`
- line 16: policy "billing": unknown key "breaker.brake_for": did you mean `break_for`?
- line 18: no policy is named "biling": did you mean "billing"?
- line 19: policy "biling": `deadline`: unknown unit of time: use "ns", "us", "ms", "s", "m", "h" or "d"
- line 20: no policy is named "checkout": did you mean "shop::api::checkout"?"#
    );
    assert_eq!(error.problems()[2].line(), Some(7));
    assert_eq!(overrides("stock"), ["attempts = 7"]);
}

#[tokio::test]
async fn each_mistake_gets_one_message_that_says_what_to_change() {
    let _turn = turn().await;
    let _policy = listed("typed", exact());
    for (line, advice) in [
        ("deadline = “1s”", "not valid TOML"),
        ("deadline = 500ms", "needs quotes"),
        ("deadline = 2 minutes", "needs quotes"),
        ("breaker = { break_for = 5s }", "needs quotes"),
        ("deadline = '1,5s'", "decimal point"),
        ("deadline = '30'", "needs a unit"),
        ("deadline = '-1s'", "cannot be negative"),
        ("deadline = '0s'", "fails every call"),
        ("deadline = 00:00:30", "not a duration"),
        ("budget.fraction = 0,5", "not valid TOML"),
        ("budget.fraction = '10%'", "plain number"),
        ("budget.fraction = nan", "above 0 and at most 1"),
        ("attempts = 1.000", "whole number"),
        ("attempts = 99999999999999999999", "whole number"),
        ("repeatable = True", "not valid TOML"),
        ("repeatable = 1", r#"true, false or "if_unsent""#),
        ("ambient_deadline = 1", "true or false"),
        ("hedge = 0.9", "true, false or a table"),
        ("retry_nested = false", "duplicate key"),
        ("Retry-Nested = false", "set twice"),
        ("backoff.custom = 'f'", "only the code"),
        ("[policy.TYPED]", "set twice"),
        ("[policy.app::fetch]", "not valid TOML"),
        ("[policy.zzzzzz]", "`health::register`"),
        ("[[policy.lazy]]", "must be a table"),
        ("```", "not valid TOML"),
        ("deadline = ''", "not a duration"),
        ("[policy.typed", "not valid TOML"),
        ("\"a\\nb\\u001b\" = 1", r#"unknown key "a\nb\u{1b}""#),
    ] {
        let problems = messages(apply_toml(&format!(
            "[policy.typed]\nretry_nested = true\n{line}"
        )));
        assert!(
            matches!(&problems[..], [one] if one.starts_with("line 3: ") && one.contains(advice)),
            "{line}: {problems:#?}"
        );
    }
}

#[tokio::test]
async fn no_damage_to_a_file_panics_or_half_applies() {
    let _turn = turn().await;
    let _policies = crate::files::policies();
    let whole: Vec<char> = crate::files::SAMPLE.chars().collect();
    let mut refused = 0;
    for seed in 0..1_500 {
        let (rng, mut text) = (&mut fastrand::Rng::with_seed(seed), whole.clone());
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..text.len());
            let stray = rng.choice("[]{}=\"'\\.,#\n\r\0é9-".chars().collect::<Vec<_>>());
            text.splice(at..(at + rng.usize(..3)).min(text.len()), stray);
        }
        apply_toml("policy.payments.attempts = 77").unwrap();
        if let Err(error) = apply_toml(&String::from_iter(text)) {
            refused += 1;
            assert!(
                error
                    .problems()
                    .iter()
                    .all(|problem| problem.line().is_some()),
                "{error}"
            );
            assert_eq!(overrides("payments"), ["attempts = 77"]);
        }
    }
    assert!(refused > 750, "{refused}");
}

#[tokio::test]
async fn a_flood_of_problems_is_refused_briefly() {
    let _turn = turn().await;
    let flood: String = (0..5_000).map(|n| format!("[policy.p{n}]\n")).collect();
    let error = apply_toml(&flood).unwrap_err();
    assert_eq!(error.problems().len(), 5_000);
    assert!(error.to_string().ends_with("\n- and 4900 more"));
}

#[tokio::test]
async fn nesting_of_any_kind_is_refused_beyond_sixteen_levels() {
    let _turn = turn().await;
    let key = |parts| vec!["a"; parts].join(".");
    let tables =
        |parts, count| format!("{{{} = ", key(parts)).repeat(count) + "1" + &"}".repeat(count);
    for (text, is_too_deep) in [
        (format!("{} = 1", key(16)), false),
        (format!("{} = 1", key(17)), true),
        (
            format!("[{}]\n{} = {}", key(4), key(4), tables(2, 4)),
            false,
        ),
        (format!("[{}]\n{} = {}", key(5), key(4), tables(2, 4)), true),
        (format!("[[{}]]\n[b]\n{} = 1", key(16), key(15)), false),
        (
            format!("a = [{}]", vec![tables(2, 2); 40].join(", ")),
            false,
        ),
        (format!("[{0}]\n{0} = {1}", key(79), tables(79, 78)), true),
        (format!("a = {}", "[".repeat(20_000)), true),
        (format!("{} = 1", key(20_000)), true),
    ] {
        // The stack of a tokio worker.
        let reader = std::thread::Builder::new().stack_size(2 << 20);
        let refused = reader.spawn(move || apply_toml(&text).unwrap_err().to_string());
        let message = refused.unwrap().join().unwrap();
        assert_eq!(
            message.contains("more than 16 levels"),
            is_too_deep,
            "{message}"
        );
    }

    let json = |levels| r#"{"a":"#.repeat(levels) + "1" + &"}".repeat(levels);
    serde_json::from_str::<Config>(&json(16)).unwrap();
    let error = serde_json::from_str::<Config>(&json(17)).unwrap_err();
    assert!(error.to_string().contains("more than 16 levels"));
}
