//! Retrying database transactions with sqlx.
//!
//! With this feature `sqlx::Error` is [`Classify`](trait@crate::Classify), for
//! PostgreSQL, MySQL, MariaDB and SQLite alike. It turns on no driver.
//!
//! Put the policy around the function that holds the whole transaction, from
//! `begin` to [`commit`]. A database that reports a conflict has rolled the
//! transaction back or needs it rolled back, so repeating one statement, or a
//! function that is handed a `Transaction`, is never right.
//!
//! | Database | Transient, with proof | Transient | Throttled, with proof |
//! |---|---|---|---|
//! | PostgreSQL | 40001, 40P01, 55P03, 57P03, 57P05, 25P03, 08001, 08004 | 57P01, 57P02, the rest of class 08 except 08007 and 08P01 | 53300 |
//! | PgBouncer's own 08P01 | a full pool, a server that cannot be reached | a lost server | |
//! | MySQL, MariaDB | 1020, 1205, 1213 | 1053 | 1040, 1203 |
//! | SQLite | `BUSY`, `LOCKED` and their extended codes | | |
//! | any | `PoolTimedOut`, a failed lookup or connect | other I/O errors, except invalid data | |
//!
//! Everything else is permanent. The `"database"` preset retries only with proof that the
//! work was not carried out: a rollback that the database reports, or no connection obtained.

mod codes;

use sqlx::{Database, Transaction};

use crate::attempt::nesting;
use crate::classify::erased::{self, Erased};
use crate::classify::io;
use crate::error::Cause;
use crate::machine::{Activity, Effect, Footprint, Retries};
use crate::{Classify, Error, Verdict};

/// Commits `transaction`, and keeps the call from applying it twice.
///
/// When the connection is lost or the attempt times out during `COMMIT`, nobody
/// knows whether the transaction was applied. After a plain
/// `transaction.commit()` a repeatable call would run it again. After this function:
///
/// | The commit | The attempt, and every attempt around it |
/// |---|---|
/// | succeeded | is not repeated, whatever fails later |
/// | has an unknown outcome | is not repeated |
/// | was turned down for a conflict, a constraint or an idle timeout | may be repeated |
///
/// Await it in the task of the attempt, or in one that [inherits](crate::inherit), and
/// use it for the outermost transaction only: releasing a savepoint applies nothing.
/// Of racing copies, only the first to reach it commits.
///
/// ```
/// use nresilience::{Failure, Policy};
/// use sqlx::{Database, Pool};
///
/// static DATABASE: Policy = Policy::database().build();
///
/// async fn close_the_day<DB: Database>(pool: &Pool<DB>) -> sqlx::Result<()> {
///     let work = || async {
///         let transaction = pool.begin().await?;
///         // The statements go here.
///         nresilience::sqlx::commit(transaction).await
///     };
///     DATABASE.run(work).await.map_err(Failure::flatten)
/// }
/// ```
///
/// # Errors
///
/// Those of `Transaction::commit`, unchanged, or
/// [`AlreadyStarted`](crate::ErrorKind::AlreadyStarted) after a rollback if another attempt got there first.
pub async fn commit<DB: Database>(transaction: Transaction<'_, DB>) -> Result<(), sqlx::Error> {
    let mut commit = Commit::begin()?;
    let result = transaction.commit().await;
    if let Err(sqlx::Error::Database(error)) = &result
        && codes::meaning(&**error).proves_rollback()
    {
        commit.0 = Effect::None;
    }
    result
}

/// A commit in flight, with what it leaves behind when it ends or is dropped. To the
/// attempts around it, it is a nested call whose work nothing may repeat.
struct Commit(Effect);

impl Commit {
    fn begin() -> Result<Self, Error> {
        match nesting::claim(Activity::Committing) {
            true => Ok(Self(Effect::Committed)),
            false => Err(Error::new(Cause::AlreadyStarted)),
        }
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        nesting::report(
            Some(Activity::Committing),
            Footprint::of(self.0, Retries::Left),
        );
    }
}

/// By the table in [`nresilience::sqlx`](self).
impl Classify for sqlx::Error {
    fn verdict(&self) -> Verdict {
        match self {
            Self::Database(error) => codes::meaning(&**error).verdict(),
            Self::Io(error) => io::of_driver(error),
            // The pool hides refused connections, so a dead database looks like this.
            Self::PoolTimedOut => Verdict::TRANSIENT.not_carried_out(),
            // A failed migration holds the error of its statement.
            _ => erased::chain(self)
                .skip(1)
                .find_map(|link| link.downcast_ref::<Self>())
                .map_or(Verdict::PERMANENT, Self::verdict),
        }
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }
}

crate::register_error!(sqlx::Error);

/// Lets an annotated function return `sqlx::Result`. The error becomes
/// `sqlx::Error::Io`, holds the original as its `get_ref()`, and keeps its verdict.
impl From<Error> for sqlx::Error {
    fn from(error: Error) -> Self {
        Self::Io(error.into())
    }
}
