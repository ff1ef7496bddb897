//! What a listener hears.

use std::io;
use std::sync::{Arc, Mutex};

use nresilience::{BreakerState, Event, EventKind, Policy, Verdict};
use nresilience_tests::{Dependency, Timeline, exact, hang, ms, opens_after};
use tokio::time::timeout;

#[tokio::test(start_paused = true)]
async fn a_call_tells_its_whole_story() {
    let (policy, timeline) = Timeline::of(exact().attempts(4));
    Dependency::always(Verdict::OK).calls(&policy, 1).await;
    assert_eq!(
        timeline.take(),
        ["0 attempt 1 ok", "0 finished succeeded after 1"]
    );
    Dependency::new([
        Verdict::TRANSIENT,
        Verdict::throttled(),
        Verdict::refused(),
        Verdict::OK,
    ])
    .calls(&policy, 1)
    .await;
    assert_eq!(
        timeline.take(),
        [
            "0 attempt 1 transient",
            "0 retrying in 100ms",
            "100 attempt 2 throttled",
            "100 retrying in 2s",
            "2100 attempt 3 refused",
            "2100 retrying in 4s",
            "6100 attempt 4 ok",
            "6100 finished succeeded after 4",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_ends_in_one_event_and_is_no_evidence() {
    let (policy, timeline) = Timeline::of(exact().breaker(opens_after(2)));
    drop(policy.run(|| async { io::Result::Ok(()) }));
    assert!(timeline.take().is_empty());

    timeout(ms(50), Dependency::always(Verdict::TRANSIENT).call(&policy))
        .await
        .unwrap_err();
    assert_eq!(
        timeline.take(),
        [
            "0 attempt 1 transient",
            "0 retrying in 100ms",
            "50 dropped after 1"
        ]
    );
    assert_eq!(policy.status().budget_tokens(), Some(30.0));

    timeout(ms(50), Dependency::always(hang()).call(&policy))
        .await
        .unwrap_err();
    assert_eq!(timeline.take(), ["0 dropped after 1"]);
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));

    policy.isolate().unwrap();
    timeline.take();
    timeout(ms(50), Dependency::always(hang()).call(&policy))
        .await
        .unwrap_err();
    assert_eq!(
        timeline.take(),
        [
            "0 rejected dependency_unavailable pause 100ms",
            "50 dropped after 0"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn events_carry_the_name_and_the_error() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let policy = exact()
        .attempts(2)
        .build()
        .with_name(format!("shard-{}", 7))
        .with_listener(move |event| {
            sink.lock().unwrap().push(format!(
                "{}: {}",
                event.policy(),
                event.error_text().unwrap()
            ));
        });
    policy
        .run(|| async { Err::<(), _>(io::Error::new(io::ErrorKind::TimedOut, "no answer")) })
        .await
        .unwrap_err();
    assert_eq!(*seen.lock().unwrap(), ["shard-7: no answer"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_listener_may_read_the_state_and_may_panic() {
    static SEEN: Mutex<Vec<Option<BreakerState>>> = Mutex::new(Vec::new());
    static POLICY: Policy = exact()
        .breaker(opens_after(1).break_for(ms(50)).probe_successes(1))
        .on_event(listen)
        .build();
    fn listen(event: &Event<'_>) {
        let state = POLICY.status().breaker();
        if !matches!(
            event.kind(),
            EventKind::Attempt { .. } | EventKind::Retrying { .. }
        ) {
            SEEN.lock().unwrap().push(state);
        }
        std::panic::resume_unwind(Box::new(()));
    }
    assert_eq!(
        Dependency::new([Verdict::TRANSIENT, Verdict::OK])
            .call(&POLICY)
            .await
            .unwrap(),
        2
    );
    use BreakerState::{Closed, HalfOpen, Open};
    assert_eq!(
        *SEEN.lock().unwrap(),
        [Open, HalfOpen, Closed, Closed].map(Some)
    );
}

#[tokio::test(start_paused = true)]
async fn a_url_in_an_error_shows_no_part_of_a_password() {
    for (text, expected) in [
        ("(https://me:pw@host:81/a?b#c)", "(https://host:81)"),
        ("https://host/users/@me", "https://host"),
        ("https://host:81/users/@me", "https://"),
        ("https://[::1]:81/users/@me", "https://[::1]:81"),
        ("bad postgres://me:p/w@host/db: no", "bad postgres://: no"),
        ("redis://:p#w@host", "redis://"),
        ("mysql://me:p@s?s@host", "mysql://"),
        ("mysql://me:123/abc@host", "mysql://"),
        ("mysql://me:my own pw@host/db: no", "mysql://host: no"),
        ("mysql://me:a/b c@host/db", "mysql://"),
        ("http://host:81: ask a@b", "http://host:81: ask a@b"),
        ("http://host:port is wrong", "http://host:port is wrong"),
        (
            "jdbc:sqlserver://db:1433;password=pw",
            "jdbc:sqlserver://db:1433",
        ),
        (r"http://host\private&token=1", "http://host"),
        (
            "mongodb://me:p;w@a-1.example:1,b_2:2/db",
            "mongodb://a-1.example:1,b_2:2",
        ),
        ("é://é:é é@é/é é://", "é://é é://"),
    ] {
        let shown = Arc::new(Mutex::new(None));
        let heard = shown.clone();
        let policy = exact().build().with_listener(move |event| {
            *heard.lock().unwrap() = event.error_text().map(ToString::to_string);
        });
        let fail = || async { Err::<(), _>(io::Error::other(text)) };
        policy.run(fail).await.unwrap_err();
        assert_eq!(shown.lock().unwrap().as_deref(), Some(expected));
    }
}
