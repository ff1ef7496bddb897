//! Reading the marks on a type, a variant or a field.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Error, Expr, Lit, Meta, Result, Token};

use crate::duration;
use crate::suggest::advice;
use crate::syntax::{Runtime, bare, find_ident, literal};

const VERDICTS: [&str; 4] = ["transient", "throttled", "refused", "permanent"];
const NOT_CARRIED_OUT: &str = "not_carried_out";

/// The verdict that the user gave.
#[derive(Clone)]
pub(super) enum Mark {
    Transient {
        not_carried_out: bool,
    },
    Permanent,
    /// `#[throttled]` or `#[refused]`, with a const expression for its `retry_after`.
    Throttled {
        self_imposed: bool,
        not_carried_out: bool,
        retry_after: Option<TokenStream>,
    },
    With(Box<Expr>),
}

/// The crate that `#[classify(crate = ...)]` names. [`mark`] reports mistakes.
pub(super) fn runtime(attrs: &[Attribute]) -> Runtime {
    let options = attrs.iter().filter(|attr| attr.path().is_ident("classify"));
    let named = options
        .filter_map(|attr| classify_options(attr).ok()?.runtime)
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
            name if VERDICTS.contains(&name) => verdict(attr, name, runtime)?,
            "classify" => match classify_options(attr)? {
                Options {
                    runtime: Some(_), ..
                } if place == "variant" => {
                    let message = "`crate` applies to the whole type: move it above the enum";
                    return Err(Error::new_spanned(attr, message));
                }
                Options {
                    otherwise: Some(_), ..
                } if place == "variant" => {
                    let message = "`otherwise` applies to the whole type: move it above the enum";
                    return Err(Error::new_spanned(attr, message));
                }
                Options {
                    with: Some(with), ..
                } => Mark::With(Box::new(with)),
                Options { with: None, .. } => continue,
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

/// The verdict that `#[classify(otherwise = ...)]` on a type names.
pub(super) fn otherwise(
    attrs: &[Attribute],
    is_marked: bool,
    runtime: &Runtime,
) -> Result<Option<TokenStream>> {
    let mut found = None;
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("classify")) {
        let Some(value) = classify_options(attr)?.otherwise else {
            continue;
        };
        let is = |name| matches!(bare(&value), Expr::Path(word) if word.path.is_ident(name));
        let verdict = if is("permanent") {
            quote!(#runtime::Verdict::PERMANENT)
        } else if is("transient") {
            quote!(#runtime::Verdict::TRANSIENT)
        } else if is("throttled") {
            quote!(#runtime::Verdict::throttled())
        } else {
            let message =
                "`otherwise` takes `permanent`, `transient` or `throttled`, without quotes";
            return Err(Error::new_spanned(value, message));
        };
        if is_marked {
            let message = "the mark on this type already covers every source, so `otherwise` does nothing: keep one of the two";
            return Err(Error::new_spanned(attr, message));
        }
        if found.replace(verdict).is_some() {
            return Err(Error::new_spanned(
                attr,
                "`otherwise` is given twice: keep one",
            ));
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

/// What snafu's marks say of a field, or of the one field of a tuple struct: true for `source`,
/// `source(true)` and `source(from(...))`, and false for `source(false)`.
pub(super) fn is_snafu_source(attrs: &[Attribute]) -> Option<bool> {
    let lists = attrs
        .iter()
        .filter_map(|attr| attr.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("snafu")).find_map(|list| {
        let mut tokens = list.tokens.clone().into_iter();
        tokens.find(|token| matches!(token, TokenTree::Ident(word) if word == "source"))?;
        Some(!matches!(tokens.next(), Some(TokenTree::Group(value))
            if value.delimiter() == Delimiter::Parenthesis && value.stream().to_string() == "false"))
    })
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

/// One of [`VERDICTS`], with its options.
fn verdict(attr: &Attribute, name: &str, runtime: &Runtime) -> Result<Mark> {
    let (mut not_carried_out, mut wait) = (false, None);
    let mut option = |key: &str, meta: &ParseNestedMeta<'_>| {
        let problem = match (key, name) {
            (NOT_CARRIED_OUT, "permanent") => {
                "a permanent error is never retried, so `not_carried_out` does nothing here: remove it, or write `#[transient(not_carried_out)]`"
            }
            (NOT_CARRIED_OUT, "refused") => {
                "a refusal already says that the work was not carried out: remove `not_carried_out`"
            }
            (NOT_CARRIED_OUT, _) if !(meta.input.is_empty() || meta.input.peek(Token![,])) => {
                "`not_carried_out` takes no value: write it alone, or leave it out"
            }
            (NOT_CARRIED_OUT, _) => {
                not_carried_out = true;
                return Ok(());
            }
            (_, "throttled" | "refused") => {
                wait = Some(retry_after(&meta.value()?.parse()?, runtime)?);
                return Ok(());
            }
            _ => "only `#[throttled]` and `#[refused]` have a `retry_after`",
        };
        Err(meta.error(problem))
    };
    if !matches!(attr.meta, Meta::Path(_)) {
        let takes = match name {
            "throttled" => &["retry_after", NOT_CARRIED_OUT][..],
            "refused" => &["retry_after"],
            "transient" => &[NOT_CARRIED_OUT],
            _ => &[],
        };
        options(attr, &["retry_after", NOT_CARRIED_OUT], takes, &mut option)?;
    }
    Ok(match name {
        "transient" => Mark::Transient { not_carried_out },
        "permanent" => Mark::Permanent,
        _ => Mark::Throttled {
            self_imposed: name == "refused",
            not_carried_out,
            retry_after: wait,
        },
    })
}

fn retry_after(wait: &Expr, runtime: &Runtime) -> Result<TokenStream> {
    if matches!(literal(wait), Some(Lit::Str(text)) if text.value().trim().eq_ignore_ascii_case("none"))
    {
        let message = "this would wait for ever: leave out `retry_after` to use the backoff curve";
        return Err(Error::new_spanned(wait, message));
    }
    duration::expand(wait, runtime)
}

/// The keys of one `#[classify(...)]`.
struct Options {
    runtime: Option<Runtime>,
    with: Option<Expr>,
    otherwise: Option<Expr>,
}

fn classify_options(attr: &Attribute) -> Result<Options> {
    const KEYS: &[&str] = &["crate", "otherwise", "with"];
    let (mut runtime, mut with, mut otherwise) = (None::<Expr>, None, None);
    options(attr, KEYS, KEYS, &mut |key, meta| {
        let place = match key {
            "crate" => &mut runtime,
            "otherwise" => &mut otherwise,
            _ => &mut with,
        };
        *place = Some(meta.value()?.parse()?);
        Ok(())
    })?;
    let with = match with.as_ref().and_then(literal) {
        Some(Lit::Str(path)) => Some(path.parse()?),
        _ => with,
    };
    Ok(Options {
        runtime: runtime.as_ref().map(Runtime::parse).transpose()?,
        with,
        otherwise,
    })
}

/// Gives `read` each of the `known` keys in `#[mark(key, key = value, ...)]`. Any other
/// is an error, which suggests those that this mark `takes`.
fn options(
    attr: &Attribute,
    known: &[&str],
    takes: &[&str],
    read: &mut dyn FnMut(&str, &ParseNestedMeta<'_>) -> Result<()>,
) -> Result<()> {
    let mut seen = Vec::new();
    attr.parse_nested_meta(|meta| {
        let written = meta.path.require_ident()?.to_string();
        if !known.contains(&written.as_str()) {
            let advice = if VERDICTS.contains(&written.as_str()) {
                format!("write `#[{written}]` as a mark of its own")
            } else if takes.is_empty() {
                "this mark takes none".to_owned()
            } else {
                advice(&written, takes, '`')
            };
            return Err(meta.error(format!("unknown key `{written}`: {advice}")));
        }
        if seen.contains(&written) {
            return Err(meta.error(format!("`{written}` is given twice: keep one")));
        }
        read(&written, &meta)?;
        seen.push(written);
        Ok(())
    })
}
