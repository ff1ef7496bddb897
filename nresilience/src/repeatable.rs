//! Whether a body may start again.

/// The values of the setting `repeatable`, from the strictest.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Repeatable {
    /// `false`: the body starts once. Only what comes before it is retried.
    Never,
    /// `"if_unsent"`: it starts again after a verdict that proves that the work was not carried out.
    IfUnsent,
    /// `true`: it starts again after any transient failure, throttle or refusal.
    Always,
}

impl Repeatable {
    pub(crate) const fn from_bool(repeatable: bool) -> Self {
        if repeatable {
            Self::Always
        } else {
            Self::Never
        }
    }
}
