//! Where the time comes from: the operating system, or under JavaScript `performance.now()`.

#[cfg(not(all(feature = "any-runtime", target_family = "wasm", target_os = "unknown")))]
pub(crate) use {std::time::Instant as SystemInstant, tokio::time::Instant};
#[cfg(all(feature = "any-runtime", target_family = "wasm", target_os = "unknown"))]
pub(crate) use {web_time::Instant as SystemInstant, web_time::Instant};

/// Whether the standard library has no clock, threads or randomness here.
pub(crate) const IS_WEB: bool = cfg!(all(target_family = "wasm", target_os = "unknown"));

/// Reads the clock that a test can pause.
#[inline(always)]
pub(super) fn read() -> Instant {
    if IS_WEB && !cfg!(feature = "any-runtime") {
        panic!("this target has no clock: turn on the `any-runtime` feature of nresilience");
    }
    Instant::now()
}

#[inline(always)]
pub(super) fn to_system(instant: impl Into<SystemInstant>) -> SystemInstant {
    instant.into()
}

#[inline(always)]
pub(super) fn from_system(instant: impl Into<Instant>) -> Instant {
    instant.into()
}
