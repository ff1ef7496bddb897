//! `#[derive(Classify)]`.

mod attr;
mod expand;
mod model;

use proc_macro2::TokenStream;
use syn::DeriveInput;

use self::model::Input;

pub(crate) fn derive(item: &DeriveInput) -> TokenStream {
    match Input::new(item) {
        Ok(input) => expand::classify(&input),
        Err(error) => expand::stub(item, &error),
    }
}
