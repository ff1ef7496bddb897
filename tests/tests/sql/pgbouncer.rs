//! PostgreSQL behind PgBouncer, which has one SQLSTATE for all its own errors.

use std::sync::Mutex;

use nresilience::sqlx::commit;
use nresilience::{Classify, Policy, Verdict};
use sqlx::{ConnectOptions, Connection, PgPool};

use crate::codes::with_proof;
use crate::postgres::{inserted, rows, run, until};
use crate::server::{PgBouncer, Postgres, Stop};

async fn start(settings: &str) -> (Postgres, PgBouncer) {
    let server = Postgres::start();
    let direct = server.pool();
    run(&direct, "CREATE TABLE t (n bigint)").await;
    direct.close().await;
    let bouncer = PgBouncer::start(&server, settings);
    (server, bouncer)
}

fn words(error: &sqlx::Error) -> String {
    let error = error.as_database_error().expect("PgBouncer's error");
    format!("{} {}", error.code().unwrap(), error.message())
}

/// Adds a row under the preset, and calls `mend` after the first failure. Gives that failure's words.
async fn first_error(pool: &PgPool, mend: impl FnOnce()) -> String {
    let (policy, mut mend, mut first) = (Policy::database().build(), Some(mend), None);
    let call = policy.run(|| async { commit(inserted(pool).await?).await });
    let call = call.on_retry(|error, _| {
        if let Some(mend) = mend.take() {
            first = error.map(words);
            mend();
        }
    });
    call.await.unwrap();
    first.expect("the first attempt fails")
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_killed_backend_is_transient_and_proves_nothing() {
    let (server, bouncer) = start("server_login_retry = 0.1").await;
    let (direct, seen) = (server.pool(), Mutex::new(Vec::new()));
    for (policy, applied) in [
        (Policy::database(), 0),
        (Policy::database().repeatable(true), 1),
    ] {
        let (policy, pool) = (policy.build(), bouncer.pool());
        let call = policy.run(|| async {
            let mut transaction = inserted(&pool).await?;
            if seen.lock().unwrap().len() == applied {
                let sleeper = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
                let sleep = sqlx::raw_sql("SELECT pg_sleep(60)").execute(&mut *transaction);
                let kill = async { Postgres::kill_backend(until(&direct, sleeper).await) };
                let error = tokio::join!(sleep, kill).0.unwrap_err();
                let judged = (words(&error), with_proof(error.verdict()));
                seen.lock().unwrap().push(judged);
                return Err(error);
            }
            commit(transaction).await
        });
        assert_eq!(call.await.is_ok(), applied == 1);
        let count = until(&direct, "SELECT count(*)::int FROM t").await;
        assert_eq!(usize::try_from(count), Ok(applied));
        // PgBouncer too must have recovered before the next round.
        until(&pool, "SELECT 1").await;
    }
    let crashed = "08P01 server conn crashed?".to_owned();
    let expected = vec![(crashed, (Verdict::TRANSIENT, false)); 2];
    assert_eq!(seen.into_inner().unwrap(), expected);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_full_pool_is_retried_under_the_preset() {
    for (settings, expected) in [
        (
            "default_pool_size = 1\nquery_wait_timeout = 0.3",
            "08P01 query_wait_timeout",
        ),
        (
            "max_client_conn = 1",
            "08P01 no more connections allowed (max_client_conn)",
        ),
    ] {
        let (server, bouncer) = start(settings).await;
        let mut rival = bouncer.options().connect().await.unwrap();
        rival.ping().await.unwrap();
        assert_eq!(first_error(&bouncer.pool(), || drop(rival)).await, expected);
        assert_eq!(rows(&server.pool()).await, 1);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_server_that_is_down_is_retried_under_the_preset() {
    let settings = "server_login_retry = 0.2\nclient_login_timeout = 2\nquery_wait_timeout = 3";
    let (mut server, bouncer) = start(settings).await;
    // Until PgBouncer has reached the server once, a client waits at its login.
    server.stop(Stop::Fast);
    let error = first_error(&bouncer.pool(), || server.restart(Stop::Fast)).await;
    assert_eq!(error, "08P01 client_login_timeout (server down)");

    // After that, one client waits for the connect that fails, and the next is turned away.
    server.stop(Stop::Fast);
    let bare = sqlx::raw_sql("SELECT 1").execute(&bouncer.pool()).await;
    assert_eq!(bare.unwrap_err().verdict(), Verdict::TRANSIENT);
    let error = first_error(&bouncer.pool(), || server.restart(Stop::Fast)).await;
    assert!(
        error.starts_with("08P01 server login has been failing"),
        "{error}"
    );
    assert_eq!(rows(&server.pool()).await, 2);
}
