//! `stream` and `resume`: the function's result is a stream, which its attempts open and read.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Expr, GenericArgument, Lit, PathArguments, Result, Type, TypeParamBound};

use super::attr::{self, Entry, Form};
use super::expand::Parts;
use super::function::Function;
use super::model::{Call, Policy};
use super::returns::{has_lifetime, infer_opaque};
use super::settings::is_off;
use crate::suggest::advice;
use crate::syntax::{Extent, bare, bare_type, call_indirectly, literal, local};

pub(super) const NOT_REPEATABLE: &str =
    "`resume` runs the body again after it has given items, which needs `repeatable = true`";

pub(super) struct Stream {
    returned: Returned,
    /// Whether its type can hold a borrow.
    may_borrow: bool,
    pub(super) resume: Option<Resume>,
}

/// How the `Ok` type is written.
enum Returned {
    /// As `impl Stream`, with its `Item` if that is there.
    Opaque(Option<Type>),
    Boxed(Type),
}

pub(super) struct Resume {
    /// The argument that takes the checkpoint.
    argument: Ident,
    of_item: Expr,
    /// Whether the policy decides if the body is repeatable, and not the attribute.
    pub(super) inherits_repeatable: bool,
}

impl Stream {
    /// `None` if the attribute asks for no stream.
    pub(super) fn new(
        entries: &[Entry],
        policy: &Policy,
        function: &Function,
    ) -> Result<Option<Self>> {
        let find = |key: &str| (entries.iter()).find(|entry| entry.key == key && !is_off(entry));
        let refuse = |entry: &Entry, message: &str| Err(Error::new(entry.key.span(), message));
        let entry = match (find("stream"), find("resume")) {
            (None, None) => return Ok(None),
            (Some(stream), Some(_)) => {
                return refuse(
                    stream,
                    "`resume` already makes it a stream: remove `stream`",
                );
            }
            (Some(stream), None) if !is_on(stream) => {
                return refuse(
                    stream,
                    "`stream` takes nothing: write `stream`, or to reopen it after a failure, `resume(after = |item| ...)`",
                );
            }
            (Some(entry), None) | (None, Some(entry)) => entry,
        };
        if function.is_blocking() {
            return refuse(entry, &format!("`{}` needs an `async` function", entry.key));
        }
        if let Some(ceiling) = find("ceiling") {
            return refuse(
                ceiling,
                "a `ceiling` gives up on a slow attempt, and that of a stream lasts as long as it is read: use `idle_timeout`",
            );
        }
        if let Some(fallback) = find("fallback") {
            return refuse(
                fallback,
                "a stream has no `fallback`, since it can fail after the function has returned: handle the error where it is read",
            );
        }
        let resume = find("resume").map(|entry| Resume::new(entry, entries, policy, function));
        Ok(Some(Self {
            resume: resume.transpose()?,
            returned: Returned::new(function)?,
            may_borrow: function.returns.value().is_some_and(may_borrow),
        }))
    }

    /// Whether the whole call moves into the stream, with the arguments. Otherwise only
    /// the rest of its last attempt does.
    pub(super) fn keeps_arguments(&self, call: &Call<'_>) -> bool {
        let arguments = &call.function.arguments;
        self.resume.is_some()
            || matches!(&call.policy, Policy::Shared(policy) if !policy.is_static())
            || call.limits.iter().any(|claim| !claim.limiter.is_static())
            || (call.classify.as_ref()).is_some_and(|hook| hook.mentions(arguments))
            || (arguments.first_lent().is_some() && self.may_borrow)
    }

    /// The body of the function.
    pub(super) fn expand(&self, parts: &Parts, call: &Call<'_>) -> TokenStream {
        let [consumer, channel, result] = ["consumer", "channel", "result"].map(local);
        let (make, start) = (self.channel(call), self.start(parts, call));
        let returned = match &self.returned {
            Returned::Opaque(_) => quote!(#result),
            Returned::Boxed(ty) => {
                let stream = local("stream");
                let written = boxed(
                    ty,
                    "from_same",
                    &quote!(::std::boxed::Box::pin(#stream)),
                    call,
                );
                quote!(::core::result::Result::map(#result, |#stream| #written))
            }
        };
        quote! {
            let #consumer = #make;
            let #channel = #consumer.share();
            #start
            #returned
        }
    }

    /// What carries the items, and knows their type.
    fn channel(&self, call: &Call<'_>) -> TokenStream {
        let written = quote!(::core::marker::PhantomData);
        let (item, inferred, span) = match &self.returned {
            Returned::Opaque(Some(item)) => (
                infer_opaque(item).into_token_stream(),
                written,
                Extent::of(item).start,
            ),
            Returned::Opaque(None) => (
                quote!(::core::result::Result<_, _>),
                written,
                Span::call_site(),
            ),
            Returned::Boxed(ty) => {
                let span = Extent::of(ty).start;
                (
                    quote_spanned!(span=> _),
                    boxed(ty, "item", &TokenStream::new(), call),
                    span,
                )
            }
        };
        let (support, returned) = (
            call.runtime.support_at(span),
            call.function.returns.without_opaque_value(),
        );
        let make = quote_spanned!(span=> <#item as #support::StreamItem<_, _, #returned>>::channel);
        call_indirectly(&make, &inferred)
    }

    /// Binds the local `result` to the stream, or to why there is none.
    fn start(&self, parts: &Parts, call: &Call<'_>) -> TokenStream {
        let [consumer, future, rest, result] = ["consumer", "future", "rest", "result"].map(local);
        let Parts {
            prepare,
            execution,
            finish,
        } = parts;
        if self.keeps_arguments(call) {
            let (keep, first_item) = (call.function.keep_arguments(), self.resume.is_none());
            let whole = parts.in_order(call);
            return quote! {
                let #future = async move { #keep #whole };
                let #result = #consumer.start(#future, #first_item).await;
            };
        }
        let support = call.runtime.support();
        quote! {
            let #rest = <#support::Rest<_> as ::core::default::Default>::default();
            #prepare
            let #result = #consumer.start_and_detach(#execution, &#rest, |#result| { #finish }).await;
        }
    }

    /// Before the first attempt: makes the argument the first checkpoint.
    pub(super) fn first_checkpoint(&self, call: &Call<'_>) -> Option<TokenStream> {
        let (argument, support) = (&self.resume.as_ref()?.argument, call.runtime.support());
        let checkpoint = local("checkpoint");
        Some(quote!(let #checkpoint = #support::Checkpoint::new(#argument);))
    }

    /// Binds the argument to the latest checkpoint, for the rest of a block.
    pub(super) fn latest(&self) -> Option<TokenStream> {
        let (argument, checkpoint) = (&self.resume.as_ref()?.argument, local("checkpoint"));
        let checkpoint = Extent::of(argument).place(checkpoint);
        Some(quote_spanned!(Extent::of(argument).generated()=> let #argument = #checkpoint.get();))
    }

    /// A future that reads the stream in `opened`, the body's result, and gives how it ended.
    pub(super) fn read(&self, opened: &TokenStream, call: &Call<'_>) -> TokenStream {
        let [channel, checkpoint, value] = ["channel", "checkpoint", "value"].map(local);
        let support = call.runtime.support();
        let opened = match &self.returned {
            Returned::Opaque(_) => opened.clone(),
            Returned::Boxed(ty) => {
                let same = boxed(ty, "to_same", &quote!(#value), call);
                quote!(::core::result::Result::map(#opened, |#value| #same))
            }
        };
        let checkpoints = match &self.resume {
            None => quote!(#support::NoCheckpoints),
            Some(resume) => {
                let (extent, of_item) = (
                    Extent::of(&resume.of_item),
                    call.function.inside(&resume.of_item),
                );
                let of_item = extent.group(quote!(#channel.of_item(#of_item)));
                let convert = extent.call(&call.runtime, "IntoArgument::convert", &quote!(#value));
                quote!(#checkpoint.following(#of_item, |#value| #convert))
            }
        };
        quote!(#channel.read(#opened, #checkpoints))
    }
}

/// Calls a function of `<ty as BoxedStream>`. Every use has one span, so that a wrong type is reported once.
fn boxed(ty: &Type, function: &str, argument: &TokenStream, call: &Call<'_>) -> TokenStream {
    let span = Extent::of(ty).start;
    let (support, ty) = (call.runtime.support_at(span), infer_opaque(ty));
    let function = Ident::new(function, span);
    call_indirectly(
        &quote_spanned!(span=> <#ty as #support::BoxedStream<_, _>>::#function),
        argument,
    )
}

/// Whether `ty` has a lifetime other than `'static`, or is an `impl Trait` that does not rule one out.
fn may_borrow(ty: &Type) -> bool {
    let is_closed = |bound: &TypeParamBound| match bound {
        TypeParamBound::Lifetime(lifetime) => lifetime.ident == "static",
        bound => matches!(bound, TypeParamBound::PreciseCapture(_)),
    };
    has_lifetime(ty)
        || matches!(bare_type(ty), Type::ImplTrait(it) if !it.bounds.iter().any(is_closed))
}

/// Whether the entry is `key` or `key = true`.
fn is_on(entry: &Entry) -> bool {
    match &entry.form {
        Form::Bare => true,
        Form::Value(value) => matches!(literal(value), Some(Lit::Bool(on)) if on.value),
        Form::List(_) => false,
    }
}

impl Returned {
    fn new(function: &Function) -> Result<Self> {
        const MESSAGE: &str = "with `stream` or `resume` the function must return `Result<impl Stream<Item = Result<T, E>>, E>`";
        let returns = &function.returns;
        let value = (returns.value()).ok_or_else(|| Error::new_spanned(&returns.ty, MESSAGE))?;
        let Type::ImplTrait(opaque) = bare_type(value) else {
            return Ok(Self::Boxed(value.clone()));
        };
        let mut traits = opaque.bounds.iter().filter_map(|bound| match bound {
            TypeParamBound::Trait(bound) => bound.path.segments.last(),
            _ => None,
        });
        let stream = traits.find(|name| name.ident.to_string().contains("Stream"));
        let stream = stream.ok_or_else(|| Error::new_spanned(value, MESSAGE))?;
        let PathArguments::AngleBracketed(arguments) = &stream.arguments else {
            return Ok(Self::Opaque(None));
        };
        let item = arguments.args.iter().find_map(|argument| match argument {
            GenericArgument::AssocType(item) if item.ident == "Item" => Some(item.ty.clone()),
            _ => None,
        });
        Ok(Self::Opaque(item))
    }
}

impl Resume {
    fn new(entry: &Entry, entries: &[Entry], policy: &Policy, function: &Function) -> Result<Self> {
        const EXAMPLE: &str = "|event: &Event| Some(event.id)";
        let named = match &entry.form {
            Form::List(tokens) => attr::parse(tokens.clone())?,
            Form::Bare | Form::Value(_) => Vec::new(),
        };
        let [named] = &named[..] else {
            let message = format!(
                "`resume` names one argument, and gives its value after an item, as in `resume(after = {EXAMPLE})`"
            );
            return Err(Error::new(entry.key.span(), message));
        };
        let argument =
            argument(&named.key, function).map_err(|it| Error::new(named.key.span(), it))?;
        let of_item = named.value(EXAMPLE)?;
        let is_wrong = match bare(of_item) {
            Expr::Closure(closure) => closure.inputs.len() != 1 || closure.asyncness.is_some(),
            other => literal(other).is_some(),
        };
        if is_wrong {
            let message = format!(
                "a checkpoint comes from a function of one item that is not async, as in `{EXAMPLE}`"
            );
            return Err(Error::new_spanned(of_item, message));
        }

        let repeatable = entries.iter().find(|entry| entry.key == "repeatable");
        let refuse =
            |span: Span, advice| Err(Error::new(span, format!("{NOT_REPEATABLE}: {advice}")));
        match (repeatable, policy) {
            (
                Some(
                    written @ Entry {
                        form: Form::Value(value),
                        ..
                    },
                ),
                _,
            ) if literal(value).is_some() && !is_on(written) => {
                refuse(written.key.span(), "remove `repeatable`, or use `stream`")
            }
            (None, Policy::Preset(preset)) if preset == "database" => refuse(
                entry.key.span(),
                r#"the "database" preset is not, so write that if the body only reads"#,
            ),
            _ => Ok(Self {
                argument,
                of_item: of_item.clone(),
                inherits_repeatable: repeatable.is_none(),
            }),
        }
    }
}

/// The argument that `resume` calls `name`, or why there is none.
fn argument(name: &Ident, function: &Function) -> std::result::Result<Ident, String> {
    let arguments = &function.arguments;
    let candidates: Vec<_> = arguments.names().filter(|name| *name != "self").collect();
    match candidates.iter().find(|candidate| **candidate == name) {
        Some(_) if arguments.is_lent(name) => Err(format!(
            "`{name}` holds a `&mut`, and a checkpoint is owned and `Clone`: take it by value"
        )),
        Some(&argument) => Ok(argument.clone()),
        None if candidates.is_empty() => Err(format!(
            "`resume` names the argument that takes the checkpoint: give the function one, such as `{name}: Option<u64>`"
        )),
        None => {
            let names: Vec<_> = candidates.iter().map(ToString::to_string).collect();
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let advice = advice(&name.to_string(), &names, '`');
            Err(format!(
                "the function has no argument `{name}` to resume from: {advice}"
            ))
        }
    }
}
