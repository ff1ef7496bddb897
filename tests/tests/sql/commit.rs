//! What `commit` allows to be repeated. In SQLite's rollback mode a reader holds up `COMMIT`.

use std::sync::Mutex;
use std::time::Duration;

use nresilience::sqlx::commit;
use nresilience::{Attempt, Classify, Failure, Policy, StopReason, Verdict};
use sqlx::SqliteTransaction;
use sqlx::sqlite::SqliteJournalMode;

use crate::sqlite::{Counter, read};

fn policy() -> Policy {
    Policy::database().attempts(3).build()
}

async fn added_one(counter: &Counter) -> sqlx::Result<SqliteTransaction<'static>> {
    let mut transaction = counter.pool.begin().await?;
    let add = sqlx::query("UPDATE counter SET n = n + 1");
    add.execute(&mut *transaction).await?;
    Ok(transaction)
}

async fn reading(counter: &Counter) -> SqliteTransaction<'static> {
    let mut reader = counter.pool.begin().await.unwrap();
    read(&mut *reader).await.unwrap();
    reader
}

fn transient() -> sqlx::Result<()> {
    Err(sqlx::Error::PoolTimedOut)
}

fn ending(result: Result<(), Failure<sqlx::Error>>) -> (StopReason, usize) {
    let failure = result.unwrap_err();
    (failure.reason(), failure.attempts().len())
}

const NOT_REPEATED: (StopReason, usize) = (StopReason::AttemptsExhausted, 1);

#[tokio::test]
async fn a_failure_after_the_commit_is_not_retried() {
    let (counter, policy) = (Counter::wal().await, policy());
    let guarded = policy.run(|| async {
        commit(added_one(&counter).await?).await?;
        transient()
    });
    assert_eq!(ending(guarded.await), NOT_REPEATED);
    assert_eq!(counter.value().await, 1);

    let plain = policy.run(|| async {
        added_one(&counter).await?.commit().await?;
        transient()
    });
    assert_eq!(ending(plain.await), (StopReason::AttemptsExhausted, 3));
    assert_eq!(counter.value().await, 4);
}

#[tokio::test]
async fn no_enclosing_call_repeats_a_commit() {
    let (inner, outer) = (policy(), Policy::builder().retry_nested(true).build());
    // The inner call succeeds at once, succeeds on a retry, or fails after its commit.
    for (commits_on, then_fails) in [(1, false), (2, false), (1, true)] {
        let counter = Counter::wal().await;
        let work = || async {
            if Attempt::current().unwrap().number() < commits_on {
                return transient();
            }
            commit(added_one(&counter).await?).await?;
            if then_fails { transient() } else { Ok(()) }
        };
        let middle = || async { inner.run(work).await.map_err(Failure::flatten) };
        let call = outer.run(|| async {
            drop(outer.run(middle).await);
            transient()
        });
        assert_eq!(ending(call.await), NOT_REPEATED);
        assert_eq!(counter.value().await, 1);
    }
}

#[tokio::test]
async fn dropping_a_call_that_has_committed_does_not_allow_a_retry() {
    let (counter, inner) = (Counter::wal().await, policy());
    let outer = Policy::builder().retry_nested(true).build();
    let committed = tokio::sync::Notify::new();
    let work = || async {
        commit(added_one(&counter).await?).await?;
        committed.notify_one();
        std::future::pending::<sqlx::Result<()>>().await
    };
    let call = outer.run(|| async {
        tokio::select! {
            _ = inner.run(work) => unreachable!(),
            () = committed.notified() => transient(),
        }
    });
    assert_eq!(ending(call.await), NOT_REPEATED);
}

#[tokio::test]
async fn a_commit_that_is_turned_down_is_retried() {
    let counter = Counter::new(SqliteJournalMode::Delete, Duration::ZERO).await;
    let reader = Mutex::new(Some(reading(&counter).await));
    let policy = Policy::database().build();
    let call = policy.run(|| async {
        let result = commit(added_one(&counter).await?).await;
        let reader = reader.lock().unwrap().take();
        if let Some(reader) = reader {
            assert_eq!(result.as_ref().unwrap_err().verdict(), Verdict::TRANSIENT);
            reader.rollback().await?;
        }
        result
    });
    call.await.unwrap();
    assert_eq!(counter.value().await, 1);
}

#[tokio::test]
async fn one_commits_rollback_does_not_undo_anothers_mark() {
    let blocked = Counter::new(SqliteJournalMode::Delete, Duration::from_millis(200)).await;
    let (_reader, free, policy) = (reading(&blocked).await, Counter::wal().await, policy());
    let call = policy.run(|| async {
        let (first, second) = (added_one(&blocked).await?, added_one(&free).await?);
        let (turned_down, applied) = tokio::join!(commit(first), commit(second));
        applied.and(turned_down)
    });
    assert_eq!(ending(call.await), NOT_REPEATED);
    assert_eq!(free.value().await, 1);
}

#[tokio::test]
async fn a_timeout_during_the_commit_is_not_retried() {
    let counter = Counter::new(SqliteJournalMode::Delete, Duration::from_secs(60)).await;
    let reader = reading(&counter).await;
    let ready = Mutex::new(Some(added_one(&counter).await.unwrap()));
    let policy = Policy::database().attempt_timeout(Duration::from_millis(100));
    let policy = policy.build();
    let call = policy.run(|| commit(ready.lock().unwrap().take().expect("one attempt")));
    let failure = call.await.unwrap_err();
    assert!(failure.may_have_run());
    assert_eq!(ending(Err(failure)), NOT_REPEATED);
    reader.rollback().await.unwrap();
}
