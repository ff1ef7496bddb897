//! The macros of [nresilience](https://docs.rs/nresilience). Depend on that
//! crate, which re-exports them, and not on this one.

mod classify;
mod duration;
mod suggest;
mod syntax;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Says which failures of an error type are worth retrying.
#[proc_macro_derive(
    Classify,
    attributes(transient, throttled, refused, permanent, classify, retry_after)
)]
pub fn derive_classify(item: TokenStream) -> TokenStream {
    classify::derive(&parse_macro_input!(item)).into()
}
