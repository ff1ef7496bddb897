//! Sixteen tasks move money between four accounts in SQLite. Transactions that
//! conflict start again from their first read, and each commits exactly once.
//!
//! `cargo run -p nresilience-examples --features sql --example transactions`

use std::sync::atomic::{AtomicU32, Ordering};

use nresilience::{Classify, Event, EventKind, resilient};
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use tokio::task::JoinSet;

const TASKS: i64 = 16;
const TRANSFERS_EACH: i64 = 10;

#[derive(Debug, thiserror::Error, Classify)]
enum BankError {
    #[error("account {0} has too little in it")]
    Overdrawn(i64),
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

static RESTARTS: AtomicU32 = AtomicU32::new(0);

fn count_restarts(event: &Event<'_>) {
    if let EventKind::Retrying { .. } = event.kind() {
        RESTARTS.fetch_add(1, Ordering::Relaxed);
    }
}

#[resilient(policy = "database", on_event = count_restarts)]
async fn transfer(pool: &SqlitePool, from: i64, to: i64, amount: i64) -> Result<(), BankError> {
    let mut transaction = pool.begin().await?;
    let balance: i64 = sqlx::query_scalar("SELECT balance FROM account WHERE id = ?")
        .bind(from)
        .fetch_one(&mut *transaction)
        .await?;
    if balance < amount {
        return Err(BankError::Overdrawn(from));
    }
    for (account, change) in [(from, -amount), (to, amount)] {
        sqlx::query("UPDATE account SET balance = balance + ?, entries = entries + 1 WHERE id = ?")
            .bind(change)
            .bind(account)
            .execute(&mut *transaction)
            .await?;
    }
    Ok(nresilience::sqlx::commit(transaction).await?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let options = SqliteConnectOptions::new()
        .filename(directory.path().join("bank.db"))
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal);
    let pool = SqlitePool::connect_with(options).await?;
    let schema = "
        CREATE TABLE account (id INTEGER PRIMARY KEY, balance INTEGER, entries INTEGER DEFAULT 0);
        INSERT INTO account (id, balance) VALUES (0, 1000), (1, 1000), (2, 1000), (3, 1000)";
    sqlx::raw_sql(schema).execute(&pool).await?;

    let mut tasks = JoinSet::new();
    for task in 0..TASKS {
        let pool = pool.clone();
        tasks.spawn(async move {
            for amount in 1..=TRANSFERS_EACH {
                transfer(&pool, task % 4, (task + 1) % 4, amount).await?;
            }
            Ok::<_, BankError>(())
        });
    }
    for result in tasks.join_all().await {
        result?;
    }

    let totals = sqlx::query_as("SELECT sum(entries) / 2, sum(balance) FROM account");
    let (applied, total): (i64, i64) = totals.fetch_one(&pool).await?;
    let (asked, restarts) = (TASKS * TRANSFERS_EACH, RESTARTS.load(Ordering::Relaxed));
    println!("{applied} of {asked} transfers applied, after {restarts} restarts");
    println!("the accounts hold {total} of the 4000 that they began with");

    if let Err(error) = transfer(&pool, 0, 1, 1_000_000).await {
        println!("not retried: {error}");
    }
    pool.close().await;
    Ok(())
}
