//! SQLite, in a file.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use nresilience::{Attempt, Classify, Verdict, resilient};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{SqliteExecutor, SqlitePool};
use tempfile::TempDir;
use tokio::sync::Barrier;

/// A database that holds one number.
pub(crate) struct Counter {
    pub(crate) pool: SqlitePool,
    _directory: TempDir,
}

impl Counter {
    pub(crate) async fn new(journal: SqliteJournalMode, busy_timeout: Duration) -> Self {
        let directory = TempDir::new().unwrap();
        let options = SqliteConnectOptions::new()
            .filename(directory.path().join("db"))
            .create_if_missing(true)
            .journal_mode(journal)
            .busy_timeout(busy_timeout);
        let pool = SqlitePool::connect_with(options).await.unwrap();
        let schema = "CREATE TABLE counter (n INTEGER NOT NULL); INSERT INTO counter VALUES (0)";
        sqlx::raw_sql(schema).execute(&pool).await.unwrap();
        Self {
            pool,
            _directory: directory,
        }
    }

    pub(crate) async fn wal() -> Self {
        Self::new(SqliteJournalMode::Wal, Duration::from_secs(5)).await
    }

    pub(crate) async fn value(&self) -> i64 {
        read(&self.pool).await.unwrap()
    }
}

pub(crate) async fn read(db: impl SqliteExecutor<'_>) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar("SELECT n FROM counter");
    Ok(query.fetch_all(db).await?[0])
}

async fn write(db: impl SqliteExecutor<'_>, value: Option<i64>) -> sqlx::Result<()> {
    let query = sqlx::query("UPDATE counter SET n = ?").bind(value);
    query.execute(db).await.map(drop)
}

#[tokio::test]
async fn two_wal_transactions_that_read_then_write_both_commit() {
    #[resilient(policy = "database")]
    async fn add_one(
        pool: &SqlitePool,
        have_read: &Barrier,
        reads: &AtomicU32,
    ) -> sqlx::Result<()> {
        let mut transaction = pool.begin().await?;
        let seen = read(&mut *transaction).await?;
        reads.fetch_add(1, Ordering::Relaxed);
        if Attempt::current().unwrap().number() == 1 {
            have_read.wait().await;
        }
        write(&mut *transaction, Some(seen + 1)).await?;
        nresilience::sqlx::commit(transaction).await
    }

    let (counter, have_read, reads) = (Counter::wal().await, Barrier::new(2), AtomicU32::new(0));
    let add = || add_one(&counter.pool, &have_read, &reads);
    tokio::try_join!(add(), add()).unwrap();
    assert_eq!(counter.value().await, 2);
    assert!(reads.into_inner() > 2, "the loser reads again");
}

#[tokio::test]
async fn extended_codes_are_masked() {
    let counter = Counter::wal().await;
    let judge = |error: sqlx::Error| {
        let code = error.as_database_error().unwrap().code().unwrap();
        (code.parse::<u32>().unwrap(), error.verdict())
    };

    let mut stale = counter.pool.begin().await.unwrap();
    read(&mut *stale).await.unwrap();
    let mut writer = counter.pool.begin().await.unwrap();
    write(&mut *writer, Some(1)).await.unwrap();
    let busy = write(&mut *stale, Some(2)).await.unwrap_err();
    assert_eq!(judge(busy), (5, Verdict::TRANSIENT));

    let checkpoint = sqlx::query("PRAGMA wal_checkpoint").execute(&mut *writer);
    let locked = checkpoint.await.unwrap_err();
    assert_eq!(judge(locked), (6, Verdict::TRANSIENT));

    writer.commit().await.unwrap();
    let busy_snapshot = write(&mut *stale, Some(2)).await.unwrap_err();
    assert_eq!(judge(busy_snapshot), (517, Verdict::TRANSIENT));

    let not_null = write(&counter.pool, None).await.unwrap_err();
    assert_eq!(judge(not_null), (1299, Verdict::PERMANENT));
    let syntax = sqlx::query("SELEKT").execute(&counter.pool).await;
    assert_eq!(judge(syntax.unwrap_err()), (1, Verdict::PERMANENT));
}
