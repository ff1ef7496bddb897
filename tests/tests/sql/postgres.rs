//! Errors and commits on PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nresilience::sqlx::commit;
use nresilience::{Attempt, Classify, Policy, StopReason, Verdict};
use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, PgPool, PgTransaction};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::codes::{POSTGRES, with_proof};
use crate::server::Postgres;

pub(crate) async fn run(pool: &PgPool, sql: &'static str) {
    sqlx::raw_sql(sql).execute(pool).await.unwrap();
}

pub(crate) async fn rows(pool: &PgPool) -> i64 {
    let count = sqlx::query_scalar("SELECT count(*) FROM t");
    count.fetch_one(pool).await.unwrap()
}

pub(crate) async fn inserted(pool: &PgPool) -> sqlx::Result<PgTransaction<'static>> {
    let mut transaction = pool
        .begin_with("BEGIN ISOLATION LEVEL SERIALIZABLE")
        .await?;
    let insert = sqlx::query("INSERT INTO t SELECT count(*) FROM t");
    insert.execute(&mut *transaction).await?;
    Ok(transaction)
}

/// Waits until `query` gives a row, and gives its first column.
pub(crate) async fn until(pool: &PgPool, query: &'static str) -> i32 {
    loop {
        if let Ok(value) = sqlx::query_scalar(query).fetch_one(pool).await {
            return value;
        }
        tokio::time::sleep(nresilience_tests::ms(5)).await;
    }
}

/// Waits until no other session is at work, so that what was left running has had its effect.
pub(crate) async fn settle(pool: &PgPool) {
    let quiet = "SELECT 1 WHERE NOT EXISTS (SELECT FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid())";
    until(pool, quiet).await;
}

/// A pool through a proxy that loses the answer to the first `COMMIT`, and its connection.
async fn losing_one_answer(server: &Postgres) -> PgPool {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, upstream) = (
        listener.local_addr().unwrap().port(),
        server.options().get_port(),
    );
    let armed = Arc::new(AtomicBool::new(true));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let server = TcpStream::connect(("127.0.0.1", upstream)).await.unwrap();
            tokio::spawn(relay(client, server, Arc::clone(&armed)));
        }
    });
    PgPoolOptions::new().connect_lazy_with(server.options().port(port))
}

async fn relay(mut client: TcpStream, mut server: TcpStream, armed: Arc<AtomicBool>) -> Option<()> {
    let (mut request, mut answer) = ([0; 4096], [0; 4096]);
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let length = read.ok().filter(|&length| length > 0)?;
                server.write_all(&request[..length]).await.ok()?;
            }
            read = server.read(&mut answer) => {
                let answer = &answer[..read.ok().filter(|&length| length > 0)?];
                let committed = answer.windows(6).any(|bytes| bytes == b"COMMIT");
                if committed && armed.swap(false, Ordering::Relaxed) {
                    return None;
                }
                client.write_all(answer).await.ok()?;
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sqlstate_has_its_verdict() {
    let server = Postgres::start();
    let pool = server.pool();
    for (verdict, codes) in POSTGRES {
        for code in codes {
            let raise = format!("DO $$ BEGIN RAISE SQLSTATE '{code}'; END $$");
            let result = sqlx::raw_sql(AssertSqlSafe(raise)).execute(&pool).await;
            assert_eq!(result.unwrap_err().verdict(), verdict, "{code}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lost_answer_to_commit_applies_it_once() {
    let (server, preset) = (Postgres::start(), Policy::database().build());
    let policy = Policy::database().repeatable(true).build();
    let direct = server.pool();
    run(&direct, "CREATE TABLE t (n bigint)").await;

    let pool = losing_one_answer(&server).await;
    let guarded = policy.run(|| async { commit(inserted(&pool).await?).await });
    let failure = guarded.await.unwrap_err();
    assert!(matches!(failure.error(), Some(sqlx::Error::Io(_))));
    assert_eq!(failure.reason(), StopReason::AttemptsExhausted);
    assert_eq!((failure.attempts().len(), rows(&direct).await), (1, 1));

    run(&direct, "TRUNCATE t").await;
    let pool = losing_one_answer(&server).await;
    let plain = policy.run(|| async { inserted(&pool).await?.commit().await });
    plain.await.unwrap();
    assert_eq!(rows(&direct).await, 2, "repeatable, without the helper");

    run(&direct, "TRUNCATE t").await;
    let pool = losing_one_answer(&server).await;
    let plain = preset.run(|| async { inserted(&pool).await?.commit().await });
    assert!(plain.await.unwrap_err().may_have_run());
    assert_eq!(rows(&direct).await, 1, "the preset, without the helper");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn at_commit_only_a_conflict_is_retried() {
    let (server, policy) = (Postgres::start(), Policy::database().build());
    let pool = server.pool();
    run(&pool, "CREATE TABLE t (n bigint)").await;
    let skewed = policy.run(|| async {
        let number = Attempt::current().unwrap().number();
        let transaction = inserted(&pool).await.expect("the conflict shows at COMMIT");
        if number == 1 {
            inserted(&pool).await.unwrap().commit().await.unwrap();
        }
        commit(transaction).await.map(|()| number)
    });
    assert_eq!(skewed.await.unwrap(), 2);
    assert_eq!(rows(&pool).await, 2);

    let end_the_session_at_commit = "
        CREATE FUNCTION quit() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER quit AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION quit()";
    run(&pool, end_the_session_at_commit).await;
    let policy = Policy::database().repeatable(true).build();
    let shut_down = policy.run(|| async { commit(inserted(&pool).await?).await });
    let failure = shut_down.await.unwrap_err();
    let error = failure.error().unwrap().as_database_error().unwrap();
    assert_eq!(error.code().unwrap(), "57P01");
    assert_eq!(failure.attempts().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_connection_that_was_ended_in_the_pool_costs_no_call() {
    const GONE: &str = "SELECT 1 WHERE NOT EXISTS
        (SELECT FROM pg_stat_activity WHERE application_name = 'idler')";
    let (server, policy) = (Postgres::start(), Policy::database().build());
    let direct = server.pool();
    run(&direct, "CREATE TABLE t (n bigint)").await;
    // By default the pool notices. If it does not look, `BEGIN` meets the server's last words.
    for (pool_looks, attempts) in [(true, 1), (false, 2)] {
        let pool = PgPoolOptions::new()
            .max_connections(1)
            .test_before_acquire(pool_looks)
            .connect_lazy_with(server.options().application_name("idler"));
        run(&pool, "SET idle_session_timeout = 500").await;
        until(&direct, GONE).await;
        let call = policy.run(|| async { commit(inserted(&pool).await?).await });
        assert_eq!(call.report().await.unwrap().attempt_count(), attempts);
        pool.close().await;
    }
    assert_eq!(rows(&direct).await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_transaction_that_was_ended_as_idle_is_retried_even_from_its_commit() {
    const GONE: &str = "SELECT 1 WHERE NOT EXISTS
        (SELECT FROM pg_stat_activity WHERE state = 'idle in transaction')";
    let (server, policy) = (Postgres::start(), Policy::database().build());
    let (pool, direct) = (server.pool(), server.pool());
    run(&pool, "CREATE TABLE t (n bigint)").await;
    let call = policy.run(|| async {
        let mut transaction = inserted(&pool).await?;
        if Attempt::current().unwrap().number() == 1 {
            let impatient = sqlx::raw_sql("SET idle_in_transaction_session_timeout = 1");
            impatient.execute(&mut *transaction).await?;
            until(&direct, GONE).await;
        }
        commit(transaction).await
    });
    assert_eq!(call.report().await.unwrap().attempt_count(), 2);
    assert_eq!(rows(&pool).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_begin_that_gets_no_connection_is_retried() {
    let server = Postgres::start();
    let pool = PgPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(nresilience_tests::ms(500))
        .connect_lazy_with(server.options());
    run(&server.pool(), "CREATE TABLE t (n bigint)").await;
    let policy = Policy::database().build();
    let call = policy.run(|| async {
        let _rival = match Attempt::current().unwrap().number() {
            1 => Some(pool.acquire().await?),
            _ => None,
        };
        commit(inserted(&pool).await?).await
    });
    let first = call.report().await.unwrap().attempts()[0].verdict();
    assert_eq!(with_proof(first), (Verdict::TRANSIENT, true));
    assert_eq!(rows(&server.pool()).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_query_above_a_configured_limit_is_permanent() {
    let server = Postgres::start();
    let spill = "SET temp_file_limit = 0; SET work_mem = 64;
        SELECT count(*) FROM generate_series(1, 100000)";
    let error = sqlx::raw_sql(spill).execute(&server.pool()).await;
    let error = error.unwrap_err();
    assert_eq!(error.as_database_error().unwrap().code().unwrap(), "53400");
    assert_eq!(error.verdict(), Verdict::PERMANENT);
}
