//! The verdicts of tokio-postgres's errors, on PostgreSQL.

use nresilience::{Classify, Failure, Verdict, resilient};
use tokio_postgres::{Client, Config, Error, NoTls};

use crate::codes::{POSTGRES, with_proof};
use crate::server::{Postgres, Stop};

fn config(server: &Postgres) -> Config {
    let mut config = Config::new();
    config.host("127.0.0.1").port(server.options().get_port());
    config.user("test").dbname("postgres");
    config
}

async fn connect(config: &Config) -> Result<Client, Error> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[track_caller]
fn check<T>(result: Result<T, Error>, expected: Verdict) {
    let error = result.err().expect("it should fail");
    assert_eq!(
        with_proof(error.verdict()),
        with_proof(expected),
        "{error:?}"
    );
    assert_eq!(
        with_proof(anyhow::Error::new(error).verdict()),
        with_proof(expected)
    );
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn each_error_has_its_verdict() {
    let mut server = Postgres::start();
    let config = config(&server);
    let client = connect(&config).await.unwrap();
    for (verdict, states) in POSTGRES {
        for state in states {
            let raise = format!("DO $$ BEGIN RAISE SQLSTATE '{state}'; END $$");
            check(client.batch_execute(&raise).await, verdict);
        }
    }

    let row = client.query_one("SELECT 'text'", &[]).await.unwrap();
    check(row.try_get::<_, i32>(0), Verdict::PERMANENT);
    check(
        client.query_one("SELECT 1 WHERE false", &[]).await,
        Verdict::PERMANENT,
    );
    check(
        client.query("SELECT $1::int", &[&"text"]).await,
        Verdict::PERMANENT,
    );
    check(
        connect(config.clone().user("nobody")).await,
        Verdict::PERMANENT,
    );
    let encrypted = tokio_postgres::config::SslMode::Require;
    check(
        connect(config.clone().ssl_mode(encrypted)).await,
        Verdict::PERMANENT,
    );
    check("port=x".parse::<Config>(), Verdict::PERMANENT);

    // The first statement is committed before the connection ends.
    let end = "CREATE TABLE t (); COMMIT; SELECT pg_terminate_backend(pg_backend_pid())";
    check(client.batch_execute(end).await, Verdict::TRANSIENT);
    check(client.batch_execute("SELECT 1").await, Verdict::TRANSIENT);
    server.stop(Stop::Fast);
    check(connect(&config).await, Verdict::TRANSIENT.not_carried_out());
}

#[tokio::test]
#[ignore = "starts PostgreSQL"]
async fn a_conflict_is_retried_and_a_lost_connection_is_not() {
    #[resilient(policy = "database")]
    async fn increment(config: &Config, during: &mut Option<&str>) -> Result<(), Failure<Error>> {
        let (client, rival) = (connect(config).await?, connect(config).await?);
        client
            .batch_execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM t")
            .await?;
        rival
            .batch_execute(during.take().unwrap_or_default())
            .await?;
        Ok(client
            .batch_execute("UPDATE t SET n = n + 1; COMMIT")
            .await?)
    }
    let server = Postgres::start();
    let config = config(&server);
    let client = connect(&config).await.unwrap();
    client
        .batch_execute("CREATE TABLE t AS SELECT 0 AS n")
        .await
        .unwrap();

    increment(&config, &mut Some("UPDATE t SET n = n + 10"))
        .await
        .unwrap();
    let end = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
        WHERE state = 'idle in transaction'";
    let failure = increment(&config, &mut Some(end)).await.unwrap_err();
    assert_eq!((failure.attempt_count(), failure.may_have_run()), (1, true));
    let row = client.query_one("SELECT n FROM t", &[]).await.unwrap();
    assert_eq!(row.get::<_, i32>(0), 11);
}
