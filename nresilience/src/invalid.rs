//! What is wrong with a policy. Collecting problems is `const`, so that one
//! set of rules serves the compiler and `try_build`.

use std::fmt;

/// One thing that is wrong with a policy or a limiter.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Problem {
    key: &'static str,
    message: &'static str,
}

impl Problem {
    /// The key to change: `"attempts"`, `"backoff.factor"`.
    pub fn key(&self) -> &'static str {
        self.key
    }
}

/// What is wrong, and what to change.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message)
    }
}

/// Every problem that kept a policy or a limiter from being built.
///
/// ```
/// use nresilience::{Backoff, Policy};
///
/// let builder = Policy::builder().attempts(0).backoff(Backoff::new().factor(0.5));
/// let invalid = builder.try_build().unwrap_err();
/// let keys: Vec<_> = invalid.problems().iter().map(|problem| problem.key()).collect();
/// assert_eq!(keys, ["attempts", "backoff.factor"]);
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct InvalidPolicy(Vec<Problem>);

impl InvalidPolicy {
    /// The problems: at least one.
    pub fn problems(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for InvalidPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("invalid policy:")?;
        self.0
            .iter()
            .try_for_each(|problem| write!(f, "\n- {problem}"))
    }
}

impl std::error::Error for InvalidPolicy {}

/// More than there are rules.
const CAPACITY: usize = 64;

/// The problems found so far.
pub(crate) struct Problems {
    list: [Problem; CAPACITY],
    len: usize,
}

impl Problems {
    pub(crate) const fn new() -> Self {
        Self {
            list: [const {
                Problem {
                    key: "",
                    message: "",
                }
            }; CAPACITY],
            len: 0,
        }
    }

    /// Blames `key` if `wrong`.
    pub(crate) const fn add_if(&mut self, wrong: bool, key: &'static str, message: &'static str) {
        if wrong && self.len < CAPACITY {
            self.list[self.len] = Problem { key, message };
            self.len += 1;
        }
    }

    /// Panics with the first problem, or the first that blames `key`.
    #[track_caller]
    pub(crate) const fn refuse(&self, key: Option<&str>) {
        let mut index = 0;
        while index < self.len {
            let problem = &self.list[index];
            let blamed = match key {
                Some(key) => {
                    crate::duration::eq_ignore_case(key.as_bytes(), problem.key.as_bytes())
                }
                None => true,
            };
            assert!(!blamed, "{}", problem.message);
            index += 1;
        }
    }

    pub(crate) fn into_result(self) -> Result<(), InvalidPolicy> {
        match self.len {
            0 => Ok(()),
            len => Err(InvalidPolicy(self.list[..len].to_vec())),
        }
    }
}
