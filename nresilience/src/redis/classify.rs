//! [`Classify`] for the error of the redis crate.

use std::error::Error as _;
use std::io;

use redis::{ErrorKind, RedisError, ServerError};

use crate::classify::erased::{self, Erased};
use crate::{Classify, Error, Verdict};

/// The codes with which a server says that it cannot serve a command now, each with the
/// messages that it sends before it has begun the command.
///
/// A script can give any code after it has written, so only a whole message is proof.
const UNAVAILABLE: &[(&str, &[&str])] = &[
    ("LOADING", &["Redis is loading the dataset in memory"]),
    (
        "BUSY",
        &[
            "Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
            "Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.",
            "Redis is busy running a module command.",
        ],
    ),
    (
        "MASTERDOWN",
        &["Link with MASTER is down and replica-serve-stale-data is set to 'no'."],
    ),
    (
        "READONLY",
        &["You can't write against a read only replica."],
    ),
    ("NOREPLICAS", &["Not enough good replicas to write."]),
    (
        "TRYAGAIN",
        &["Multiple keys request during rehashing of slot"],
    ),
    (
        "CLUSTERDOWN",
        &[
            "The cluster is down",
            "The cluster is down and only accepts read commands",
            "Hash slot not served",
        ],
    ),
];

/// The messages of an `ERR` with which a server closes a new connection.
const FULL: &[&str] = &[
    "max number of clients reached",
    "max number of clients + cluster connections reached",
];

/// | The error | Verdict | Proves that the work was not carried out |
/// |---|---|---|
/// | a refused connect, a failed lookup | transient | yes |
/// | a lost connection, a timeout, a node or master that cannot be found | transient | no |
/// | `LOADING`, `BUSY`, `MASTERDOWN`, `READONLY`, `NOREPLICAS`, `TRYAGAIN`, `CLUSTERDOWN` | transient | for a single command, in the server's own words |
/// | too many clients | throttled | likewise |
/// | anything else | permanent | |
///
/// A pipeline or a transaction is transient if each of its errors is, and proves nothing.
impl Classify for RedisError {
    fn verdict(&self) -> Verdict {
        let cause = self.source();
        if let Some(reply) = cause.and_then(<Erased>::downcast_ref) {
            return of_reply(reply);
        }
        match self.kind() {
            ErrorKind::Io => match cause {
                Some(cause) => erased::chain(cause)
                    .find_map(<Erased>::downcast_ref)
                    .map_or(Verdict::PERMANENT, crate::classify::io::of_driver),
                None => Verdict::TRANSIENT,
            },
            ErrorKind::ClusterConnectionNotFound
            | ErrorKind::MasterNameNotFoundBySentinel
            | ErrorKind::NoValidReplicasFoundBySentinel => Verdict::TRANSIENT,
            // Other commands may have run beside those that failed.
            _ => match self.clone().into_server_errors() {
                Some(replies) => (replies.iter())
                    .map(|(_, reply)| of_reply(reply))
                    .reduce(|one, other| {
                        if one == Verdict::PERMANENT {
                            one
                        } else {
                            other
                        }
                    })
                    .map_or(Verdict::PERMANENT, Verdict::without_proof),
                None => of_code(self.code().unwrap_or_default(), ""),
            },
        }
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }
}

crate::register_error!(RedisError);

fn of_reply(reply: &ServerError) -> Verdict {
    of_code(reply.code(), reply.details().unwrap_or_default())
}

fn of_code(code: &str, message: &str) -> Verdict {
    let message = message.replacen("Valkey", "Redis", 1);
    match UNAVAILABLE.iter().find(|(known, _)| *known == code) {
        Some((_, proofs)) if proofs.contains(&&*message) => Verdict::TRANSIENT.not_carried_out(),
        Some(_) => Verdict::TRANSIENT,
        None if code == "ERR" && FULL.contains(&&*message) => {
            Verdict::throttled().not_carried_out()
        }
        None => Verdict::PERMANENT,
    }
}

/// Lets an annotated function return `RedisResult`. The error becomes an I/O error that keeps
/// its verdict, and in which [`Error::find`] finds it.
impl From<Error> for RedisError {
    fn from(error: Error) -> Self {
        io::Error::from(error).into()
    }
}
