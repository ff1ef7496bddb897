//! Keeping within the quota that a server publishes.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use http::Response;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::{BreakerState, Classify, Policy, Verdict};
use tokio::time::{advance, sleep};

use crate::support::*;

pub(crate) fn reading(limit: u64, remaining: u64, reset: u64) -> Response<String> {
    let quota = format!("limit={limit}, remaining={remaining}, reset={reset}");
    response(200, &[("ratelimit", &quota)])
}

pub(crate) fn once() -> Resilience {
    under(quick().attempts(1))
}

/// The pushback of the next call, if it is refused.
pub(crate) async fn refusal(fake: &Fake) -> Option<Duration> {
    fake.get()
        .await
        .err()
        .map(|failure| failure.retry_after().unwrap())
}

pub(crate) async fn sent_of(calls: usize, fake: &Fake) -> usize {
    let results = join_all((0..calls).map(|_| fake.get())).await;
    results.iter().filter(|result| result.is_ok()).count()
}

/// Of `calls` made at once, how many are sent within `time`. Then they are dropped.
pub(crate) async fn sent_within(time: Duration, calls: usize, fake: &Fake) -> usize {
    let before = fake.count();
    drop(tokio::time::timeout(time, sent_of(calls, fake)).await);
    fake.count() - before
}

/// A server's count of requests in fixed windows.
struct Meter {
    limit: u64,
    period: Duration,
    window_and_used: Mutex<(u128, u64)>,
}

impl Meter {
    const fn new(limit: u64, period: Duration) -> Self {
        Self {
            limit,
            period,
            window_and_used: Mutex::new((0, 0)),
        }
    }

    /// The status and the `RateLimit` of a request at `time`.
    fn charge(&self, time: Duration) -> (u16, String) {
        let (time, period) = (time.as_millis(), self.period.as_millis());
        let mut state = self.window_and_used.lock().unwrap();
        *state = (
            time / period,
            if state.0 == time / period {
                state.1 + 1
            } else {
                1
            },
        );
        let (limit, reset) = (self.limit, (period - time % period).div_ceil(1000));
        let remaining = limit.saturating_sub(state.1);
        let status = if state.1 <= limit { 200 } else { 429 };
        (
            status,
            format!("limit={limit}, remaining={remaining}, reset={reset}"),
        )
    }

    fn serve(self, resilience: Resilience, latency: fn(usize) -> Duration) -> Fake {
        Fake::slow(resilience, move |index, time| {
            let (status, quota) = self.charge(time);
            (latency(index), response(status, &[("ratelimit", &quota)]))
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_is_a_refusal_of_our_own_until_the_reset() {
    static API: Policy = quick().attempts(1).build();
    let fake = Fake::new(Resilience::new().policy(&API), |_| reading(5, 0, 20));
    fake.get().await.unwrap();
    advance(secs(4)).await;
    for _ in 0..50 {
        let failure = fake.get().await.unwrap_err();
        assert_eq!(failure.verdict(), Verdict::refused().after(secs(16)));
        assert!(
            failure.to_string().contains("by the published quota"),
            "{failure}"
        );
    }
    let status = API.status_of("api.test:80").unwrap();
    assert_eq!(status.breaker(), Some(BreakerState::Closed));
    assert_eq!(status.budget_tokens(), status.budget_capacity());
    advance(secs(16)).await;
    assert_eq!((refusal(&fake).await, fake.count()), (None, 2));
}

#[tokio::test(start_paused = true)]
async fn a_post_waits_for_the_reset_and_uses_no_attempt() {
    let fake = Fake::new(Resilience::new(), |_| reading(5, 0, 4));
    let post = || fake.send(http::Request::post("http://api.test/"));
    post().await.unwrap();
    let attempts = post().await.unwrap().attempt_count();
    assert_eq!((attempts, fake.arrivals()), (1, vec![0, 4000]));
}

#[tokio::test(start_paused = true)]
async fn a_hundred_calls_at_once_fill_each_window_and_overrun_none() {
    // The answers come in another order than the requests went.
    let latency = |index| ms(5 + index as u64 * 37 % 90);
    let fake = Meter::new(20, secs(2)).serve(Resilience::new(), latency);
    fake.get().await.unwrap();
    assert_eq!(sent_of(100, &fake).await, 100);
    let mut windows = [0; 6];
    for arrival in fake.arrivals() {
        windows[arrival as usize / 2000] += 1;
    }
    assert_eq!(windows, [20, 20, 20, 20, 20, 1]);
}

#[tokio::test(start_paused = true)]
async fn calls_at_any_time_and_of_any_latency_earn_no_429() {
    let mut random = fastrand::Rng::with_seed(7);
    for case in 0..40 {
        let meter = Meter::new(random.u64(1..30), secs(random.u64(2..6)));
        let patient = under(Policy::http().attempts(500).deadline(secs(3000)));
        let fake = meter.serve(patient, |index| ms(1 + index as u64 * 7919 % 400));
        sleep(ms(random.u64(..5000))).await;
        fake.get().await.unwrap();
        let calls = (0..80).map(|_| {
            let (start, call) = (ms(random.u64(..20_000)), fake.get());
            async move {
                sleep(start).await;
                assert_eq!(call.await.unwrap().status(), 200);
            }
        });
        join_all(calls).await;
        assert_eq!(fake.count(), 81, "case {case}");
    }
}

#[tokio::test]
async fn on_a_real_server_only_the_client_without_the_guard_gets_429s() {
    let run = async |resilience: Resilience| {
        let (meter, began) = (Meter::new(20, secs(2)), std::sync::OnceLock::new());
        let server = Server::start(move |_, _| {
            let (status, quota) =
                meter.charge(began.get_or_init(std::time::Instant::now).elapsed());
            Reply::with(status, &[("ratelimit", &quota)], "")
        })
        .await;
        let client = client(resilience);
        client.get(&server.url).send().await.unwrap();
        let results = join_all((0..100).map(|_| client.get(&server.url).send())).await;
        let served = results
            .iter()
            .flatten()
            .filter(|r| r.status() == 200)
            .count();
        (served, server.count() - served - 1)
    };
    let patient = || under(Policy::http().attempts(20).deadline(secs(120)));
    let (guarded, unguarded) = tokio::join!(run(patient()), run(patient().no_quota()));
    println!("(served, 429s): {guarded:?} with the guard, {unguarded:?} without");
    assert_eq!(guarded, (100, 0));
    assert!(unguarded.1 >= 20, "{unguarded:?}");
}

#[test]
fn a_reserve_that_is_no_share_is_a_problem() {
    for share in [-0.1, 1.1, f64::INFINITY, f64::NAN] {
        let invalid = once().try_quota_reserve(share).unwrap_err();
        assert_eq!(invalid.problems()[0].key(), "quota_reserve");
    }
}

#[test]
#[should_panic = "`quota_reserve` must be a share from 0 to 1"]
fn a_percentage_as_the_reserve_is_not_clamped() {
    drop(once().quota_reserve(10.0));
}

#[tokio::test(start_paused = true)]
async fn the_reserve_is_left_unused() {
    for (share, sent) in [(0.0, 20), (0.25, 15), (1.0, 1)] {
        let fake = Meter::new(20, secs(60)).serve(once().quota_reserve(share), |_| ms(1));
        fake.get().await.unwrap();
        assert_eq!(1 + sent_of(30, &fake).await, sent, "{share}");
        advance(secs(60)).await;
        assert_eq!(sent_of(30, &fake).await, sent, "{share}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_limit_everything_follows_the_first_request_after_the_reset() {
    let script = |_, _| (secs(1), response(200, &[("ratelimit", "a;r=0;t=5")]));
    let fake = Fake::slow(once(), script);
    fake.get().await.unwrap();
    assert_eq!(refusal(&fake).await, Some(secs(5)));
    advance(secs(5)).await;
    assert_eq!(sent_of(50, &fake).await, 50);
    assert_eq!(fake.arrivals()[1..], [&[6000][..], &[6500; 49]].concat());
}

#[tokio::test(start_paused = true)]
async fn of_several_windows_the_latest_spent_one_decides() {
    let quota = [("ratelimit", "a;r=0;t=5, b;r=0;t=50, c;r=9;t=500")];
    let fake = Fake::new(once(), move |_| response(200, &quota));
    fake.get().await.unwrap();
    assert_eq!(refusal(&fake).await, Some(secs(50)));
}

#[tokio::test(start_paused = true)]
async fn retry_after_wins_over_the_quota() {
    for (status, quota, wait, expected) in [
        (429, "a;r=0;t=50", "3", Some(secs(3))),
        (429, "a;r=0;t=3", "50", Some(secs(50))),
        (403, "a;r=4000;t=3000", "60", Some(secs(60))),
        (429, "a;r=0;t=3", "9999999999", Some(secs(3600))),
        (202, "a;r=4000;t=3000", "60", None),
        (429, "", "60", Some(secs(60))),
        (529, "", "60", Some(secs(60))),
        (403, "", "60", Some(secs(60))),
        (503, "", "60", None),
        (503, "a;r=9;t=3", "60", Some(secs(60))),
    ] {
        let headers = [("ratelimit", quota), ("retry-after", wait)];
        let fake = Fake::new(once(), move |_| response(status, &headers));
        fake.get().await.unwrap();
        assert_eq!(refusal(&fake).await, expected, "{status} {quota}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_response_leaves_out_or_garbles_stays_as_it_was() {
    let fake = Fake::slow(once(), |index, _| {
        let remaining = |value| {
            response(
                200,
                &[("ratelimit-remaining", value), ("ratelimit-reset", "?")],
            )
        };
        match index {
            0 => (ms(0), reading(6, 3, 60)),
            1 => (ms(0), remaining("-1")),
            2 => (ms(0), remaining("2")),
            _ => (ms(10), response(200, &[])),
        }
    });
    for _ in 0..3 {
        fake.get().await.unwrap();
    }
    assert_eq!(sent_of(6, &fake).await, 6);
    assert_eq!(fake.arrivals()[3..], [0, 0, 10, 10, 20, 20]);
    // No word of the quota after its reset: the server no longer has one.
    advance(secs(60) - ms(30)).await;
    assert_eq!(sent_of(8, &fake).await, 8);
    assert_eq!(
        fake.arrivals()[9..],
        [&[60_000; 2][..], &[60_010; 6]].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_does_not_raise_what_remains() {
    let fake = Meter::new(2, secs(60)).serve(once(), |index| ms([900, 100][index]));
    assert_eq!(sent_of(2, &fake).await, 2);
    assert_eq!(refusal(&fake).await, Some(ms(59_200)));
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_from_the_last_window_does_not_block_this_one() {
    let fake = Fake::slow(once(), |index, _| match index {
        0 => (secs(3), reading(9, 0, 1)),
        _ => (ms(0), reading(9, 8, 60)),
    });
    let later = async {
        sleep(secs(2)).await;
        fake.get().await.unwrap();
    };
    tokio::join!(fake.get(), later).0.unwrap();
    assert_eq!(refusal(&fake).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_to_learn_whether_those_in_flight_were_counted() {
    let fake = Meter::new(5, secs(600)).serve(once(), |index| ms([0, 300, 300, 10, 10][index]));
    fake.get().await.unwrap();
    let later = async {
        // One remains, and two are in flight that the server has already counted.
        sleep(ms(20)).await;
        fake.get().await.unwrap();
    };
    tokio::join!(sent_of(3, &fake), later);
    assert_eq!(fake.arrivals(), [0, 0, 0, 0, 300]);
}

#[tokio::test(start_paused = true)]
async fn slow_answers_do_not_slow_the_rate() {
    let patient = under(Policy::http().attempts(100).deadline(secs(300)));
    let fake =
        Meter::new(10, secs(2)).serve(patient, |index| secs(if index == 0 { 0 } else { 20 }));
    fake.get().await.unwrap();
    assert_eq!(sent_of(39, &fake).await, 39);
    let window = |reset| [&[reset][..], &[reset + 500; 9]].concat();
    assert_eq!(
        fake.arrivals()[10..],
        [2000, 4000, 6000].map(window).concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_is_no_longer_in_flight() {
    let fake = Fake::slow(once(), |_, _| (secs(1), reading(9, 1, 60)));
    fake.get().await.unwrap();
    tokio::time::timeout(ms(1), fake.get()).await.unwrap_err();
    assert_eq!(refusal(&fake).await, None);
}

#[tokio::test(start_paused = true)]
async fn each_host_and_credential_has_its_own_quota() {
    let fake = Fake::new(once(), |_| reading(5, 0, 60));
    let requests = || {
        let api = || get("http://api.test/");
        [
            api(),
            api().header("authorization", "Bearer a"),
            api().header("authorization", "Bearer b"),
            api().header("x-api-key", "a"),
            get("http://api.test:81/").header("x-api-key", "a"),
        ]
    };
    for request in requests() {
        fake.send(request).await.unwrap();
    }
    for request in requests() {
        fake.send(request.header("accept", "*/*"))
            .await
            .unwrap_err();
    }
}

#[tokio::test(start_paused = true)]
async fn the_key_can_be_a_route() {
    let by_route = once().quota_key(|request| request.path().to_owned());
    let fake = Fake::new(by_route, |_| reading(5, 0, 60));
    fake.send(get("http://api.test/a")).await.unwrap();
    fake.send(get("http://api.test/b")).await.unwrap();
    fake.send(get("http://other.test/a")).await.unwrap();
    let again = get("http://api.test/a?page=2").header("authorization", "b");
    fake.send(again).await.unwrap_err();
}

/// One call for each tenant. Gives how many were sent.
async fn sent_for(tenants: Range<u32>, fake: &Fake) -> usize {
    let mut sent = 0;
    for tenant in tenants {
        let request = get("http://api.test/").header("x-api-key", tenant);
        sent += usize::from(fake.send(request).await.is_ok());
    }
    sent
}

// Which quotas go depends on a random hash, so the next two watch fifty.

#[tokio::test(start_paused = true)]
async fn a_flood_of_credentials_does_not_lift_a_block() {
    let fake = Fake::new(once(), |index| reading(5, (index >= 50).into(), 60));
    assert_eq!(sent_for(0..6000, &fake).await, 6000);
    assert_eq!(sent_for(0..50, &fake).await, 0);
}

#[tokio::test(start_paused = true)]
async fn credentials_without_a_quota_are_forgotten_first() {
    let fake = Fake::slow(once(), |index, _| match index {
        ..50 => (ms(0), reading(5, 1, 60)),
        50..6000 => (ms(0), response(200, &[])),
        _ => (ms(1), reading(5, 0, 60)),
    });
    assert_eq!(sent_for(0..6000, &fake).await, 6000);
    let twice_each = (0..50)
        .chain(0..50)
        .map(|tenant| sent_for(tenant..tenant + 1, &fake));
    assert_eq!(join_all(twice_each).await.iter().sum::<usize>(), 50);
}

#[tokio::test(start_paused = true)]
async fn while_every_quota_is_spent_a_new_credential_has_none() {
    let fake = Fake::new(once(), |_| reading(5, 0, 60));
    sent_for(0..4096, &fake).await;
    assert_eq!(sent_of(2, &fake).await, 2);
    advance(secs(60)).await;
    assert_eq!(sent_of(2, &fake).await, 1);
}

#[tokio::test]
async fn the_quota_of_a_host_that_was_redirected_to_is_not_ours() {
    let spent = Server::replying([Reply::with(200, &[("ratelimit", "a;r=0;t=600")], "")]).await;
    let front = Server::replying([Reply::with(302, &[("location", &spent.url)], "")]).await;
    let client = client(once());
    for url in [&front.url, &front.url, &spent.url] {
        client.get(url).send().await.unwrap();
    }
    client.get(&spent.url).send().await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn the_key_can_be_the_method_and_the_query() {
    let by_query =
        once().quota_key(|request| (request.method().clone(), request.query().map(String::from)));
    let fake = Fake::new(by_query, |_| reading(5, 0, 60));
    fake.send(get("http://api.test/a?key=1")).await.unwrap();
    fake.send(get("http://api.test/a?key=2")).await.unwrap();
    fake.send(get("http://api.test/a?key=2").method("PUT"))
        .await
        .unwrap();
    fake.send(get("http://api.test/b?key=1")).await.unwrap_err();
}
