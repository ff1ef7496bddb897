//! The verdict of each error. The drivers decode them from a server that only refuses.

use std::io;
use std::time::Duration;

use nresilience::{Classify, Error, ErrorKind, Verdict, resilient};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

pub(crate) const POSTGRES: [(Verdict, &[&str]); 4] = [
    (
        Verdict::TRANSIENT.not_carried_out(),
        &[
            "40001", "40P01", "55P03", "57P03", "57P05", "25P03", "08001", "08004",
        ],
    ),
    (
        Verdict::TRANSIENT,
        &["57P01", "57P02", "08000", "08003", "08006"],
    ),
    (Verdict::throttled().not_carried_out(), &["53300"]),
    (
        Verdict::PERMANENT,
        // As numbers, 42501 and 22022 end in the bytes of SQLite's BUSY and LOCKED.
        &[
            "08007", "08P01", "40003", "23505", "42601", "57014", "57P04", "53100", "42501",
            "22022", "53400",
        ],
    ),
];

/// A verdict and its proof, which equality ignores.
pub(crate) fn with_proof(verdict: Verdict) -> (Verdict, bool) {
    (verdict, verdict.proves_unsent())
}

/// The port of a server that sends `reply` to its one client.
async fn refusing(reply: Vec<u8>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await.unwrap();
        client.write_all(&reply).await.unwrap();
        drop(tokio::io::copy(&mut client, &mut tokio::io::sink()).await);
    });
    port
}

async fn postgres_error(code: &str, message: &str) -> sqlx::Error {
    let fields = format!("SFATAL\0VFATAL\0C{code}\0M{message}\0\0");
    let length = u32::try_from(fields.len() + 4).unwrap().to_be_bytes();
    let port = refusing([b"E", &length[..], fields.as_bytes()].concat()).await;
    let options = PgConnectOptions::new_without_pgpass().ssl_mode(PgSslMode::Disable);
    let error = options.host("127.0.0.1").port(port).connect().await;
    let error = error.unwrap_err();
    assert_eq!(error.as_database_error().unwrap().code().unwrap(), code);
    error
}

async fn mysql_error(number: u16, rest: &str) -> sqlx::Error {
    let packet = [&[0xff], &number.to_le_bytes()[..], rest.as_bytes()].concat();
    let header = u32::try_from(packet.len()).unwrap().to_le_bytes();
    let port = refusing([&header[..], &packet].concat()).await;
    let options = MySqlConnectOptions::new().host("127.0.0.1").port(port);
    let error = options.connect().await.unwrap_err();
    assert!(error.as_database_error().is_some(), "{error}");
    error
}

#[tokio::test]
async fn postgres_goes_by_sqlstate() {
    for (verdict, codes) in POSTGRES {
        for code in codes {
            let error = postgres_error(code, "no").await;
            assert_eq!(with_proof(error.verdict()), with_proof(verdict), "{code}");
        }
    }
}

#[tokio::test]
async fn pgbouncers_errors_go_by_their_whole_message() {
    let unsent = Verdict::TRANSIENT.not_carried_out();
    for (message, verdict) in [
        ("query_wait_timeout", unsent),
        ("client_login_timeout (server down)", unsent),
        (
            "server login has been failing, cached error: connect failed (server_login_retry)",
            unsent,
        ),
        ("server conn crashed?", Verdict::TRANSIENT),
        ("no such database: query_wait_timeout", Verdict::PERMANENT),
        ("query timeout", Verdict::PERMANENT),
    ] {
        let actual = postgres_error("08P01", message).await.verdict();
        assert_eq!(with_proof(actual), with_proof(verdict), "{message}");
    }
    let raised = postgres_error("P0001", "query_wait_timeout").await;
    assert_eq!(raised.verdict(), Verdict::PERMANENT);
}

#[tokio::test]
async fn a_failed_lookup_is_proof_and_a_lost_connection_is_not() {
    // No query can hold so long a label, so no resolver is asked.
    let options = PgConnectOptions::new_without_pgpass().host(&"n".repeat(70));
    let lookup = options.connect().await.unwrap_err();
    assert_eq!(with_proof(lookup.verdict()), (Verdict::TRANSIENT, true));
    let lost = sqlx::Error::Io(io::ErrorKind::ConnectionReset.into());
    assert_eq!(with_proof(lost.verdict()), (Verdict::TRANSIENT, false));
}

#[tokio::test]
async fn mysql_goes_by_number_and_not_by_sqlstate() {
    for (number, rest, verdict) in [
        (1213, "#40001Deadlock found", Verdict::TRANSIENT),
        (1205, "#HY000Lock wait timeout", Verdict::TRANSIENT),
        (1205, "#HY000", Verdict::TRANSIENT),
        (1020, "#HY000Record has changed", Verdict::TRANSIENT),
        (1053, "#08S01Server shutdown", Verdict::TRANSIENT),
        (1040, "#08004Too many connections", Verdict::throttled()),
        (1040, "Too many connections", Verdict::throttled()),
        (1203, "#42000Too many for this user", Verdict::throttled()),
        (1153, "#08S01Packet too large", Verdict::PERMANENT),
        (1062, "#23000Duplicate entry", Verdict::PERMANENT),
        (1030, "#HY000Got error 28", Verdict::PERMANENT),
    ] {
        let error = mysql_error(number, rest).await;
        assert_eq!(error.verdict(), verdict, "{error}");
    }
}

#[tokio::test]
async fn a_message_cannot_pass_for_a_code() {
    for message in ["1213 (40001): deadlock", "1213: ", "(code: 5) locked", ""] {
        let error = postgres_error("P0001", message).await;
        assert_eq!(error.verdict(), Verdict::PERMANENT, "{message}");
        let error = mysql_error(1644, &format!("#45000{message}")).await;
        assert_eq!(error.verdict(), Verdict::PERMANENT, "{message}");
    }
}

#[test]
fn errors_that_no_database_sent() {
    let io = |kind: io::ErrorKind| sqlx::Error::Io(kind.into());
    let around = |error: sqlx::Error| sqlx::Error::AnyDriverError(error.into());
    for (error, verdict) in [
        (io(io::ErrorKind::UnexpectedEof), Verdict::TRANSIENT),
        (io(io::ErrorKind::NotFound), Verdict::TRANSIENT),
        (io::Error::other("lookup failed").into(), Verdict::TRANSIENT),
        (io(io::ErrorKind::InvalidData), Verdict::PERMANENT),
        (sqlx::Error::PoolTimedOut, Verdict::TRANSIENT),
        (sqlx::Error::PoolClosed, Verdict::PERMANENT),
        (sqlx::Error::RowNotFound, Verdict::PERMANENT),
        (around(sqlx::Error::PoolTimedOut), Verdict::TRANSIENT),
        (around(sqlx::Error::RowNotFound), Verdict::PERMANENT),
    ] {
        assert_eq!(error.verdict(), verdict, "{error}");
    }
}

#[tokio::test]
async fn it_is_found_inside_other_errors() {
    #[derive(Debug, thiserror::Error, Classify)]
    enum Mine {
        #[error(transparent)]
        Sql(#[from] sqlx::Error),
    }

    let conflict = || postgres_error("40001", "could not serialize access");
    let with_context = anyhow::Error::from(conflict().await).context("saving");
    assert_eq!(with_context.verdict(), Verdict::TRANSIENT);
    let boxed: Box<dyn std::error::Error> = conflict().await.into();
    assert_eq!(boxed.verdict(), Verdict::TRANSIENT);
    assert_eq!(Mine::from(conflict().await).verdict(), Verdict::TRANSIENT);
}

#[tokio::test(start_paused = true)]
async fn it_carries_the_librarys_errors() {
    #[resilient(policy = "database", attempts = 1)]
    async fn hang() -> sqlx::Result<()> {
        std::future::pending().await
    }

    let sqlx::Error::Io(error) = hang().await.unwrap_err() else {
        panic!("not an I/O error");
    };
    let ours: &Error = error.get_ref().unwrap().downcast_ref().unwrap();
    assert_eq!(ours.kind(), ErrorKind::DeadlineExceeded);

    let wait = Duration::from_secs(2);
    let refusal = sqlx::Error::from(Error::refused("lease", Some(wait)));
    assert_eq!(refusal.verdict(), Verdict::refused().after(wait));
}
