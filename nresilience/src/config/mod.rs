//! Changing policies without a deploy.
//!
//! A configuration overrides the settings of policies by name, with the keys of
//! the attribute. It reaches every policy that [`health`](crate::health) lists. Under
//! `[limiter.NAME]` it sets the `limit` and the `burst` of a limiter that has a name.
//!
//! ```
//! use nresilience::{Policy, config, health};
//!
//! static PAYMENTS: Policy = Policy::http().name("payments").attempts(4).build();
//! health::register(&PAYMENTS);
//!
//! config::apply_toml(
//!     r#"
//!     [policy.payments]
//!     attempts = 2
//!     deadline = "1.5s"
//!     breaker = { consecutive_failures = 10 }
//!     "#,
//! )?;
//! assert_eq!(PAYMENTS.explain().peak_load(), 2);
//! # Ok::<(), config::Error>(())
//! ```
//!
//! - Applying is all or nothing, and replaces the configuration before it. A key
//!   that is left out has the value in the code.
//! - It takes effect for the next call. Breakers and budgets keep their state.
//! - It also lies over the keys with which an attribute overrides a shared
//!   policy. It can make `repeatable` stricter than such an attribute, never looser.

mod error;
mod file;
mod install;
mod keys;
mod limiters;
mod resolve;
mod scan;
mod suggest;
mod syntax;
mod tree;
mod value;

use std::path::Path;
use std::sync::Arc;

pub use error::{Error, Problem};
use tree::Entry;

/// Overrides as part of an application's own configuration, in any format that
/// describes itself. It has the shape of the file.
///
/// Deserialising accepts any keys, nested up to 16 levels deep: [`apply`] checks them,
/// and reports every problem.
///
/// ```
/// use nresilience::{Policy, config, health};
///
/// #[derive(serde::Deserialize)]
/// struct Settings {
///     port: u16,
///     #[serde(default)]
///     resilience: config::Config,
/// }
///
/// static SEARCH: Policy = Policy::http().name("search").build();
/// health::register(&SEARCH);
///
/// let json = r#"{ "port": 80, "resilience": { "policy": { "search": { "attempts": 5 } } } }"#;
/// let settings: Settings = serde_json::from_str(json)?;
/// config::apply(&settings.resilience)?;
/// assert_eq!(SEARCH.explain().peak_load(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config(Arc<[Entry]>);

/// Applies `config` in place of the one before. The default one removes every override.
///
/// # Errors
///
/// Lists every problem. Nothing has changed.
pub fn apply(config: &Config) -> Result<(), Error> {
    install::install(config, Vec::new())
}

/// Applies the text of a TOML file, as [`apply`] does.
///
/// # Errors
///
/// Lists every problem with its line. Nothing has changed.
pub fn apply_toml(text: &str) -> Result<(), Error> {
    let (config, problems) = syntax::parse(text)?;
    install::install(&config, problems)
}

/// Reads a TOML file of at most 1 MB, and applies it as [`apply`] does.
///
/// The file is UTF-8, or UTF-16 with a byte-order mark. One of zero bytes is refused,
/// since it is probably being written: `[policy]` alone removes every override.
///
/// # Errors
///
/// Says why the file cannot be read, or lists every problem with its line.
/// Nothing has changed.
pub fn apply_file(path: impl AsRef<Path>) -> Result<(), Error> {
    let path = path.as_ref();
    file::read(path)
        .and_then(|text| apply_toml(&text))
        .map_err(|error| error.in_file(path))
}
