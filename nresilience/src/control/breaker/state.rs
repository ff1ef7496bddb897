//! The state of a breaker, as users see it.

use std::fmt;

/// The state of a breaker.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum BreakerState {
    /// Calls pass.
    Closed,
    /// Calls are rejected until the break ends.
    Open,
    /// The break is over, and a few probes may pass.
    HalfOpen,
    /// The probes succeeded, and a growing share of calls passes.
    Recovering,
    /// An operator opened it, and it stays open until it is reset.
    Isolated,
}

impl BreakerState {
    /// Every state, from the best.
    pub(crate) const BY_SEVERITY: [Self; 5] = [
        Self::Closed,
        Self::Recovering,
        Self::HalfOpen,
        Self::Open,
        Self::Isolated,
    ];

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
            Self::Recovering => "recovering",
            Self::Isolated => "isolated",
        }
    }
}

/// The name of the variant in `snake_case`.
impl fmt::Display for BreakerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
