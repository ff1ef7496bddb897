//! The recipes for work that would rather wait than fail.

mod batch {
    use std::collections::HashSet;
    use std::sync::{Arc, Mutex};

    use crate::support::{Reply::*, *};

    recipe!("a_batch_that_must_finish");

    #[tokio::test(start_paused = true)]
    async fn errors_hangs_throttles_and_an_outage_lose_only_the_bad_item() {
        let client = start(ms(20));
        let stored = Arc::new(Mutex::new(HashSet::new()));
        let (store, mut random) = (stored.clone(), fastrand::Rng::with_seed(1));
        let (mut second, mut accepted) = (0, 0);
        let server = Server::start(move |request| {
            let id: u32 = request.path[1..].parse().unwrap();
            if std::mem::replace(&mut second, request.at.as_secs()) != second {
                accepted = 0;
            }
            accepted += 1;
            match random.u8(..100) {
                _ if request.is_within(3..300) => Status(503),
                _ if accepted > 100 => Status(429),
                _ if id == 7 => Status(422),
                0 => Hang,
                1..20 => Status(500),
                _ => text(store.lock().unwrap().insert(id)),
            }
        })
        .await;
        let (failed, took) = timed(reindex_all(&client, &server.url, (0..1000).collect())).await;
        let failed: Vec<_> = failed.iter().map(|(id, _)| *id).collect();
        assert_eq!((failed, stored.lock().unwrap().len()), (vec![7], 999));
        assert!(took < secs(300 + 180), "{took:?}");
        assert!(server.requests() < 1800, "{}", server.requests());
    }
}

mod start_up {
    use crate::support::{Reply::*, *};

    recipe!("wait_for_a_dependency_at_start_up");

    #[tokio::test(start_paused = true)]
    async fn it_goes_on_soon_after_the_dependency_is_up() {
        for fault in [Status(503), Hang] {
            let client = start(ms(20));
            let server = Server::start(move |it| {
                if it.is_within(0..90) {
                    fault.clone()
                } else {
                    text("")
                }
            })
            .await;
            let (result, took) = timed(wait_until_ready(&client, &server.url)).await;
            result.unwrap();
            assert!((90..=100).contains(&took.as_secs()), "{took:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn it_gives_up_at_the_deadline() {
        let (client, (_socket, url)) = (start(ms(20)), closed_port());
        let (result, took) = timed(wait_until_ready(&client, &url)).await;
        assert!(
            result.is_err() && (115..=120).contains(&took.as_secs()),
            "{took:?}"
        );
    }
}

mod polling {
    use crate::support::{Reply::*, *};

    recipe!("poll_until_a_job_is_done");

    #[tokio::test(start_paused = true)]
    async fn many_pollers_outlast_errors_and_hangs() {
        let client = start(ms(20));
        let server = Server::start(|request| match request.at.as_secs() {
            10..15 => Status(503),
            30..33 => Hang,
            ..60 => text("running"),
            _ => text("done"),
        })
        .await;
        for (result, took) in load(20, 1, async || is_done(&client, &server.url).await).await {
            assert!(
                result.unwrap() && (59..=62).contains(&took.as_secs()),
                "{took:?}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_deadline_gives_the_last_answer() {
        let (client, server) = (start(ms(20)), Server::script([text("running")]).await);
        let (result, took) = timed(is_done(&client, &server.url)).await;
        assert!(
            !result.unwrap() && (297..=300).contains(&took.as_secs()),
            "{took:?}"
        );
    }
}

mod consumer {
    use std::cell::RefCell;

    use crate::support::{Reply::*, *};

    recipe!("a_consumer_that_never_stops");

    #[tokio::test(start_paused = true)]
    async fn it_handles_every_message_until_a_permanent_error() {
        let client = start(ms(50));
        let (mut next, mut random) = (0, fastrand::Rng::with_seed(1));
        let server = Server::start(move |request| match random.u8(..100) {
            _ if next == 500 => Status(403),
            _ if request.is_within(100..700) => Status(503),
            _ if request.index % 300 == 5 => Hang,
            0..10 => Status(500),
            _ if request.method == "DELETE" => {
                assert_eq!(request.body, next.to_string());
                next += 1;
                text("")
            }
            10..15 => text(""),
            _ => text(next),
        })
        .await;
        let handled = RefCell::new(Vec::new());
        let handle = |message: &str| handled.borrow_mut().push(message.parse::<u32>().unwrap());
        let (result, took) = timed(consume(&client, &server.url, &handle)).await;
        assert!(result.unwrap_err().to_string().contains("403"));
        let mut handled = handled.take();
        handled.dedup();
        assert_eq!(handled, Vec::from_iter(0..500));
        // The outage, a minute for each of five hangs, and five minutes of work.
        assert!(took < secs(600 + 300 + 300), "{took:?}");
    }
}

mod token_quota {
    use std::sync::{Arc, Mutex};

    use crate::support::{Reply::*, *};

    recipe!("stay_under_a_token_quota");

    #[tokio::test(start_paused = true)]
    async fn two_hundred_calls_take_minutes_and_stay_under_it() {
        let client = start(ms(20));
        let served = Arc::new(Mutex::new(Vec::new()));
        let log = served.clone();
        let server = Server::start(move |request| match request.index {
            3 => Hang,
            10 | 50 => Status(500),
            20 | 60 => Throttle(1000),
            _ => {
                log.lock().unwrap().push(request.at);
                text(r#"{"text": "Blue.", "tokens_used": 800}"#)
            }
        })
        .await;
        let prompt = "?".repeat(600);
        let calls = (0..200).map(|_| complete(&client, &server.url, &prompt));
        let (answers, took) = timed(futures_util::future::try_join_all(calls)).await;
        assert_eq!(answers.unwrap(), ["Blue."; 200]);
        // Without `settle` it would take ten minutes.
        assert!(took < secs(130), "{took:?}");
        let served = served.lock().unwrap();
        let too_many = 90_000 / 800 + 1;
        assert!(
            served
                .windows(too_many)
                .all(|it| it[too_many - 1] - it[0] >= secs(59))
        );
    }
}
