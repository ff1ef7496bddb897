//! The recipes for calls that somebody waits for.

mod payment {
    use crate::support::{Reply::*, *};

    recipe!("a_write_that_must_not_happen_twice");

    fn client() -> ClientWithMiddleware {
        start(ms(10));
        nresilience::reqwest::build_client(builder(), Default::default()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn it_is_sent_again_only_if_it_was_not_carried_out() {
        let unknown = "unknown: ask the provider";
        for (first, outcome, requests, seconds) in [
            (Throttle(2000), "paid", 2, 2),
            (Status(503), unknown, 1, 0),
            (Hang, unknown, 1, 30),
        ] {
            let (client, server) = (client(), Server::script([first, text("")]).await);
            let (said, took) = timed(checkout(&client, &server.url)).await;
            assert_eq!(
                (said, server.requests(), took.as_secs()),
                (outcome, requests, seconds)
            );
        }
        let (_socket, url) = closed_port();
        assert_eq!(checkout(&client(), &url).await, "not paid");
    }

    #[tokio::test(start_paused = true)]
    async fn under_load_no_outcome_is_wrong() {
        let client = client();
        let charged = std::sync::Arc::new(std::sync::Mutex::new(vec![0; 500]));
        let (ledger, mut random) = (charged.clone(), fastrand::Rng::with_seed(1));
        let server = Server::start(move |request| {
            let reply = random
                .choice([Throttle(100), Status(500), Hang])
                .filter(|_| random.u8(..4) == 0);
            let order: usize = request.path[1..].parse().unwrap();
            ledger.lock().unwrap()[order] += u32::from(!matches!(reply, Some(Throttle(_))));
            reply.unwrap_or(text(""))
        })
        .await;
        let orders = std::cell::Cell::new(0);
        let pay = async || {
            let order = orders.replace(orders.get() + 1);
            (
                order,
                checkout(&client, &format!("{}/{order}", server.url)).await,
            )
        };
        let mut paid = 0;
        for ((order, outcome), _) in load(50, 10, pay).await {
            let charges = charged.lock().unwrap()[order];
            assert_eq!(charges, u32::from(outcome != "not paid"), "{outcome}");
            paid += u32::from(outcome == "paid");
        }
        assert!(paid > 375, "{paid}");
    }
}

mod failover {
    use crate::support::{Reply::*, *};

    recipe!("fail_over_to_the_next_replica");

    #[tokio::test(start_paused = true)]
    async fn a_steady_load_loses_nothing_however_the_first_replica_fails() {
        for fault in [None, Some(Status(503)), Some(Throttle(5000)), Some(Hang)] {
            let client = start(ms(5));
            let (_socket, closed) = closed_port();
            let first = Server::script([fault.clone().unwrap_or(Hang)]).await;
            let second = Server::script([text("second")]).await;
            let replicas = [
                fault.as_ref().map_or(closed, |_| first.url.clone()),
                second.url.clone(),
            ];

            let results = load(50, 6, async || stock(&client, &replicas).await).await;
            let lost = results.iter().filter(|(result, _)| result.is_err()).count();
            assert_eq!((lost, second.requests()), (0, 300), "{fault:?}");
            assert!(
                results.iter().all(|(_, took)| *took < ms(1200)),
                "{fault:?}"
            );
            assert!(first.requests() < 130, "{fault:?}: {}", first.requests());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_ends_when_every_replica_hangs() {
        let client = start(ms(10));
        let mut servers = Vec::new();
        for _ in 0..3 {
            servers.push(Server::script([Hang]).await);
        }
        let replicas: Vec<_> = servers.iter().map(|it| it.url.clone()).collect();
        let (result, took) = timed(stock(&client, &replicas)).await;
        assert_eq!((result.is_err(), took.as_secs()), (true, 3));
        assert!(servers.iter().all(|it| it.requests() == 1));
    }
}

mod stale_answer {
    use crate::support::{Reply::*, *};

    recipe!("a_stale_answer_rather_than_none");

    #[tokio::test(start_paused = true)]
    async fn it_waits_only_for_a_short_pushback_or_one_timeout() {
        for (first, answer, seconds) in [
            (Status(503), "fresh", 0),
            (Throttle(400), "fresh", 0),
            (Throttle(2000), "stale", 0),
            (Hang, "fresh", 1),
        ] {
            let (client, server) = (start(ms(5)), Server::script([first, text("fresh")]).await);
            let (given, took) = timed(banner(&client, &server.url, "stale")).await;
            assert_eq!((given.unwrap().as_str(), took.as_secs()), (answer, seconds));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn every_call_is_answered_in_time_through_an_outage() {
        let client = start(ms(5));
        let server = Server::start(|it| {
            if it.is_within(0..10) {
                Hang
            } else {
                text("fresh")
            }
        })
        .await;
        let results = load(50, 15, async || {
            banner(&client, &server.url, "stale").await.unwrap()
        })
        .await;
        assert!(results.iter().all(|(_, took)| *took <= ms(3010)));
        assert!(results[..350].iter().all(|(answer, _)| answer == "stale"));
        assert!(results[650..].iter().all(|(answer, _)| answer == "fresh"));
    }
}

mod access_token {
    use crate::support::{Reply::*, *};

    recipe!("renew_an_access_token");

    fn api(client: reqwest::Client, issuer: &Server) -> Api {
        Api {
            client,
            token_url: issuer.url.clone(),
            token: Mutex::default(),
        }
    }

    /// A server that takes only the `n`th token from second `5 * n` on.
    async fn expiring() -> Server {
        Server::start(|request| {
            let valid = format!("Bearer {}", request.at.as_secs() / 5);
            if request.header("authorization") == valid {
                text("data")
            } else {
                Status(401)
            }
        })
        .await
    }

    #[tokio::test(start_paused = true)]
    async fn each_expiry_costs_one_token_and_no_call() {
        let client = start(ms(5));
        let (issuer, server) = (Server::start(|it| text(it.index)).await, expiring().await);
        let api = api(client, &issuer);
        for tokens in 1..=3 {
            // More at once than the retry budget holds.
            let calls = (0..100).map(|_| api.get(&server.url));
            let answers = futures_util::future::try_join_all(calls).await.unwrap();
            assert_eq!(
                (answers, issuer.requests()),
                (vec!["data".to_owned(); 100], tokens)
            );
            tokio::time::sleep(secs(5)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_request_that_hangs_loses_no_call_behind_it() {
        let client = start(ms(5));
        let issuer = Server::script([Hang, Status(503), text("0")]).await;
        let server = Server::script([text("data")]).await;
        let api = api(client, &issuer);
        let results = load(50, 5, async || api.get(&server.url).await).await;
        assert!(
            results
                .iter()
                .all(|(result, took)| result.is_ok() && *took < secs(4))
        );
        assert_eq!(issuer.requests(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hang_is_retried_and_a_token_that_never_works_ends_the_call() {
        let client = start(ms(10));
        let issuer = Server::script([text("0")]).await;
        let server = Server::script([Hang, text("data"), Status(401)]).await;
        let api = api(client, &issuer);
        let (result, took) = timed(api.get(&server.url)).await;
        assert_eq!((result.is_ok(), took.as_secs()), (true, 10));
        let error = api.get(&server.url).await.unwrap_err().to_string();
        assert!(error.contains("an expired token"), "{error}");
        assert_eq!(server.requests(), 2 + 3);
    }
}

mod requeue {
    use crate::support::{Reply::*, *};

    recipe!("requeue_or_dead_letter_a_message");

    #[tokio::test(start_paused = true)]
    async fn only_a_permanent_failure_is_a_dead_letter() {
        for (reply, again) in [
            (Status(400), None),
            (Status(503), Some(secs(30))),
            (Hang, Some(secs(30))),
            (Throttle(90_000), Some(secs(90))),
        ] {
            let (client, server) = (start(ms(10)), Server::script([reply]).await);
            let (result, took) = timed(deliver(&client, &server.url, "hello")).await;
            assert_eq!(redeliver_after(&result.unwrap_err()), again);
            assert!(took.as_secs() <= 30);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_makes_no_dead_letter() {
        let (client, server) = (start(ms(5)), Server::script([Status(503)]).await);
        let send = async || deliver(&client, &server.url, "hello").await.unwrap_err();
        let failures = load(50, 10, send).await;
        assert!(failures.iter().all(|(it, _)| redeliver_after(it).is_some()));
        assert!(server.requests() < 150, "{}", server.requests());
    }
}

mod lock {
    use crate::support::*;

    recipe!("a_limiter_or_lock_of_your_own");

    #[tokio::test(start_paused = true)]
    async fn it_waits_for_the_lock_but_not_for_one_that_is_never_released() {
        start(secs(1));
        let log = Mutex::new(vec![1, 1, 2]);
        let held = log.lock().await;
        let (result, took) = timed(compact(&log)).await;
        assert!(result.unwrap_err().to_string().contains("the log's lock"));
        assert!((29..=30).contains(&took.as_secs()), "{took:?}");

        let release = async {
            tokio::time::sleep(secs(20)).await;
            drop(held);
        };
        let (results, ()) = tokio::join!(load(100, 1, async || compact(&log).await), release);
        assert!(results.iter().all(|(result, _)| result.is_ok()));
        assert_eq!(*log.lock().await, [1, 2]);
    }
}
