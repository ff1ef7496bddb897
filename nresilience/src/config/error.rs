//! What is wrong with a configuration.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// How many problems are displayed.
const SHOWN: usize = 100;

/// One thing that is wrong with a configuration. It displays what to change.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Problem {
    line: Option<usize>,
    message: String,
}

impl Problem {
    pub(super) fn new(line: Option<usize>, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { line, message }
    }

    /// Its line in a TOML text, from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Why a configuration was not applied.
pub struct Error {
    path: Option<PathBuf>,
    problems: Vec<Problem>,
    io: Option<io::Error>,
}

impl Error {
    /// The problems, in order of their lines: at least one.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Why the file could not be read, if that is the problem.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.io.as_ref()
    }

    pub(super) fn new(mut problems: Vec<Problem>) -> Self {
        // Policies of one name each find the same problems.
        problems.sort_by(|a, b| (a.line, &a.message).cmp(&(b.line, &b.message)));
        problems.dedup();
        Self {
            path: None,
            problems,
            io: None,
        }
    }

    pub(super) fn one(line: Option<usize>, message: impl Into<String>) -> Self {
        Self::new(vec![Problem::new(line, message)])
    }

    pub(super) fn unreadable(error: io::Error) -> Self {
        let mut this = Self::one(None, format!("it cannot be read: {error}"));
        this.io = Some(error);
        this
    }

    pub(super) fn in_file(mut self, path: &Path) -> Self {
        self.path = Some(path.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{} was not applied:", path.display())?,
            None => f.write_str("the configuration was not applied:")?,
        }
        for problem in self.problems.iter().take(SHOWN) {
            write!(f, "\n- {problem}")?;
        }
        match self.problems.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n- and {more} more"),
        }
    }
}

/// As it is displayed, since this is what an error from `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Text of the configuration as a message shows it: quoted, escaped and short.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
