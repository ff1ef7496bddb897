//! A duration in an attribute: a literal with a unit, or a constant.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::{Error, Expr, Lit, Result};

use crate::syntax::{Runtime, literal};

/// A const expression of type `Duration`. The runtime's parser reads a string,
/// so the expression belongs in an item, where `cargo check` evaluates it.
pub(crate) fn expand(value: &Expr, runtime: &Runtime) -> Result<TokenStream> {
    let number = |digits: &str, suffix: &str| match suffix {
        "" => format!(r#"a duration needs a unit: write "{digits}s" or "{digits}ms""#),
        unit => format!(r#"a duration goes in quotes: write "{digits}{unit}""#),
    };
    let message = match literal(value) {
        None => return Ok(value.to_token_stream()),
        Some(Lit::Str(text)) => {
            let support = runtime.support_at(text.span());
            return Ok(quote_spanned!(text.span()=> #support::duration(#text)));
        }
        Some(Lit::Int(int)) => number(int.base10_digits(), int.suffix()),
        Some(Lit::Float(float)) => number(float.base10_digits(), float.suffix()),
        Some(_) => r#"expected a duration, such as "250ms", or "none" for no bound"#.to_owned(),
    };
    Err(Error::new_spanned(value, message))
}
