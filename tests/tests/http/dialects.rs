//! Each way of publishing a quota, and values that are none.

use std::time::Duration;

use http::{HeaderValue, Response};
use nresilience::Classify;
use tokio::time::advance;

use crate::quota::sent_within;
use crate::support::*;

/// 2024-03-26T20:00:00Z, or 1711483200.
const DATE: (&str, &str) = ("date", "Tue, 26 Mar 2024 20:00:00 GMT");

/// Gives `first` at once, and after it no answer for a minute.
fn publishing(first: Response<String>) -> Fake {
    Fake::slow(under(quick().attempts(1)), move |index, _| match index {
        0 => (Duration::ZERO, first.clone()),
        _ => (secs(60), response(200, &[])),
    })
}

/// Of 20 calls, how many are sent at once.
async fn burst(fake: &Fake) -> usize {
    sent_within(Duration::ZERO, 20, fake).await
}

/// Checks that `headers` say: 2 of 5 remain until `reset`, or come back by then.
async fn check(reset: Duration, headers: Headers<'_>) {
    let fake = publishing(response(200, &[headers, &[DATE]].concat()));
    fake.get().await.unwrap();
    let mut sent = vec![burst(&fake).await];
    advance(reset - ms(1)).await;
    sent.push(burst(&fake).await);
    let refills = ["requests", "tokens"].map(|unit| headers[0].0.contains(unit));
    if refills.contains(&true) {
        advance(ms(1)).await;
        sent.push(burst(&fake).await);
        return assert_eq!(sent, [2, 4, 5], "{headers:?}");
    }
    advance(ms(1)).await;
    sent.push(sent_within(ms(502), 20, &fake).await);
    assert_eq!(sent, [2, 2, 5], "{headers:?}");
}

#[tokio::test(start_paused = true)]
async fn the_ietf_drafts() {
    let policy = |value| ("ratelimit-policy", value);
    for headers in [
        &[
            ("ratelimit", r#""burst";r=2;t=30"#),
            policy(r#""burst";q=5;w=60"#),
        ][..],
        &[
            ("ratelimit", "burst;r=2;t=30;pk=:YQ==:"),
            policy("day;q=9, burst;q=5"),
        ],
        &[
            ("ratelimit", r#""day";r=900;t=80000"#),
            ("ratelimit", r#""a,b;c";r=2;t=30"#),
            policy(r#""day";q=1000;w=86400"#),
            policy(r#""a,b;c";q=5;w=60"#),
        ],
        &[
            ("ratelimit", "limit=5, remaining=2, reset=30"),
            policy("5;w=60"),
        ],
        &[("ratelimit", "limit=5, remaining=2, reset=1711483230")],
        &[
            ("ratelimit-limit", "5, 5;w=60, 1000;w=3600"),
            ("ratelimit-remaining", "2"),
            ("ratelimit-reset", "30"),
        ],
    ] {
        check(secs(30), headers).await;
    }
}

#[tokio::test(start_paused = true)]
async fn each_vendor_with_each_form_of_reset() {
    for pattern in [
        "ratelimit-*",
        "x-ratelimit-*",
        "x-rate-limit-*",
        "x-ratelimit-*-requests",
        "x-ratelimit-*-tokens",
        "anthropic-ratelimit-requests-*",
        "anthropic-ratelimit-tokens-*",
        "anthropic-ratelimit-input-tokens-*",
        "anthropic-ratelimit-output-tokens-*",
    ] {
        for (value, reset) in [
            ("30", secs(30)),
            ("64.57", ms(64_570)),
            ("1711483230", secs(30)),
            ("1711483230500", ms(30_500)),
            ("6m0s", secs(360)),
            ("12ms", ms(12)),
            ("2024-03-26T20:00:30Z", secs(30)),
            ("Tue, 26 Mar 2024 20:00:30 GMT", secs(30)),
        ] {
            let names = ["limit", "remaining", "reset"].map(|word| pattern.replace('*', word));
            check(
                reset,
                &[(&names[0], "5"), (&names[1], "2.0"), (&names[2], value)],
            )
            .await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_more_exact_and_the_more_standard_header_wins() {
    let discord = [
        ("x-ratelimit-limit", "5"),
        ("x-ratelimit-remaining", "2"),
        ("x-ratelimit-reset", "1711483299"),
        ("x-ratelimit-reset-after", "64.57"),
    ];
    check(ms(64_570), &discord).await;
    let standard = [("ratelimit", "limit=5, remaining=2, reset=90")];
    check(secs(90), &[&discord[..], &standard].concat()).await;
    check(ms(64_570), &[&discord[..], &[("ratelimit", "!")]].concat()).await;
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_no_amount_blocks_nothing() {
    let long = "0".repeat(100_000);
    for remaining in ["-1", "", "NaN", "none", "0x0", "1e0", "-0", &long] {
        let headers = [
            ("x-ratelimit-remaining", remaining),
            ("x-ratelimit-reset", "60"),
        ];
        let fake = publishing(response(200, &headers));
        fake.get().await.unwrap();
        assert_eq!(burst(&fake).await, 20, "{remaining:.9}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_header_blocks_a_host_for_more_than_an_hour() {
    let pieces = [
        "0",
        "0",
        "1",
        "5",
        "-1",
        "999999999",
        "999999999999999",
        "18446744073709551616",
        ".",
        ",",
        ";",
        "=",
        " ",
        "\"",
        "a",
        "\"a\";r=0;t=",
        "\"a\";q=0;w=",
        "remaining=0, reset=",
        ", limit=",
        ";w=",
        "h",
        "ms",
        "none",
        "9999-12-31T23:59:59Z",
        "0000-00-00T00:00:00Z",
        "é",
        "(",
        "?1",
    ];
    let names = [
        "ratelimit",
        "ratelimit-policy",
        "ratelimit-limit",
        "ratelimit-remaining",
        "ratelimit-reset",
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "x-ratelimit-reset",
        "retry-after",
        "retry-after-ms",
        "date",
    ];
    let (mut random, mut blocked) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..2000 {
        let mut first = response([200, 403, 429][random.usize(..3)], &[]);
        for name in names.repeat(2) {
            let value: String = (0..random.usize(..4))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            if random.bool() {
                first
                    .headers_mut()
                    .append(name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
            }
        }
        assert_ne!(first.verdict().retry_after(), Some(Duration::ZERO));
        let fake = publishing(first.clone());
        fake.get().await.unwrap();
        if burst(&fake).await == 0 {
            blocked += 1;
            advance(secs(3600)).await;
            assert!(burst(&fake).await > 0, "{first:?}");
        }
    }
    assert!(blocked > 50, "only {blocked} cases blocked at all");
}

#[tokio::test(start_paused = true)]
async fn of_a_crowd_of_windows_the_tightest_are_kept() {
    let mut windows: Vec<_> = (0..60)
        .map(|n| format!("w{n};r={};t=60", 100 + n))
        .collect();
    windows.insert(40, "tight;r=3;t=9".into());
    let fake = publishing(response(200, &[("ratelimit", &windows.join(","))]));
    fake.get().await.unwrap();
    assert_eq!(burst(&fake).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_cached_response_has_no_reading() {
    for (age, sent) in [("0", 0), ("?", 0), ("1", 20), ("300", 20)] {
        let fake = publishing(response(200, &[("ratelimit", "a;r=0;t=60"), ("age", age)]));
        fake.get().await.unwrap();
        assert_eq!(burst(&fake).await, sent, "{age}");
    }
}

#[test]
fn the_pushback_of_a_refill_is_the_time_for_one_request_and_a_second_at_least() {
    for (limit, reset, pushback) in [
        ("3", "60s", secs(20)),
        ("500", "60s", secs(1)),
        ("5", "20ms", ms(20)),
        ("", "60s", secs(60)),
    ] {
        let headers = [
            ("x-ratelimit-limit-requests", limit),
            ("x-ratelimit-remaining-requests", "0"),
            ("x-ratelimit-reset-requests", reset),
        ];
        assert_eq!(
            response(429, &headers).verdict().retry_after(),
            Some(pushback)
        );
    }
}
