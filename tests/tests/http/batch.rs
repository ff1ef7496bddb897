//! A batch through the client, with no tuning beyond the name of a preset.

use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use nresilience::Policy;
use nresilience::http::{Resilience, ResponseExt};
use tokio::time::{Instant, sleep};

use crate::support::{in_memory, ms, response, secs};

/// Fetches 5,000 items, 64 at a time, from a server that fails a fifth of its requests, and
/// all of them for ten minutes. Gives the items lost, and the requests for each item.
async fn backfill(client: Resilience, around: Option<Policy>) -> (usize, f64) {
    fastrand::seed(7);
    let outage = Instant::now() + secs(2)..Instant::now() + secs(602);
    let server = Arc::new(Mutex::new((fastrand::Rng::with_seed(7), 0)));
    let state = server.clone();
    let client = in_memory(client, move |_| {
        let (random, requests) = &mut *state.lock().unwrap();
        let fails = outage.contains(&Instant::now()) || random.f64() < 0.2;
        *requests += 1;
        async move {
            sleep(ms(100)).await;
            response(if fails { 500 } else { 200 }, &[]).map(Into::into)
        }
    });
    let fetch = async |item| {
        let request = client.get(format!("http://api.test/items/{item}"));
        anyhow::Ok(request.send().await?.ensure_success()?)
    };
    let is_lost = async |item| match &around {
        Some(policy) => policy.run(|| fetch(item)).await.is_err(),
        None => fetch(item).await.is_err(),
    };
    let results = stream::iter(0..5000).map(is_lost).buffer_unordered(64);
    let lost = results
        .filter(|lost| std::future::ready(*lost))
        .count()
        .await;
    let each = f64::from(server.lock().unwrap().1) / 5000.0;
    println!("{lost} lost, {each} requests for an item");
    (lost, each)
}

#[tokio::test(start_paused = true)]
async fn a_batch_around_the_default_client_loses_nothing() {
    let (lost, each) = backfill(Resilience::new(), Some(Policy::batch().build())).await;
    assert!(lost == 0 && each <= 1.6);
}

#[tokio::test(start_paused = true)]
async fn a_client_with_the_batch_preset_loses_nothing() {
    let (lost, each) = backfill(Resilience::new().policy(Policy::batch().build()), None).await;
    assert!(lost == 0 && each <= 1.6);
}

/// Fetches 100 items, 16 at a time, from a server that answers `status` with this `Retry-After`
/// for ten minutes. Gives the items lost, and the requests that it turned away.
async fn turned_away(
    client: Resilience,
    around: Option<Policy>,
    status: u16,
    retry_after: &'static str,
) -> (usize, u32) {
    fastrand::seed(7);
    let (back, refused) = (Instant::now() + secs(600), Arc::new(Mutex::new(0)));
    let count = refused.clone();
    let client = in_memory(client, move |_| {
        let answer = match Instant::now() < back {
            true => response(status, &[("retry-after", retry_after)]),
            false => response(200, &[]),
        };
        *count.lock().unwrap() += u32::from(answer.status() != 200);
        async move {
            sleep(ms(100)).await;
            answer.map(Into::into)
        }
    });
    let fetch = async || {
        anyhow::Ok(
            client
                .get("http://api.test")
                .send()
                .await?
                .ensure_success()?,
        )
    };
    let is_lost = async |_| match &around {
        Some(policy) => policy.run(&fetch).await.is_err(),
        None => fetch().await.is_err(),
    };
    let results = stream::iter(0..100).map(is_lost).buffer_unordered(16);
    let lost = results.filter(|lost| std::future::ready(*lost));
    (lost.count().await, *refused.lock().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_batch_outlasts_ten_minutes_of_short_pushbacks() {
    let batch = || Policy::batch().build();
    for status in [429, 503] {
        let around = turned_away(Resilience::new(), Some(batch()), status, "5").await;
        let within = turned_away(Resilience::new().policy(batch()), None, status, "5").await;
        assert_eq!((around.0, within.0), (0, 0), "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pushback_of_zero_does_not_make_a_consumer_spin() {
    let forever = || Policy::forever().build();
    for status in [429, 503] {
        let around = turned_away(Resilience::new(), Some(forever()), status, "0").await;
        let within = turned_away(Resilience::new().policy(forever()), None, status, "0").await;
        for (lost, refused) in [around, within] {
            assert!(lost == 0 && refused < 3000, "{status}: {lost}, {refused}");
        }
    }
}
