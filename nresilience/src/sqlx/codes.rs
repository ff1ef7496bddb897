//! What a database's error code means, read without its driver.

use sqlx::error::{DatabaseError, ErrorKind};

use crate::classify::sql::{Meaning, postgres};

pub(super) fn meaning(error: &dyn DatabaseError) -> Meaning {
    if error.kind() != ErrorKind::Other {
        return Meaning::Violation;
    }
    let code = error.code();
    match (mysql_number(error), code.as_deref()) {
        (Some(number), _) => mysql(number),
        // An SQLSTATE has five characters, and no code of SQLite's has as many.
        (None, Some(state)) if state.len() == 5 => postgres(state, error.message()),
        (None, Some(code)) => code.parse().map_or(Meaning::Other, sqlite),
        (None, None) => Meaning::Other,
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
