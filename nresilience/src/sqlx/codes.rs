//! What a database's error code means, read without its driver.

use sqlx::error::{DatabaseError, ErrorKind};

use crate::Verdict;

#[derive(Clone, Copy, Debug)]
pub(super) enum Meaning {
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
    Violation,
    Other,
}

impl Meaning {
    pub(super) fn of(error: &dyn DatabaseError) -> Self {
        if error.kind() != ErrorKind::Other {
            return Self::Violation;
        }
        let code = error.code();
        match (mysql_number(error), code.as_deref()) {
            (Some(number), _) => mysql(number),
            // An SQLSTATE has five characters, and no code of SQLite's has as many.
            (None, Some(state)) if state.len() == 5 => postgres(state, error.message()),
            (None, Some(code)) => code.parse().map_or(Self::Other, sqlite),
            (None, None) => Self::Other,
        }
    }

    pub(super) fn verdict(self) -> Verdict {
        match self {
            Self::Conflict | Self::NotConnected => Verdict::TRANSIENT.not_carried_out(),
            Self::Unavailable => Verdict::TRANSIENT,
            Self::Full => Verdict::throttled().not_carried_out(),
            Self::Violation | Self::Other => Verdict::PERMANENT,
        }
    }

    /// Whether, as the answer to `COMMIT`, it shows that nothing was applied. A
    /// server that shuts down may say so after it has committed.
    pub(super) fn proves_rollback(self) -> bool {
        matches!(self, Self::Violation) || self.verdict().proves_unsent()
    }
}

fn postgres(state: &str, message: &str) -> Meaning {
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

fn mysql(number: u16) -> Meaning {
    match number {
        // ER_CHECKREAD (MariaDB's snapshot isolation), ER_LOCK_WAIT_TIMEOUT, ER_LOCK_DEADLOCK
        1020 | 1205 | 1213 => Meaning::Conflict,
        // ER_SERVER_SHUTDOWN
        1053 => Meaning::Unavailable,
        // ER_CON_COUNT_ERROR, ER_TOO_MANY_USER_CONNECTIONS
        1040 | 1203 => Meaning::Full,
        _ => Meaning::Other,
    }
}

fn sqlite(extended: u32) -> Meaning {
    const BUSY: u32 = 5;
    const LOCKED: u32 = 6;
    match extended & 0xff {
        BUSY | LOCKED => Meaning::Conflict,
        _ => Meaning::Other,
    }
}

/// MySQL's `code()` is an SQLSTATE too coarse to use, and `number()` needs the
/// driver. But the driver writes the number before the server's message, as
/// `1213 (40001): message` or `1040: message`, and the others write no such thing.
fn mysql_number(error: &dyn DatabaseError) -> Option<u16> {
    let text = error.to_string();
    let heading = text.strip_suffix(error.message())?.strip_suffix(": ")?;
    heading.split(' ').next()?.parse().ok()
}
