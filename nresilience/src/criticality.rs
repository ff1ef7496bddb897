//! How much a piece of work matters.

use std::fmt;

/// How much the current work matters, from least to most.
///
/// The library never sheds or reorders by it: that decision belongs in `admit`.
/// With [`ambient_criticality`](crate::PolicyBuilder::ambient_criticality) on,
/// `Sheddable` work leaves half the retry budget to others and is never hedged.
///
/// ```
/// use nresilience::Criticality;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// assert_eq!(Criticality::current(), Criticality::Critical);
/// Criticality::Sheddable
///     .scope(async { assert_eq!(Criticality::current(), Criticality::Sheddable) })
///     .await;
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Criticality {
    /// Nobody notices if it fails now: a backfill, a prefetch.
    Sheddable,
    /// It can be done again in minutes or hours: a batch job.
    SheddablePlus,
    /// A user sees its failure. Unlabelled work has this level.
    #[default]
    Critical,
    /// The last thing to shed. Only local code can set it.
    CriticalPlus,
}

impl Criticality {
    /// Reads a level that a peer sent.
    ///
    /// Letter case, surrounding spaces and a `_` or `-` before "plus" do not
    /// matter. `CriticalPlus` arrives as `Critical`, so that no peer can outrank
    /// local work. Anything else is `None`.
    ///
    /// ```
    /// use nresilience::Criticality;
    ///
    /// assert_eq!(Criticality::from_wire(" sheddable_plus"), Some(Criticality::SheddablePlus));
    /// assert_eq!(Criticality::from_wire("CRITICAL-PLUS"), Some(Criticality::Critical));
    /// assert_eq!(Criticality::from_wire("urgent"), None);
    /// ```
    pub fn from_wire(text: &str) -> Option<Self> {
        let text = text.trim();
        let levels = [
            ("sheddable", Self::Sheddable, Self::SheddablePlus),
            ("critical", Self::Critical, Self::Critical),
        ];
        levels.into_iter().find_map(|(name, plain, plus)| {
            let (head, tail) = text.split_at_checked(name.len())?;
            if !head.eq_ignore_ascii_case(name) {
                return None;
            }
            let suffix = tail.strip_prefix(['_', '-']).unwrap_or(tail);
            match tail {
                "" => Some(plain),
                _ => suffix.eq_ignore_ascii_case("plus").then_some(plus),
            }
        })
    }

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Sheddable => "Sheddable",
            Self::SheddablePlus => "SheddablePlus",
            Self::Critical => "Critical",
            Self::CriticalPlus => "CriticalPlus",
        }
    }
}

/// The name of the variant, which is also its form on the wire.
impl fmt::Display for Criticality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
