//! Errors that MariaDB raises by itself.

use nresilience::{Classify, Verdict};
use sqlx::mysql::MySqlDatabaseError;
use sqlx::{ConnectOptions, MySqlConnection};

use crate::server::MariaDb;

async fn run(connection: &mut MySqlConnection, sql: &'static str) -> sqlx::Result<()> {
    sqlx::raw_sql(sql).execute(connection).await.map(drop)
}

fn judge(result: sqlx::Result<()>) -> (u16, Verdict) {
    let error = result.unwrap_err();
    let mysql: &MySqlDatabaseError = error.as_database_error().unwrap().downcast_ref();
    (mysql.number(), error.verdict())
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn real_errors_have_their_verdicts() -> sqlx::Result<()> {
    const FIRST: &str = "UPDATE t SET n = n + 1 WHERE id = 1";
    const SECOND: &str = "UPDATE t SET n = n + 1 WHERE id = 2";
    let server = MariaDb::start();
    let options = server.options();
    let (a, b) = (&mut options.connect().await?, &mut options.connect().await?);
    run(a, "CREATE DATABASE d; USE d").await?;
    run(a, "CREATE TABLE t (id INT PRIMARY KEY, n INT)").await?;
    run(a, "INSERT INTO t VALUES (1, 0), (2, 0)").await?;
    run(b, "USE d").await?;

    let duplicate = run(a, "INSERT INTO t VALUES (1, 0)").await;
    assert_eq!(judge(duplicate), (1062, Verdict::PERMANENT));

    for (connection, update) in [(&mut *a, FIRST), (&mut *b, SECOND)] {
        run(connection, "BEGIN").await?;
        run(connection, update).await?;
    }
    let locked = run(b, "SELECT * FROM t WHERE id = 1 FOR UPDATE NOWAIT").await;
    assert_eq!(judge(locked), (1205, Verdict::TRANSIENT));
    let (one, other) = tokio::join!(run(a, SECOND), run(b, FIRST));
    assert_eq!(judge(one.and(other)), (1213, Verdict::TRANSIENT));
    run(a, "ROLLBACK").await?;
    run(b, "ROLLBACK").await?;

    run(a, "SET innodb_snapshot_isolation = ON").await?;
    run(a, "BEGIN; SELECT * FROM t").await?;
    run(b, FIRST).await?;
    assert_eq!(judge(run(a, FIRST).await), (1020, Verdict::TRANSIENT));

    let mut open = Vec::new();
    let full = loop {
        match options.connect().await {
            Ok(connection) => open.push(connection),
            Err(error) => break Err(error),
        }
    };
    assert_eq!(judge(full), (1040, Verdict::throttled()));
    Ok(())
}
