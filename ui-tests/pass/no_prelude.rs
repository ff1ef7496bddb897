//! The expansion needs nothing to be in scope.

#![no_implicit_prelude]

#[derive(::nresilience::Classify)]
#[transient]
pub(crate) struct Down(::nresilience::Error);

static RATE: ::nresilience::Limiter = ::nresilience::Limiter::per_second(1);

#[::nresilience::resilient(key = 1, limit = RATE, deadline = "1s", admit = || ::nresilience::Verdict::OK, on_retry = |_, _| ())]
pub(crate) async fn fetch(
    count: &mut u8,
) -> ::core::result::Result<u8, ::nresilience::Failure<Down>> {
    ::core::result::Result::Ok(*count)
}

#[::tokio::test(crate = "::tokio")]
async fn runs() {
    ::std::assert!(::std::matches!(
        fetch(&mut 7).await,
        ::core::result::Result::Ok(7)
    ));
}
