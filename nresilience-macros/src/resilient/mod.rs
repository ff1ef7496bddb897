//! `#[resilient]`.
//!
//! `attr` and `function` parse, `model` checks the one against the other, and
//! `expand` writes the call. The expansion only builds a closure and hands it to
//! the runtime's executor.

mod arguments;
mod attempt;
mod attr;
mod boxed;
mod expand;
mod function;
mod hook;
mod keys;
mod model;
mod question_mark;
mod returns;
mod settings;
mod shared;
mod stream;
mod table;
mod tokens;

use proc_macro2::TokenStream;
use quote::quote;
use syn::Result;

use self::model::Call;

pub(crate) fn attribute(keys: TokenStream, item: &TokenStream) -> TokenStream {
    try_attribute(keys, item.clone()).unwrap_or_else(|error| {
        // With the item still there, its callers add no errors and the editor keeps working.
        let error = error.to_compile_error();
        quote!(#error #item)
    })
}

fn try_attribute(keys: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let entries = attr::parse(tokens::keep_precedence(keys))?;
    let function = syn::parse2(item)?;
    Ok(expand::function(&Call::new(&entries, &function)?))
}
