//! Keys as version 0.1 wrote them, which a fleet still holds while it is upgraded.
//!
//! The fields are copied from a server. Only their times are moved, up to the present.

use std::time::{Duration, Instant};

use nresilience::Limiter;

use crate::server::{HOUR, Redis, granted};

/// 10 an hour, after grants of 3 and 4 and a refusal of 4.
const WINDOW: &[(&str, &str)] = &[
    ("1798560592943917", "1798560592943917 1798560592943917 3"),
    ("1798560592943918", "1798560592954010 1798560592954010 4"),
    ("oldest", "1798560592943917"),
    ("newest", "1798560592943918"),
    ("used", "7"),
    ("at", "1798560592961771"),
    ("promised", "1798564192943917"),
];

/// 1 a second with a burst of 5,000, after a grant of 5,000 and a refusal of 20.
const RATE: &[(&str, &str)] = &[
    ("used", "4999978932"),
    ("at", "1798560593020933"),
    ("promised", "1798560612999865"),
];

/// Writes `fields` as if they had last been written just now.
fn restore(redis: &Redis, key: &str, fields: &[(&str, &str)]) {
    let (seconds, micros): (i64, i64) = redis.command(&["TIME"]);
    let at = fields.iter().find(|field| field.0 == "at").unwrap().1;
    let shift = seconds * 1_000_000 + micros - at.parse::<i64>().unwrap();
    let moved = |text: &str| {
        let words = text.split(' ').map(|word| match word.parse::<i64>() {
            Ok(time) if word.len() == at.len() => (time + shift).to_string(),
            _ => word.to_owned(),
        });
        words.collect::<Vec<_>>().join(" ")
    };
    for (field, value) in fields {
        redis.command::<()>(&["HSET", key, &moved(field), &moved(value)]);
    }
}

async fn assert_pushback(limiter: &Limiter, weight: u32, micros: u64, since: Instant) {
    let refusal = limiter.weight(weight).acquire().await.unwrap_err();
    let (wait, due) = (
        refusal.retry_after().unwrap(),
        Duration::from_micros(micros),
    );
    assert!(wait <= due && wait + since.elapsed() >= due, "{wait:?}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_stored_window_keeps_its_grants() {
    let (redis, began) = (Redis::start(), Instant::now());
    restore(&redis, "nresilience:window:k", WINDOW);
    let limiter = Limiter::per_window(10, HOUR)
        .shared(&redis.store(), "k", 1)
        .unwrap();
    assert_pushback(&limiter, 4, 3_599_982_146, began).await;
    assert_eq!(limiter.in_use(), 7);
    assert_eq!(granted(&limiter, 9).await, 3);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_stored_bucket_keeps_its_level_and_its_promise() {
    let (redis, began) = (Redis::start(), Instant::now());
    restore(&redis, "nresilience:rate:k", RATE);
    let limiter = Limiter::per_second(1).burst(5000);
    let limiter = limiter.shared(&redis.store(), "k", 1).unwrap();
    assert_pushback(&limiter, 9, 19_978_932 + 9_000_000, began).await;
    assert_pushback(&limiter, 4000, 3_999_978_932, began).await;
}
