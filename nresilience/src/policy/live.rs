//! What a policy remembers for those who operate it.

pub(crate) struct Live {
    #[cfg(feature = "config")]
    pub(super) revisions: super::revision::Revisions,
    /// The configuration last applied. Only the stand-in for the whole process holds one.
    #[cfg(feature = "config")]
    pub(crate) applied: std::sync::Mutex<crate::config::Applied>,
    #[cfg(feature = "tracing")]
    pub(crate) warnings: crate::telemetry::tracing::Warnings,
    #[cfg(feature = "metrics")]
    pub(crate) series: std::sync::OnceLock<Box<crate::telemetry::metrics::Series>>,
}

impl Live {
    pub(crate) const fn new() -> Self {
        Self {
            #[cfg(feature = "config")]
            revisions: super::revision::Revisions::new(),
            #[cfg(feature = "config")]
            applied: std::sync::Mutex::new(crate::config::Applied::NOTHING),
            #[cfg(feature = "tracing")]
            warnings: crate::telemetry::tracing::Warnings::new(),
            #[cfg(feature = "metrics")]
            series: std::sync::OnceLock::new(),
        }
    }
}
