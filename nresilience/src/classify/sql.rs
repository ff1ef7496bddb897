//! What the error codes of PostgreSQL mean, for any driver.

use crate::Verdict;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Meaning {
    /// The transaction lost to another, and was not applied.
    Conflict,
    /// The server or the connection is going away, perhaps after the work was done.
    Unavailable,
    /// No statement was run: the server turned down a new connection, as it does while it
    /// starts, or had already ended an idle one and rolled back its transaction.
    NotConnected,
    /// The server has no room for another connection.
    Full,
    /// The transaction broke a constraint, and was not applied.
    #[cfg_attr(
        not(feature = "sqlx"),
        expect(dead_code, reason = "only a commit tells it from `Other`")
    )]
    Violation,
    Other,
}

impl Meaning {
    pub(crate) fn verdict(self) -> Verdict {
        match self {
            Self::Conflict | Self::NotConnected => Verdict::TRANSIENT.not_carried_out(),
            Self::Unavailable => Verdict::TRANSIENT,
            Self::Full => Verdict::throttled().not_carried_out(),
            Self::Violation | Self::Other => Verdict::PERMANENT,
        }
    }

    /// Whether, as the answer to `COMMIT`, it shows that nothing was applied. A
    /// server that shuts down may say so after it has committed.
    #[cfg(feature = "sqlx")]
    pub(crate) fn proves_rollback(self) -> bool {
        matches!(self, Self::Violation) || self.verdict().proves_unsent()
    }
}

pub(crate) fn postgres(state: &str, message: &str) -> Meaning {
    match state {
        // serialization_failure, deadlock_detected, lock_not_available
        "40001" | "40P01" | "55P03" => Meaning::Conflict,
        // admin_shutdown, crash_shutdown
        "57P01" | "57P02" => Meaning::Unavailable,
        // cannot_connect_now, sqlclient_unable_to_establish_sqlconnection,
        // sqlserver_rejected_establishment_of_sqlconnection
        "57P03" | "08001" | "08004" => Meaning::NotConnected,
        // idle_session_timeout, idle_in_transaction_session_timeout
        "57P05" | "25P03" => Meaning::NotConnected,
        // too_many_connections
        "53300" => Meaning::Full,
        // protocol_violation
        "08P01" => pgbouncer(message),
        // transaction_resolution_unknown
        "08007" => Meaning::Other,
        _ if state.starts_with("08") => Meaning::Unavailable,
        _ => Meaning::Other,
    }
}

/// PgBouncer gives its own errors the code of a protocol violation, so only their words
/// tell them apart. PostgreSQL's can quote a statement's name, so the whole message is compared.
fn pgbouncer(message: &str) -> Meaning {
    match message {
        // It sends these only to a client that has no server.
        "query_wait_timeout"
        | "client_idle_timeout"
        | "client_login_timeout (server down)"
        | "no more connections allowed (max_client_conn)"
        | "pgbouncer cannot connect to server" => Meaning::NotConnected,
        // The server's last error may follow.
        _ if message.starts_with("server login has been failing, ") => Meaning::NotConnected,
        "server conn crashed?"
        | "server connection closed"
        | "server shutting down"
        | "database configuration changed"
        | "idle transaction timeout" => Meaning::Unavailable,
        _ => Meaning::Other,
    }
}
