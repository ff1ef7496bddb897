//! Reading the attribute into a list of keys, before any has a meaning.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, Ident, LitStr, Result, Token, parenthesized, token};

pub(super) struct Entry {
    pub(super) key: Ident,
    pub(super) form: Form,
}

pub(super) enum Form {
    /// `key`
    Bare,
    /// `key = value`
    Value(Box<Expr>),
    /// `key(...)`
    List(TokenStream),
}

pub(super) fn parse(tokens: TokenStream) -> Result<Vec<Entry>> {
    entries.parse2(tokens)
}

fn entries(input: ParseStream<'_>) -> Result<Vec<Entry>> {
    let mut entries = Vec::<Entry>::new();
    while !input.is_empty() {
        let entry = entry(input)?;
        let key = &entry.key;
        if entries.iter().any(|earlier| earlier.key == *key) {
            let advice = if key == "limit" {
                "list the limiters together, as in `limit = [A, B]`"
            } else if key == "on_event" {
                "list the listeners together, as in `on_event = [first, second]`"
            } else {
                "keep one"
            };
            let message = format!("`{key}` is given twice: {advice}");
            return Err(Error::new(key.span(), message));
        }
        if !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
            return Err(input.error(match entry.form {
                Form::Bare => format!("expected `=` or `,` after `{key}`"),
                _ => "expected `,` before the next key".to_owned(),
            }));
        }
        entries.push(entry);
    }
    Ok(entries)
}

fn entry(input: ParseStream<'_>) -> Result<Entry> {
    if let Some(text) = input.parse::<Option<LitStr>>()? {
        let message = format!("expected a key, as in `policy = {}`", text.token());
        return Err(Error::new(text.span(), message));
    }
    if !input.peek(Ident::peek_any) {
        return Err(input.error("expected a key, as in `attempts = 3`"));
    }
    let key = Ident::parse_any(input)?;
    let form = if input.parse::<Option<Token![=]>>()?.is_some() {
        if input.is_empty() || input.peek(Token![,]) {
            let message = format!("`{key}` needs a value after the `=`");
            return Err(Error::new(key.span(), message));
        }
        Form::Value(input.parse()?)
    } else if input.peek(token::Paren) {
        let list;
        parenthesized!(list in input);
        Form::List(list.parse()?)
    } else {
        Form::Bare
    };
    Ok(Entry { key, form })
}

impl Entry {
    /// The value of a key that can only be written `key = value`.
    pub(super) fn value(&self, example: &str) -> Result<&Expr> {
        let key = &self.key;
        match &self.form {
            Form::Value(value) => Ok(value),
            Form::Bare | Form::List(_) => Err(Error::new(
                key.span(),
                format!("`{key}` takes a value, as in `{key} = {example}`"),
            )),
        }
    }
}
