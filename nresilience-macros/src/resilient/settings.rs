//! Turning settings into calls of the runtime's const builders, which hold
//! every rule about their values.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Expr, Lit, LitStr, Result, UnOp};

use super::attr::{self, Entry, Form};
use super::function::Function;
use super::keys::{self, Key, Value};
use crate::duration;
use crate::suggest::advice;
use crate::syntax::{Runtime, bare, literal, local};

/// The settings of one attribute.
#[derive(Default)]
pub(super) struct Settings {
    /// `.attempts(3).deadline(...)`
    calls: TokenStream,
    /// Each key as the runtime names it, such as `backoff.factor`, and where it is.
    written: Vec<(String, Span)>,
}

pub(super) struct Reader<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) function: &'a Function,
    pub(super) settings: Settings,
}

impl Settings {
    pub(super) fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.written.iter().any(|(written, _)| written == key)
    }

    /// A const block that applies the settings to `start`, fails at the key
    /// that is to blame for any problem, and ends with `finish`.
    pub(super) fn apply(&self, start: &TokenStream, finish: &TokenStream) -> TokenStream {
        let (builder, calls) = (local("builder"), &self.calls);
        let checks = self.written.iter().map(|(key, span)| {
            // A name of the key's own keeps the macro out of the error.
            let (at_key, key) = (Ident::new("__settings", *span), LitStr::new(key, *span));
            let check = quote_spanned!(*span=> #at_key.__check(#key));
            quote!(let #at_key = &#builder; #check;)
        });
        quote!({
            let #builder = #start #calls;
            #(#checks)*
            #builder #finish
        })
    }
}

impl Reader<'_> {
    pub(super) fn read(&mut self, key: &Key, entry: &Entry) -> Result<()> {
        let call = self.call(key, entry, key.name)?;
        self.settings.calls.extend(call);
        Ok(())
    }

    fn call(&mut self, key: &Key, entry: &Entry, path: &str) -> Result<TokenStream> {
        let (name, span) = (key.name, entry.key.span());
        let method = &entry.key;
        if let Form::Value(value) = &entry.form {
            self.require_constant(name, value)?;
        }
        let mut method_named = |name: String| {
            self.settings.written.push((path.to_owned(), span));
            let method = Ident::new(&name, span);
            Ok(quote!(.#method()))
        };
        let argument = match key.value {
            Value::Group(..) if is_off(entry) => return method_named(format!("no_{name}")),
            Value::Repeatable if is_if_unsent(entry)? => {
                return method_named(format!("{name}_if_unsent"));
            }
            Value::Group(ty, keys) => self.group(ty, keys, entry)?,
            Value::Flag | Value::Repeatable if matches!(entry.form, Form::Bare) => quote!(true),
            Value::Flag | Value::Repeatable => flag(name, entry.value("false")?)?,
            Value::Count => count(name, entry.value("3")?)?,
            Value::Float => float(name, entry.value("0.5")?)?,
            Value::Duration => duration::expand(entry.value(r#""5s""#)?, self.runtime)?,
            Value::Jitter => self.choice(&keys::JITTER, entry.value(r#""equal""#)?)?,
            Value::OnRejection => self.choice(&keys::ON_REJECTION, entry.value(r#""wait""#)?)?,
            Value::Text => entry.value(r#""payments""#)?.to_token_stream(),
            Value::Function => entry.value("my_function")?.to_token_stream(),
            Value::Functions => {
                let functions = one_or_several(entry.value("my_function")?);
                self.settings.written.push((path.to_owned(), span));
                return Ok(quote!(#(.#method(#functions))*));
            }
        };
        self.settings.written.push((path.to_owned(), span));
        Ok(quote!(.#method(#argument)))
    }

    fn group(&mut self, ty: &str, keys: &'static [Key], entry: &Entry) -> Result<TokenStream> {
        let (group, runtime) = (&entry.key, self.runtime);
        let ty = Ident::new(ty, Span::call_site());
        let entries = match &entry.form {
            Form::Bare => Vec::new(),
            Form::List(tokens) => attr::parse(tokens.clone())?,
            Form::Value(value) => match literal(value) {
                None => return Ok(value.to_token_stream()),
                Some(Lit::Bool(_)) => Vec::new(),
                Some(_) => {
                    let first = keys[0].name;
                    let message = format!(
                        "`{group}` has keys of its own, as in `{group}({first} = ...)`, or is turned off with `{group} = false`"
                    );
                    return Err(Error::new_spanned(value, message));
                }
            },
        };
        let mut calls = TokenStream::new();
        for entry in &entries {
            let written = entry.key.to_string();
            let Some(key) = keys::find(keys, &written) else {
                let names: Vec<_> = keys.iter().map(|key| key.name).collect();
                let advice = if keys::settings().any(|key| key.name == written) {
                    format!("move it out of `{group}(...)`")
                } else {
                    advice(&written, &names, '`')
                };
                let message = format!("`{group}` has no key `{written}`: {advice}");
                return Err(Error::new(entry.key.span(), message));
            };
            calls.extend(self.call(key, entry, &format!("{group}.{written}"))?);
        }
        Ok(quote!(#runtime::#ty::new() #calls))
    }

    fn choice(&self, choice: &keys::Choice, value: &Expr) -> Result<TokenStream> {
        let written = match (literal(value), bare(value)) {
            (Some(Lit::Str(text)), _) => text.value(),
            (Some(other), _) => other.to_token_stream().to_string(),
            (None, _) => return Ok(value.to_token_stream()),
        };
        let Some((_, variant)) = choice.values.iter().find(|(name, _)| *name == written) else {
            let names: Vec<_> = choice.values.iter().map(|(name, _)| *name).collect();
            let message = format!("unknown {}: {}", choice.noun, advice(&written, &names, '"'));
            return Err(Error::new_spanned(value, message));
        };
        let [ty, variant] = [choice.ty, variant].map(|name| Ident::new(name, Span::call_site()));
        let runtime = self.runtime;
        Ok(quote!(#runtime::#ty::#variant))
    }

    /// Settings live in a `static`, which sees nothing of the function around it.
    fn require_constant(&self, key: &str, value: &Expr) -> Result<()> {
        let message = if let Some(name) = self.function.find_generic(value) {
            format!(
                "`{key}` cannot use `{name}`, because settings are kept in a `static`: name the type, or use a free `const`"
            )
        } else if self.function.is_rooted_in_argument(value) {
            format!(
                "`{key}` must be a constant: to choose it at run time, keep a `Policy` in a field and write `policy = self.policy`, or build one for each call and use its `run` or `run_blocking`"
            )
        } else {
            return Ok(());
        };
        Err(Error::new_spanned(value, message))
    }
}

fn one_or_several(value: &Expr) -> Vec<&Expr> {
    match bare(value) {
        Expr::Array(list) => list.elems.iter().collect(),
        _ => vec![value],
    }
}

/// Whether the entry is `key = false`.
pub(super) fn is_off(entry: &Entry) -> bool {
    let Form::Value(value) = &entry.form else {
        return false;
    };
    matches!(literal(value), Some(Lit::Bool(on)) if !on.value)
}

/// Whether the entry is `repeatable = "if_unsent"`, and not a `bool`.
fn is_if_unsent(entry: &Entry) -> Result<bool> {
    let Form::Value(value) = &entry.form else {
        return Ok(false);
    };
    let message = match (literal(value), bare(value)) {
        (Some(Lit::Str(text)), _) if text.value() == "if_unsent" => return Ok(true),
        (None, Expr::Path(path)) if path.path.is_ident("if_unsent") => {
            r#"this value goes in quotes: write `repeatable = "if_unsent"`"#
        }
        (None | Some(Lit::Bool(_)), _) => return Ok(false),
        (Some(_), _) => r#"`repeatable` is `true` or `false` without quotes, or `"if_unsent"`"#,
    };
    Err(Error::new_spanned(value, message))
}

fn flag(key: &str, value: &Expr) -> Result<TokenStream> {
    match literal(value) {
        None | Some(Lit::Bool(_)) => Ok(value.to_token_stream()),
        Some(_) => Err(Error::new_spanned(
            value,
            format!("`{key}` is `true` or `false`, without quotes"),
        )),
    }
}

fn count(key: &str, value: &Expr) -> Result<TokenStream> {
    let advice = match (literal(value), negated(value)) {
        (None, None) => return Ok(value.to_token_stream()),
        (Some(Lit::Int(int)), _) if int.base10_parse::<u32>().is_ok() => {
            return Ok(value.to_token_stream());
        }
        (Some(Lit::Str(_)), _) => "a whole number, without quotes",
        _ => "a whole number, from 1 to `u32::MAX`",
    };
    Err(Error::new_spanned(value, format!("`{key}` takes {advice}")))
}

fn float(key: &str, value: &Expr) -> Result<TokenStream> {
    let sign = negated(value).map(|_| quote!(-));
    match literal(negated(value).unwrap_or(value)) {
        None | Some(Lit::Float(_)) => Ok(value.to_token_stream()),
        Some(Lit::Int(int)) => {
            let number = int.base10_parse::<f64>()?;
            if !number.is_finite() {
                return Err(Error::new_spanned(
                    value,
                    format!("`{key}` is too large for an `f64`"),
                ));
            }
            let mut float = Literal::f64_suffixed(number);
            float.set_span(Span::call_site().located_at(int.span()));
            Ok(quote!(#sign #float))
        }
        Some(_) => Err(Error::new_spanned(
            value,
            format!("`{key}` takes a number, without quotes"),
        )),
    }
}

fn negated(value: &Expr) -> Option<&Expr> {
    match bare(value) {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => Some(&unary.expr),
        _ => None,
    }
}
