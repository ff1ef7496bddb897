//! Writing the impl.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, GenericParam, Generics, parse_quote};

use super::attr::{self, Mark};
use super::model::{Field, Input, Variant};
use crate::syntax::{Extent, Runtime, find_ident, local};

pub(super) fn classify(input: &Input<'_>) -> TokenStream {
    let Input { item, runtime, .. } = input;
    let (name, support) = (&item.ident, runtime.support());
    let generics = bounded_generics(input);
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let verdicts = input.variants.iter().map(|v| verdict_arm(v, input));
    let markers = input.variants.iter().map(|v| marker_arm(v, runtime));
    let registration = registration(input);
    let formatter = local("formatter");
    quote! {
        #[automatically_derived]
        #[allow(deprecated)]
        impl #impl_generics #runtime::Classify for #name #type_generics #where_clause {
            fn verdict(&self) -> #runtime::Verdict {
                match *self { #(#verdicts)* }
            }

            fn __marker(&self) -> ::core::option::Option<&#support::Marker> {
                match *self { #(#markers)* }
            }

            fn __text(&self, #formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                #support::TypeQuery::of(self).__displayer()(self, #formatter)
            }
        }

        #registration
    }
}

/// The error beside an impl, so that uses of the type do not add errors of their own.
pub(super) fn stub(item: &DeriveInput, error: &Error) -> TokenStream {
    let (name, runtime) = (&item.ident, attr::runtime(&item.attrs));
    let (impl_generics, type_generics, where_clause) = item.generics.split_for_impl();
    let error = error.to_compile_error();
    quote! {
        #error

        #[automatically_derived]
        impl #impl_generics #runtime::Classify for #name #type_generics #where_clause {
            fn verdict(&self) -> #runtime::Verdict {
                #runtime::Verdict::PERMANENT
            }
        }
    }
}

/// The generics of the type, and a bound for each generic source that is asked for its verdict.
fn bounded_generics(input: &Input<'_>) -> Generics {
    let Input { item, runtime, .. } = input;
    let is_parameter = |word: &_| item.generics.type_params().any(|p| p.ident == *word);
    let is_recursive = |word: &syn::Ident| *word == item.ident || word == "Self";
    let mut generics = item.generics.clone();
    for variant in input.variants.iter().filter(|v| v.mark.is_none()) {
        if let Some(inner) = variant.inner.as_ref().filter(|inner| inner.is_source)
            && let ty = inner.field.value_type()
            && find_ident(ty, &is_parameter).is_some()
            && find_ident(ty, &is_recursive).is_none()
        {
            let bounds = &mut generics.make_where_clause().predicates;
            bounds.push(parse_quote!(#ty: #runtime::Classify));
        }
    }
    generics
}

fn arm<'a>(
    variant: &Variant<'_>,
    fields: impl IntoIterator<Item = &'a Field<'a>>,
    value: &TokenStream,
) -> TokenStream {
    let name = variant.name.iter();
    let bind = |Field {
                    member, binding, ..
                }: &Field<'_>| quote!(#member: ref #binding,);
    let fields = fields.into_iter().map(bind);
    quote!(Self #(::#name)* { #(#fields)* .. } => #value,)
}

fn verdict_arm(variant: &Variant<'_>, input: &Input<'_>) -> TokenStream {
    let runtime = &input.runtime;
    let permanent = quote!(#runtime::Verdict::PERMANENT);
    match (&variant.mark, &variant.inner) {
        (Some(Mark::Transient { not_carried_out }), _) => {
            let proof = proof(*not_carried_out);
            arm(variant, [], &quote!(#runtime::Verdict::TRANSIENT #proof))
        }
        (Some(Mark::Permanent), _) | (None, None) => arm(variant, [], &permanent),
        (
            Some(Mark::Throttled {
                self_imposed,
                not_carried_out,
                retry_after,
            }),
            _,
        ) => {
            let field = variant.retry_after.as_ref();
            let verdict = throttled(*self_imposed, retry_after.as_ref(), field, runtime);
            let proof = proof(*not_carried_out);
            arm(variant, field, &quote!(#verdict #proof))
        }
        (Some(Mark::With(function)), _) => {
            let fields = variant.fields.iter().map(|field| &field.binding);
            let arguments = quote!(self, (#(#fields,)*), #function);
            let verdict = Extent::of(function).call(runtime, "With::verdict", &arguments);
            arm(variant, &variant.fields, &verdict)
        }
        (None, Some(inner)) => {
            let (binding, ty) = (&inner.field.binding, inner.field.value_type());
            let support = runtime.support();
            let verdict = if inner.is_source {
                quote!(<#ty as #support::Source>::verdict(#binding))
            } else {
                let held = quote!(#support::TypeQuery::of(#binding).__verdict(#binding).unwrap_or(#permanent));
                // A wrapper of a response keeps an Ok verdict, and an error does not.
                match static_type(input) {
                    Some(own) => quote!(#support::TypeQuery::<#own>::NEW.__holding(#held)),
                    None => held,
                }
            };
            let verdict = if_present(&inner.field, verdict, &permanent);
            arm(variant, [&inner.field], &verdict)
        }
    }
}

fn proof(not_carried_out: bool) -> Option<TokenStream> {
    not_carried_out.then(|| quote!(.not_carried_out()))
}

fn throttled(
    self_imposed: bool,
    fixed_wait: Option<&TokenStream>,
    field: Option<&Field<'_>>,
    runtime: &Runtime,
) -> TokenStream {
    let mut verdict = if self_imposed {
        quote!(#runtime::Verdict::refused())
    } else {
        quote!(#runtime::Verdict::throttled())
    };
    if let Some(wait) = fixed_wait {
        verdict = quote!(#verdict.after({
            const __RETRY_AFTER: ::core::time::Duration = #wait;
            __RETRY_AFTER
        }));
    }
    if let Some(Field { binding, ty, .. }) = field {
        let support = runtime.support();
        verdict = quote!(<#ty as #support::RetryAfter>::apply(#binding, #verdict));
    }
    verdict
}

/// No mark can hide the library's own refusal, so every wrapped value is asked.
fn marker_arm(variant: &Variant<'_>, runtime: &Runtime) -> TokenStream {
    let none = quote!(::core::option::Option::None);
    let Some(inner) = &variant.inner else {
        return arm(variant, [], &none);
    };
    let (binding, support) = (&inner.field.binding, runtime.support());
    let marker = quote!(#support::TypeQuery::of(#binding).__finder()(#binding));
    let marker = if_present(&inner.field, marker, &none);
    arm(variant, [&inner.field], &marker)
}

fn if_present(field: &Field<'_>, value: TokenStream, absent: &TokenStream) -> TokenStream {
    let binding = &field.binding;
    match field.optional() {
        Some(_) => quote!(#binding.as_ref().map_or(#absent, |#binding| #value)),
        None => value,
    }
}

/// The type with each lifetime `'static`, or none if it has other parameters. Only such
/// a type can be asked whether it is an error with no bounds that it may lack.
fn static_type(input: &Input<'_>) -> Option<TokenStream> {
    let lifetime = |parameter: &GenericParam| match parameter {
        GenericParam::Lifetime(_) => Some(quote!('static)),
        _ => None,
    };
    let parameters = input.item.generics.params.iter();
    let lifetimes = parameters.map(lifetime).collect::<Option<Vec<_>>>()?;
    let name = &input.item.ident;
    Some(quote!(#name<#(#lifetimes),*>))
}

/// Lets the type be found in an erased error. Only `'static` types can be erased,
/// so lifetimes are no obstacle, but other parameters are.
fn registration(input: &Input<'_>) -> Option<TokenStream> {
    let (own, support) = (static_type(input)?, input.runtime.support());
    Some(quote! {
        #[allow(deprecated)]
        const _: () = {
            #support::inventory::submit! {
                #support::Registered::new(
                    |__link| #support::TypeQuery::<#own>::NEW.__downcast(__link),
                    #support::marker_in::<#own>,
                )
            }
        };
    })
}
