//! Limits that a configuration changes.

use std::sync::Arc;

use nresilience::{Limiter, Policy, config, health};
use nresilience_tests::{ms, secs, timed};
use tokio::time::sleep;

use crate::metrics::Scraper;
use crate::{listed, messages, turn};

fn registered(limiter: Limiter) -> Arc<Limiter> {
    let limiter = Arc::new(limiter);
    health::register(&limiter);
    limiter
}

#[tokio::test(start_paused = true)]
async fn a_section_lies_over_the_code_until_it_is_removed() {
    let _turn = turn().await;
    let uploads = registered(Limiter::per_second(10).name("uploads"));
    config::apply_toml("[limiter.Uploads]\nlimit = 50\nburst = 5").unwrap();
    uploads.set_limit(20).unwrap();
    assert_eq!(
        uploads.explain(),
        "uploads admits 50 a second with a burst of 5. The configuration sets burst = 5, limit = 50."
    );
    let report = health::report();
    let shown = report.limiter("uploads").unwrap();
    assert_eq!(
        (shown.limit, shown.overrides.join(", ")),
        (5, "burst = 5, limit = 50".into())
    );

    config::apply_toml("[limiter.uploads]\nlimit = 30").unwrap();
    assert_eq!(uploads.limit(), 30);
    config::apply_toml("[policy]").unwrap();
    assert_eq!(
        uploads.explain(),
        "uploads admits 20 a second with a burst of 20."
    );
}

#[tokio::test(start_paused = true)]
async fn a_reload_serves_waiters_and_reaches_a_limiter_that_is_listed_later() {
    let _turn = turn().await;
    let build = || registered(Limiter::concurrency(1).name("exports").queue(1));
    let exports = build();
    let _held = exports.acquire().await.unwrap();
    let reload = async {
        sleep(ms(5)).await;
        config::apply_toml("[limiter.exports]\nlimit = 2").unwrap();
    };
    let ((permit, waited), ()) = tokio::join!(timed(exports.acquire()), reload);
    assert_eq!((permit.is_ok(), waited, build().limit()), (true, ms(5), 2));
}

#[tokio::test(start_paused = true)]
async fn every_problem_has_its_line_and_nothing_changes() {
    let _turn = turn().await;
    let slots = registered(Limiter::concurrency(4).name("slots"));
    let _rate = registered(Limiter::per_second(4).name("uploads"));
    let policy = listed("shop", Policy::http());
    let text = "[policy.shop]\nattempts = 9\n[limiter.slots]\nlimit = 8\nburst = 2\n\
                [limiter.uploads]\nlimit = 0\nbrust = 1\n[limiter.upload]\nlimit = -1\n[limiters.slots]";
    let problems = messages(config::apply_toml(text));
    let expected = [
        "line 5: limiter \"slots\": only a `per_second` limiter has a `burst`: remove it",
        "line 7: limiter \"uploads\": a `limit` of zero admits nothing: give it at least 1",
        "line 8: limiter \"uploads\": unknown key \"brust\": did you mean `burst`?",
        "line 9: no limiter is named \"upload\": did you mean \"uploads\"?",
        "line 10: limiter \"upload\": `limit`: ",
        "line 11: unknown key \"limiters\": settings go under the name of their limiter",
    ];
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, start) in problems.iter().zip(expected) {
        assert!(problem.starts_with(start), "{problem}");
    }
    assert_eq!((slots.limit(), policy.explain().peak_load()), (4, 3));
}

#[cfg(feature = "http")]
#[tokio::test(start_paused = true)]
async fn a_limiter_of_a_client_needs_no_registering() {
    let _turn = turn().await;
    let limiter = Arc::new(Limiter::concurrency(1).name("crawler"));
    let _client = nresilience::http::Resilience::new().limit(limiter.clone());
    config::apply_toml("[limiter.crawler]\nlimit = 6").unwrap();
    assert_eq!(limiter.limit(), 6);
}

#[tokio::test(start_paused = true)]
async fn the_keys_of_a_limiter_share_its_report_and_its_gauges() {
    let (_turn, scraper) = (turn().await, Scraper::new());
    let tenants = registered(Limiter::per_window(10, secs(60)).name("tenants").per_key());
    for key in [3, 7] {
        drop(tenants.weight(key).key(key).acquire().await.unwrap());
    }
    config::apply_toml("[limiter.tenants]\nlimit = 8").unwrap();
    let report = health::report();
    let shown = report.limiter("tenants").unwrap();
    assert_eq!((shown.limit, shown.in_use, shown.keys), (8, 7, Some(2)));
    health::record_gauges();
    assert_eq!(
        scraper.samples("tenants"),
        [
            "limiter_limit{limiter=\"tenants\"} 8",
            "limiter_permits_in_use{limiter=\"tenants\"} 7"
        ]
    );
}
