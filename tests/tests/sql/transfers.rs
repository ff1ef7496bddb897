//! Serializable transfers between a few accounts, which the `"database"` preset is tuned on.

use std::collections::BTreeSet;
use std::env;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nresilience::sqlx::commit;
use nresilience::{Backoff, Budget, Policy, StopReason};
use sqlx::PgPool;
use tokio::task::JoinSet;

use crate::server::{Postgres, Stop};

const TASKS: i32 = 16;
const OPENING_BALANCE: i64 = 1000;

#[derive(Clone, Copy)]
struct Load {
    accounts: i32,
    transfers_each: i32,
    /// Whether accounts are written in the order of their numbers, which avoids deadlocks.
    ordered: bool,
}

const FOUR_ACCOUNTS: Load = Load {
    accounts: 4,
    transfers_each: 50,
    ordered: true,
};

struct Transfer {
    id: i32,
    reason: StopReason,
    attempts: u32,
    took: Duration,
}

async fn open_accounts(pool: &PgPool, load: Load) {
    // The ledger has no key, so that nothing but the library keeps a transfer from being applied twice.
    let schema = "
        DROP TABLE IF EXISTS account, ledger;
        CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL);
        CREATE TABLE ledger (transfer int, payer int, payee int)";
    sqlx::raw_sql(schema).execute(pool).await.unwrap();
    let fill = sqlx::query("INSERT INTO account SELECT generate_series(0, $1 - 1), $2");
    let fill = fill.bind(load.accounts).bind(OPENING_BALANCE);
    fill.execute(pool).await.unwrap();
}

async fn transfer(pool: &PgPool, id: i32, load: Load) -> sqlx::Result<()> {
    let mut random = fastrand::Rng::with_seed(id.unsigned_abs().into());
    let payer = random.i32(0..load.accounts);
    let payee = (payer + random.i32(1..load.accounts)) % load.accounts;
    let mut changes = [(payer, -1), (payee, 1)];
    if load.ordered {
        changes.sort_unstable();
    }
    let mut transaction = pool
        .begin_with("BEGIN ISOLATION LEVEL SERIALIZABLE")
        .await?;
    for (account, change) in changes {
        let read = sqlx::query_scalar("SELECT balance FROM account WHERE id = $1").bind(account);
        let balance: i64 = read.fetch_one(&mut *transaction).await?;
        let write = sqlx::query("UPDATE account SET balance = $1 WHERE id = $2");
        let write = write.bind(balance + change).bind(account);
        write.execute(&mut *transaction).await?;
    }
    let record = sqlx::query("INSERT INTO ledger VALUES ($1, $2, $3)");
    let record = record.bind(id).bind(payer).bind(payee);
    record.execute(&mut *transaction).await?;
    commit(transaction).await
}

async fn make_transfers(pool: PgPool, policy: Policy, load: Load) -> Vec<Transfer> {
    let (policy, mut tasks) = (Arc::new(policy), JoinSet::new());
    for task in 0..TASKS {
        let (pool, policy) = (pool.clone(), Arc::clone(&policy));
        tasks.spawn(async move {
            let mut made = Vec::new();
            for id in task * load.transfers_each..(task + 1) * load.transfers_each {
                let began = Instant::now();
                let call = policy.run(|| transfer(&pool, id, load)).report().await;
                let (reason, attempts) = match call {
                    Ok(report) => (report.reason(), report.attempt_count()),
                    Err(failure) => (failure.reason(), failure.attempt_count()),
                };
                let took = began.elapsed();
                made.push(Transfer {
                    id,
                    reason,
                    attempts,
                    took,
                });
            }
            made
        });
    }
    tasks.join_all().await.into_iter().flatten().collect()
}

/// Checks that nothing was applied twice or in part, and that every success was
/// applied. Gives the failures.
async fn audit<'a>(pool: &PgPool, transfers: &'a [Transfer]) -> Vec<&'a Transfer> {
    let ledger = sqlx::query_scalar("SELECT transfer FROM ledger");
    let ledger: Vec<i32> = ledger.fetch_all(pool).await.unwrap();
    let applied: BTreeSet<_> = ledger.iter().collect();
    assert_eq!(applied.len(), ledger.len(), "a transfer was applied twice");

    let undone = "SELECT balance + (SELECT count(*) FROM ledger WHERE payer = id)
                                 - (SELECT count(*) FROM ledger WHERE payee = id) FROM account";
    let undone: Vec<i64> = sqlx::query_scalar(undone).fetch_all(pool).await.unwrap();
    assert_eq!(BTreeSet::from_iter(undone), [OPENING_BALANCE].into());

    let (succeeded, failed): (Vec<_>, _) = transfers
        .iter()
        .partition(|transfer| transfer.reason == StopReason::Succeeded);
    assert!(
        succeeded
            .iter()
            .all(|transfer| applied.contains(&transfer.id))
    );
    failed
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_transfer_commits_exactly_once() {
    let server = Postgres::start();
    let pool = server.pool();
    open_accounts(&pool, FOUR_ACCOUNTS).await;
    let transfers = make_transfers(pool.clone(), Policy::database().build(), FOUR_ACCOUNTS).await;
    let failed = audit(&pool, &transfers).await;
    let reasons: Vec<_> = failed.iter().map(|transfer| transfer.reason).collect();
    assert_eq!((transfers.len(), reasons), (800, vec![]));
    assert!(transfers.iter().any(|transfer| transfer.attempts > 3));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_restart_in_the_middle_applies_nothing_twice() {
    let mut server = Postgres::start();
    for stop in [Stop::Fast, Stop::Immediate] {
        let pool = server.pool();
        open_accounts(&pool, FOUR_ACCOUNTS).await;
        // A transfer ends in `commit`, so one that lost its connection before that can start again.
        let policy = Policy::database().repeatable(true).build();
        let transfers = tokio::spawn(make_transfers(pool.clone(), policy, FOUR_ACCOUNTS));
        let count = || sqlx::query_scalar::<_, i64>("SELECT count(*) FROM ledger");
        while count().fetch_one(&pool).await.unwrap() < 100 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert!(!transfers.is_finished());
        server.restart(stop);

        let transfers = transfers.await.unwrap();
        let failed = audit(&server.pool(), &transfers).await;
        println!("{stop:?}: {} of 800 with an unknown outcome", failed.len());
        // Only a task that was committing at that moment may fail.
        let tasks = failed
            .iter()
            .map(|failed| failed.id / FOUR_ACCOUNTS.transfers_each);
        assert_eq!(tasks.collect::<BTreeSet<_>>().len(), failed.len());
        assert!(
            failed
                .iter()
                .all(|failed| failed.reason == StopReason::AttemptsExhausted)
        );
    }
}

/// Prints the table of the manual's page on SQL. `TRANSFERS_EACH` sets its length.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_setting_applies_a_transfer_twice() {
    const QUICK_DETECTION: &str = "deadlocks, `deadlock_timeout` 20 ms";
    let each = env::var("TRANSFERS_EACH").map_or(3, |each| each.parse().unwrap());
    let load = |accounts, ordered| Load {
        accounts,
        transfers_each: each,
        ordered,
    };
    let (four, preset) = (load(4, true), Policy::database());
    let capped = |millis| preset.backoff(Backoff::new().max_delay(Duration::from_millis(millis)));
    let default_budget = Budget::new().fraction(0.1).min_per_second(3.0);
    let rows = [
        ("the preset", preset, four),
        ("2 accounts", preset, load(2, true)),
        ("32 accounts", preset, load(32, true)),
        ("deadlocks", preset, load(4, false)),
        (QUICK_DETECTION, preset, load(4, false)),
        ("10 attempts", preset.attempts(10), four),
        ("`max_delay` 50 ms", capped(50), four),
        ("`max_delay` 30 s", capped(30_000), four),
        ("the default budget", preset.budget(default_budget), four),
        ("the default preset", Policy::builder(), four),
    ];

    let server = Postgres::start();
    for (name, policy, load) in rows {
        let pool = server.pool();
        if name == QUICK_DETECTION {
            pool.set_connect_options(server.options().options([("deadlock_timeout", "20ms")]));
        }
        open_accounts(&pool, load).await;
        let began = Instant::now();
        let transfers = make_transfers(pool.clone(), policy.build(), load).await;
        let took = began.elapsed();
        let failed = audit(&pool, &transfers).await.len();
        let attempts = transfers.iter().map(|transfer| transfer.attempts);
        let mean = f64::from(attempts.clone().sum::<u32>()) / f64::from(TASKS * each);
        let most = attempts.max().unwrap();
        let slowest = transfers
            .iter()
            .map(|transfer| transfer.took)
            .max()
            .unwrap();
        println!("| {name} | {failed} | {mean:.1} | {most} | {slowest:.1?} | {took:.1?} |");
        pool.close().await;
    }
}
