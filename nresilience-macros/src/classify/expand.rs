//! Writing the impl.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, GenericParam, Generics, Ident, Type, parse_quote};

use super::attr::{self, Mark};
use super::model::{Field, Inner, Input, Role, Variant};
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
    let is_recursive = |word: &Ident| *word == item.ident || word == "Self";
    let mut generics = item.generics.clone();
    for variant in input.variants.iter().filter(|v| v.mark.is_none()) {
        if let Some(inner) = &variant.inner
            && let ty = inner.field.value_type()
            && names_type_parameter(ty, input)
            && find_ident(ty, &is_recursive).is_none()
        {
            let bound = match inner.role {
                Role::Source => parse_quote!(#ty: #runtime::Classify),
                Role::LenientSource if is_searched(inner, input) => {
                    parse_quote!(#ty: ::core::error::Error + 'static)
                }
                Role::LenientSource | Role::OnlyField => continue,
            };
            generics.make_where_clause().predicates.push(bound);
        }
    }
    generics
}

fn names_type_parameter(ty: &Type, input: &Input<'_>) -> bool {
    let is_parameter = |word: &_| input.item.generics.type_params().any(|p| p.ident == *word);
    find_ident(ty, &is_parameter).is_some()
}

/// Whether the registered types are searched for `inner` if it is not `Classify`. That needs a
/// `'static` type, which a generic source is bound to be unless the user has bound it otherwise.
fn is_searched(inner: &Inner<'_>, input: &Input<'_>) -> bool {
    let (ty, generics) = (inner.field.value_type(), &input.item.generics);
    let borrows = |word: &Ident| {
        generics.lifetimes().any(|p| p.lifetime.ident == *word)
            || (!generics.params.is_empty() && (word == "Self" || *word == input.item.ident))
    };
    let (parameters, bounds) = (&generics.params, &generics.where_clause);
    let is_bound = || find_ident(quote!(#parameters #bounds), &|word| word == "Classify").is_some();
    find_ident(ty, &borrows).is_none()
        && (!names_type_parameter(ty, input) || (inner.role != Role::OnlyField && !is_bound()))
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
            let verdict = if_present(&inner.field, inner_verdict(inner, input), &permanent);
            arm(variant, [&inner.field], &verdict)
        }
    }
}

fn inner_verdict(inner: &Inner<'_>, input: &Input<'_>) -> TokenStream {
    let (binding, ty) = (&inner.field.binding, inner.field.value_type());
    let (runtime, support) = (&input.runtime, input.runtime.support());
    let query = quote!(#support::TypeQuery::of(#binding));
    let ask = |searching: TokenStream| match is_searched(inner, input) {
        true => quote!(#query.#searching(#binding)),
        false => quote!(#query.__verdict(#binding)),
    };
    match inner.role {
        Role::Source => quote!(<#ty as #support::Source<_>>::verdict(#binding, #query.__how())),
        Role::LenientSource => {
            let found = ask(quote!(__verdict_of_source));
            let otherwise = match &input.otherwise {
                Some(verdict) => quote!(Some(#verdict)),
                None => quote!(None),
            };
            quote!(#support::or_otherwise(#found, ::core::option::Option::#otherwise))
        }
        Role::OnlyField => {
            let found = ask(quote!(__verdict_of_field));
            let held = quote!(#found.unwrap_or(#runtime::Verdict::PERMANENT));
            // A wrapper of a response keeps an Ok verdict, and an error does not.
            match static_type(input) {
                Some(own) => quote!(#support::TypeQuery::<#own>::NEW.__holding(#held)),
                None => held,
            }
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
