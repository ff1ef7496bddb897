//! [`Classify`] for the errors of tokio-postgres, which the blocking `postgres` crate shares.

use std::error::Error as _;

use tokio_postgres::Error;
use tokio_postgres::error::DbError;

use super::erased::{self, Erased};
use super::{io, sql};
use crate::{Classify, Verdict, VerdictKind};

// The kind of an error is private, and shows only in how its message begins.
const CONNECT: &str = "error connecting to server";
const HANDSHAKE: &str = "error performing TLS handshake";
const EXCHANGE: &str = "error communicating with the server";
const TIMEOUT: &str = "timeout waiting for server";

/// The verdict of the server's own error, if it sent one. Otherwise transient for a failed
/// connect, which proves that the work was not carried out, and for a lost connection, which
/// does not. A bad certificate, password, setting or conversion is permanent.
impl Classify for Error {
    fn verdict(&self) -> Verdict {
        if let Some(error) = self.as_db_error() {
            return error.verdict();
        }
        let message = self.to_string();
        let cause = self.source();
        if message.starts_with(CONNECT) {
            Verdict::TRANSIENT.not_carried_out()
        } else if message.starts_with(HANDSHAKE) {
            match cause.map(|cause| erased::verdict(cause).kind()) {
                Some(VerdictKind::Transient) => Verdict::TRANSIENT.not_carried_out(),
                _ => Verdict::PERMANENT,
            }
        } else if message.starts_with(EXCHANGE) {
            let cause = cause.and_then(<Erased>::downcast_ref);
            cause.map_or(Verdict::TRANSIENT, io::of_connection)
        } else if self.is_closed() || message.starts_with(TIMEOUT) {
            Verdict::TRANSIENT
        } else {
            Verdict::PERMANENT
        }
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }
}

/// By its SQLSTATE. A conflict, which the server has rolled back, and a connection that it
/// turned down prove that the work was not carried out. A shutdown is transient without proof.
impl Classify for DbError {
    fn verdict(&self) -> Verdict {
        sql::postgres(self.code().code(), self.message()).verdict()
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }
}

crate::register_error!(Error);
crate::register_error!(DbError);
