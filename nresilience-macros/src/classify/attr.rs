//! Reading the marks on a type, a variant or a field.

use proc_macro2::TokenStream;
use syn::{Attribute, Error, Expr, Lit, Meta, Result};

use crate::duration;
use crate::suggest::advice;
use crate::syntax::{Runtime, find_ident, literal};

const VERDICTS: [&str; 4] = ["transient", "throttled", "refused", "permanent"];

/// The verdict that the user gave.
#[derive(Clone)]
pub(super) enum Mark {
    Transient,
    Permanent,
    /// `#[throttled]` or `#[refused]`, with a const expression for its `retry_after`.
    Throttled {
        self_imposed: bool,
        retry_after: Option<TokenStream>,
    },
    With(Box<Expr>),
}

/// The crate that `#[classify(crate = ...)]` names. [`mark`] reports mistakes.
pub(super) fn runtime(attrs: &[Attribute]) -> Runtime {
    let options = attrs.iter().filter(|attr| attr.path().is_ident("classify"));
    let named = options
        .filter_map(|attr| classify_options(attr).ok()?.0)
        .next();
    named.unwrap_or_else(|| Runtime::new(None))
}

/// The one mark on a type or a variant. `place` is its name in messages.
pub(super) fn mark(attrs: &[Attribute], place: &str, runtime: &Runtime) -> Result<Option<Mark>> {
    let mut found = None;
    for attr in attrs {
        let Some(name) = attr.path().get_ident().map(ToString::to_string) else {
            continue;
        };
        let mark = match name.as_str() {
            "transient" => plain(attr, &name, Mark::Transient)?,
            "permanent" => plain(attr, &name, Mark::Permanent)?,
            "throttled" | "refused" => Mark::Throttled {
                self_imposed: name == "refused",
                retry_after: retry_after(attr, runtime)?,
            },
            "classify" => match classify_options(attr)? {
                (Some(_), _) if place == "variant" => {
                    let message = "`crate` applies to the whole type: move it above the enum";
                    return Err(Error::new_spanned(attr, message));
                }
                (_, Some(with)) => Mark::With(Box::new(with)),
                (_, None) => continue,
            },
            "retry_after" => {
                let message = r#"`#[retry_after]` goes on a field; for a fixed wait write `#[throttled(retry_after = "1s")]`"#;
                return Err(Error::new_spanned(attr, message));
            }
            _ => continue,
        };
        if found.replace(mark).is_some() {
            let message = format!("this {place} already has a mark: keep one of the two");
            return Err(Error::new_spanned(attr, message));
        }
    }
    Ok(found)
}

/// The `#[retry_after]` on a field, which is the only mark that a field can have.
pub(super) fn field_mark(attrs: &[Attribute]) -> Result<Option<&Attribute>> {
    let mut found = None;
    for attr in attrs {
        let path = attr.path();
        if path.is_ident("classify") || VERDICTS.iter().any(|name| path.is_ident(name)) {
            let message = "a field has no verdict: move this mark to its variant or struct";
            return Err(Error::new_spanned(attr, message));
        }
        if path.is_ident("retry_after") {
            if !matches!(attr.meta, Meta::Path(_)) {
                let message = "the field holds the wait: write `#[retry_after]` alone";
                return Err(Error::new_spanned(attr, message));
            }
            found = Some(attr);
        }
    }
    Ok(found)
}

/// Whether thiserror's `#[from]` or `#[source]` is among `attrs`.
pub(super) fn is_source(attrs: &[Attribute]) -> bool {
    let mut paths = attrs.iter().map(Attribute::path);
    paths.any(|path| path.is_ident("from") || path.is_ident("source"))
}

/// Whether thiserror's `#[error(transparent)]` is among `attrs`.
pub(super) fn is_transparent(attrs: &[Attribute]) -> bool {
    attrs.iter().any(|attr| match &attr.meta {
        Meta::List(list) if list.path.is_ident("error") => {
            list.tokens.clone().into_iter().count() == 1
                && find_ident(&list.tokens, &|word| word == "transparent").is_some()
        }
        _ => false,
    })
}

fn plain(attr: &Attribute, name: &str, mark: Mark) -> Result<Mark> {
    if matches!(attr.meta, Meta::Path(_)) {
        return Ok(mark);
    }
    let message = format!(
        "`#[{name}]` takes no arguments: only `#[throttled]` and `#[refused]` have a `retry_after`"
    );
    Err(Error::new_spanned(attr, message))
}

fn retry_after(attr: &Attribute, runtime: &Runtime) -> Result<Option<TokenStream>> {
    if matches!(attr.meta, Meta::Path(_)) {
        return Ok(None);
    }
    let [Some(wait)] = options(attr, ["retry_after"])? else {
        return Ok(None);
    };
    if matches!(literal(&wait), Some(Lit::Str(text)) if text.value().trim().eq_ignore_ascii_case("none"))
    {
        let message = "this would wait for ever: leave out `retry_after` to use the backoff curve";
        return Err(Error::new_spanned(wait, message));
    }
    duration::expand(&wait, runtime).map(Some)
}

fn classify_options(attr: &Attribute) -> Result<(Option<Runtime>, Option<Expr>)> {
    let [runtime, with] = options(attr, ["crate", "with"])?;
    let with = match with.as_ref().and_then(literal) {
        Some(Lit::Str(path)) => Some(path.parse()?),
        _ => with,
    };
    Ok((runtime.as_ref().map(Runtime::parse).transpose()?, with))
}

/// The value of each of `keys` in `#[mark(key = value, ...)]`.
fn options<const N: usize>(attr: &Attribute, keys: [&str; N]) -> Result<[Option<Expr>; N]> {
    let mut values = [const { None }; N];
    attr.parse_nested_meta(|meta| {
        let written = meta.path.require_ident()?.to_string();
        let Some(index) = keys.iter().position(|key| *key == written) else {
            let advice = if VERDICTS.contains(&written.as_str()) {
                format!("write `#[{written}]` as a mark of its own")
            } else {
                advice(&written, &keys, '`')
            };
            return Err(meta.error(format!("unknown key `{written}`: {advice}")));
        };
        if values[index].is_some() {
            return Err(meta.error(format!("`{written}` is given twice: keep one")));
        }
        values[index] = Some(meta.value()?.parse()?);
        Ok(())
    })?;
    Ok(values)
}
