//! Writes on PostgreSQL that outlast their attempt, or race, are applied once.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use nresilience::sqlx::commit;
use nresilience::{Attempt, Error, ErrorKind, Failure, Hedge, Policy, PolicyBuilder, inherit};
use nresilience_tests::ms;
use sqlx::PgPool;
use tokio::sync::{Notify, mpsc};

use crate::postgres::{rows, run, settle, until};
use crate::server::Postgres;

const WAITING: &str = "SELECT pid FROM pg_locks WHERE NOT granted";

/// A server whose `COMMIT` of a row waits while anyone holds advisory lock 1.
async fn with_gated_commits() -> (Postgres, PgPool) {
    let schema = "
        CREATE TABLE t (n bigint);
        CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION gate()";
    let server = Postgres::start();
    let pool = server.pool();
    run(&pool, schema).await;
    (server, pool)
}

async fn holding(pool: &PgPool, lock: &'static str) -> sqlx::PgTransaction<'static> {
    let mut holder = pool.begin().await.unwrap();
    sqlx::raw_sql(lock).execute(&mut *holder).await.unwrap();
    holder
}

/// A transaction that has added a row.
async fn added(pool: &PgPool) -> sqlx::Result<sqlx::PgTransaction<'static>> {
    let mut transaction = pool.begin().await?;
    let insert = sqlx::raw_sql("INSERT INTO t VALUES (1)");
    insert.execute(&mut *transaction).await?;
    Ok(transaction)
}

/// Lets the attempt's timeout pass, once its statement waits for a lock.
async fn time_out_when_waiting(pool: &PgPool, seconds: u64) {
    until(pool, WAITING).await;
    tokio::time::pause();
    tokio::time::advance(nresilience_tests::secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_behind_a_lock_is_applied_once() {
    let (_server, pool) = with_gated_commits().await;
    let write = || sqlx::raw_sql("INSERT INTO t VALUES (1)").execute(&pool);
    let policy = Policy::database().build();

    // Past the preset's attempt timeout it is left to finish, as it would be with no policy.
    let lock = holding(&pool, "LOCK t").await;
    let (report, ()) = tokio::join!(policy.run(write).report(), async {
        time_out_when_waiting(&pool, 15).await;
        lock.commit().await.unwrap();
    });
    assert_eq!((report.unwrap().attempt_count(), rows(&pool).await), (1, 1));

    // Past a written one the call ends, and the statement goes on.
    let policy = Policy::database().attempt_timeout(ms(10_000)).build();
    let lock = holding(&pool, "LOCK t").await;
    let (result, ()) = tokio::join!(policy.run(write), time_out_when_waiting(&pool, 15));
    let failure = result.unwrap_err();
    assert_eq!((failure.attempt_count(), failure.may_have_run()), (1, true));
    lock.commit().await.unwrap();
    settle(&pool).await;
    assert_eq!(rows(&pool).await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_outlasts_its_attempt_is_applied_once() {
    let (_server, pool) = with_gated_commits().await;
    let bounded = Policy::database().attempt_timeout(ms(10_000));
    let outer = Policy::builder()
        .retry_nested(true)
        .deadline(ms(60_000))
        .build();
    for (policy, applied) in [(bounded, 1), (bounded.repeatable(true), 2)] {
        let policy = policy.build();
        let gate = holding(&pool, "SELECT pg_advisory_xact_lock(1)").await;
        let call = outer.run(|| async {
            let inner = policy.run(|| async { commit(added(&pool).await?).await });
            inner.await.map_err(Failure::flatten)
        });
        let (result, ()) = tokio::join!(call, time_out_when_waiting(&pool, 15));
        let failure = result.unwrap_err();
        assert_eq!((failure.attempt_count(), failure.may_have_run()), (1, true));
        gate.commit().await.unwrap();
        settle(&pool).await;
        assert_eq!(rows(&pool).await, applied);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_slow_commit_gets_the_whole_deadline() {
    let (_server, pool) = with_gated_commits().await;
    let policy = Policy::database().repeatable(true).build();
    let gate = holding(&pool, "SELECT pg_advisory_xact_lock(1)").await;
    let call = policy.run(|| async { commit(added(&pool).await?).await });
    let (report, ()) = tokio::join!(call.report(), async {
        time_out_when_waiting(&pool, 15).await;
        gate.commit().await.unwrap();
    });
    assert_eq!((report.unwrap().attempt_count(), rows(&pool).await), (1, 1));
}

/// A policy that has seen enough quick calls to hedge.
async fn hedging(builder: PolicyBuilder) -> Policy {
    let policy = builder.hedge(Hedge::new()).build();
    for _ in 0..30 {
        policy
            .run(|| async { Ok::<_, sqlx::Error>(()) })
            .await
            .unwrap();
    }
    policy
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_two_hedged_copies_one_commits() {
    let (_server, pool) = with_gated_commits().await;
    for (retry_nested, applied) in [(false, 1), (true, 2)] {
        let policy = hedging(Policy::database().retry_nested(retry_nested)).await;
        let (both_ready, copies) = (tokio::sync::Barrier::new(2), AtomicU32::new(0));
        let call = policy.run(|| async {
            copies.fetch_add(1, SeqCst);
            let transaction = added(&pool).await?;
            both_ready.wait().await;
            commit(transaction).await
        });
        call.await.unwrap();
        settle(&pool).await;
        assert_eq!((copies.into_inner(), rows(&pool).await), (2, applied));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_tasks_that_different_attempts_spawned_one_commits() {
    let (_server, pool) = with_gated_commits().await;
    let policy = Policy::database().repeatable(true).retry_nested(true);
    let (policy, go) = (policy.build(), std::sync::Arc::new(Notify::new()));
    let (spawned, mut stragglers) = mpsc::unbounded_channel();
    let call = policy.run(|| async {
        let (transaction, go) = (added(&pool).await?, go.clone());
        if Attempt::current().unwrap().number() > 1 {
            return tokio::spawn(inherit(commit(transaction))).await.unwrap();
        }
        let late = tokio::spawn(inherit(async move {
            go.notified().await;
            commit(transaction).await
        }));
        spawned.send(late).unwrap();
        Err(sqlx::Error::PoolTimedOut)
    });
    assert_eq!(call.report().await.unwrap().attempt_count(), 2);

    go.notify_one();
    let late = stragglers.recv().await.unwrap().await.unwrap();
    let Err(sqlx::Error::Io(error)) = late else {
        panic!("the first attempt's task gave {late:?}");
    };
    let error: &Error = error.get_ref().unwrap().downcast_ref().unwrap();
    assert_eq!(error.kind(), ErrorKind::AlreadyStarted);
    settle(&pool).await;
    assert_eq!(rows(&pool).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_in_a_task_that_inherits_stops_the_retries_of_its_call() {
    let (_server, pool) = with_gated_commits().await;
    let policy = Policy::database().repeatable(true).retry_nested(true);
    let policy = policy.build();
    let call = policy.run(|| async {
        let task = tokio::spawn(inherit(commit(added(&pool).await?)));
        task.await.unwrap()?;
        Err::<(), _>(sqlx::Error::PoolTimedOut)
    });
    let failure = call.await.unwrap_err();
    assert_eq!((failure.attempt_count(), failure.may_have_run()), (1, true));
    assert_eq!(rows(&pool).await, 1);
}
