//! The sqlx integration and the `"database"` preset, against real databases.

#![cfg(feature = "sql")]

mod codes;
mod commit;
mod sqlite;

#[cfg(unix)]
mod mariadb;
#[cfg(unix)]
mod pgbouncer;
#[cfg(unix)]
mod postgres;
#[cfg(unix)]
mod server;
#[cfg(unix)]
mod tokio_postgres;
#[cfg(unix)]
mod transfers;
#[cfg(unix)]
mod writes;
