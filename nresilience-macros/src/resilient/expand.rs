//! The new body of the function: the plan, the operation, and the way out.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::LitStr;

use super::attempt;
use super::hook::Argument;
use super::model::{Call, Policy, hedge_conflict};
use super::shared::Shared;
use super::stream::{NOT_REPEATABLE, Stream};
use crate::syntax::{Extent, local};

pub(super) fn function(call: &Call<'_>) -> TokenStream {
    let parts = Parts::new(call);
    call.function.with_body(&match &call.stream {
        Some(stream) => stream.expand(&parts, call),
        None => parts.in_order(call),
    })
}

/// The code of a call.
pub(super) struct Parts {
    /// The statements before it.
    pub(super) prepare: TokenStream,
    /// Its future.
    pub(super) execution: TokenStream,
    /// What turns the output of that, the local `result`, into the written result.
    pub(super) finish: TokenStream,
}

impl Parts {
    fn new(call: &Call<'_>) -> Self {
        let (function, support) = (call.function, call.runtime.support());
        let [operation_name, kept, channel] = ["operation", "kept", "channel"].map(local);
        let (response, (policy, plan), claims) = (check_response(call), plan(call), claims(call));
        let lend = function.arguments.lend(&call.runtime);
        let (operation, finish) = (operation(call), finish(call));
        let body = match (&call.stream, function.arguments.first_lent()) {
            _ if function.is_blocking() => quote!(Blocking),
            (Some(stream), _) if stream.resume.is_some() => quote!(Resumable),
            (Some(_), _) => quote!(Stream),
            (None, Some(_)) => quote!(Exclusive),
            (None, None) => quote!(Plain),
        };
        let (plan, checkpoint) = match &call.stream {
            Some(stream) => (
                quote!(#channel.follow(#plan)),
                stream.first_checkpoint(call),
            ),
            None => (plan, None),
        };
        let (has_fallback, hedges) = (call.fallback.is_some(), hedges(call));
        let untyped =
            quote!(#support::UntypedCall::new(#plan, #support::BodyKind::#body, #has_fallback));
        Self {
            prepare: quote! {
                #response #policy #claims #lend #checkpoint
                let #kept = ::core::marker::PhantomData;
                let #operation_name = #operation;
            },
            execution: quote!(#support::execute(#untyped, #support::#hedges::NONE, #operation_name, #kept)),
            finish,
        }
    }

    /// Statements that make the call, and give its result.
    pub(super) fn in_order(&self, call: &Call<'_>) -> TokenStream {
        let Self {
            prepare,
            execution,
            finish,
        } = self;
        let ([result, kept], support) = (["result", "kept"].map(local), call.runtime.support());
        let finished = match call.function.is_blocking() {
            true => quote!(#support::block_on(#execution)),
            false => quote!(#execution.await),
        };
        quote! {
            #prepare
            let #result = #finished;
            let #kept = #kept;
            #finish
        }
    }
}

/// The type that keeps the call's hedges.
fn hedges(call: &Call<'_>) -> TokenStream {
    match &call.policy {
        _ if call.stream.is_some() => quote!(Hedges),
        _ if hedge_conflict(call.function, false).is_some() => quote!(NoHedges),
        Policy::Preset(_) if !call.settings.has("hedge") => quote!(HedgesIfConfigured),
        _ => quote!(Hedges),
    }
}

/// Statements that read the arguments, and then the plan as an expression. As a
/// local the plan would get a drop flag, and be copied through the stack.
fn plan(call: &Call<'_>) -> (TokenStream, TokenStream) {
    let (function, runtime, support) = (call.function, &call.runtime, call.runtime.support());
    let [policy, state] = ["policy", "state"].map(local);
    let (bind, overrides) = match &call.policy {
        Policy::Preset(constructor) => {
            let preset = preset(constructor, call);
            (quote!(let #policy = #preset;), None)
        }
        Policy::Shared(shared) => {
            let bind = shared.bind(&policy, &quote!(Policy), runtime, function);
            let named = named_static(shared, &policy, &bind, call);
            (named.unwrap_or(bind), overrides(call))
        }
    };
    let key = call.key.as_ref().map(|key| {
        let (extent, key) = (Extent::of(key), function.outside(key));
        let key = quote_spanned!(extent.generated()=> &(#key));
        let value = extent.call(runtime, "Key::state", &quote!(#key, #policy));
        quote!(let #state = #value;)
    });
    let keyed = key.is_some().then(|| quote!(.key(#state)));
    (
        quote!(#bind #key),
        quote!(#support::Plan::new(#policy) #overrides #keyed),
    )
}

/// A reference to the function's own policy.
fn preset(constructor: &Ident, call: &Call<'_>) -> TokenStream {
    let (runtime, support) = (&call.runtime, call.runtime.support());
    let start = quote!(#runtime::Policy::#constructor().__path(__path));
    let policy = match call.settings.is_empty() {
        true => quote!(#support::presets::#constructor.__path(__path)),
        false => call.settings.apply(&start, &quote!(.build())),
    };
    let link_policy = link_policy(&quote!(|| &__POLICY), call);
    quote!({
        fn __path() -> &'static ::core::primitive::str {
            static __PATH: #support::Path = #support::Path::new();
            __PATH.around(::core::any::type_name_of_val(&__path))
        }
        static __POLICY: #runtime::Policy = #policy;
        #link_policy
        &__POLICY
    })
}

fn link_policy(getter: &impl ToTokens, call: &Call<'_>) -> TokenStream {
    let support = call.runtime.support();
    quote!(#support::link_policy!(#getter);)
}

/// What only a policy with a static's name allows: listing it, and refusing its
/// settings at compile time. The list and the call reach it through one function,
/// so that a wrong name is one error.
fn named_static(
    shared: &Shared,
    policy: &Ident,
    bind: &TokenStream,
    call: &Call<'_>,
) -> Option<TokenStream> {
    let path = shared.static_path(call.function)?;
    let (runtime, support) = (&call.runtime, call.runtime.support());
    let link_policy = link_policy(&quote!(__named), call);
    let refuse = |question: TokenStream, message: String| {
        let message = LitStr::new(&message, Span::call_site());
        let kind = quote!(#support::Kind::of(|| #support::TypeQuery::of(&#path).__policy_kind()));
        let arguments = quote!(#kind.#question(&#path), #message);
        let extent = shared.extent();
        let refuse = extent.path(&call.runtime, "refuse_if");
        quote_spanned!(extent.end=> #refuse(#arguments))
    };
    let no_hedge = hedge_conflict(call.function, call.stream.is_some()).map(|message| {
        let refuse = refuse(quote!(hedges), format!("this policy hedges; {message}"));
        quote!(static __NO_HEDGE: () = #refuse;)
    });
    let resume = call.stream.as_ref().and_then(|it| it.resume.as_ref());
    let repeatable = resume.filter(|it| it.inherits_repeatable).map(|_| {
        let message = format!("{NOT_REPEATABLE}: this policy is not, so write that in the attribute if the body only reads");
        let refuse = refuse(quote!(is_unrepeatable), message);
        quote!(static __REPEATABLE: () = #refuse;)
    });
    Some(quote! {
        let #policy = {
            #[inline]
            fn __named() -> &'static #runtime::Policy { #bind #policy }
            #no_hedge #repeatable #link_policy
            __named()
        };
    })
}

fn overrides(call: &Call<'_>) -> Option<TokenStream> {
    let support = call.runtime.support();
    let start = quote!(#support::Overrides::new());
    let overrides = call.settings.apply(&start, &TokenStream::new());
    (!call.settings.is_empty()).then_some(quote!(.overrides({
        static __OVERRIDES: #support::Overrides = #overrides;
        &__OVERRIDES
    })))
}

/// Binds the local `claims`. A weight is computed once for the call.
fn claims(call: &Call<'_>) -> Option<TokenStream> {
    let (function, claims) = (call.function, local("claims"));
    let (runtime, support) = (&call.runtime, call.runtime.support());
    let (mut binds, mut weighted) = (Vec::new(), Vec::new());
    for (index, claim) in call.limits.iter().enumerate() {
        let name = local(&format!("limiter{index}"));
        let bind = (claim.limiter).bind(&name, &quote!(Limiter), runtime, function);
        // As for a policy, the list and the call reach a static through one function.
        binds.push(match claim.limiter.static_path(function) {
            Some(_) => quote! {
                let #name = {
                    #[inline]
                    fn __named() -> &'static #runtime::Limiter { #bind #name }
                    #support::link_limiter!(__named);
                    __named()
                };
            },
            None => bind,
        });
        weighted.push(match &claim.weight {
            Some(weight) => function.outside(quote!(#name.weight(#weight))),
            None => quote!(#name.weight(1)),
        });
    }
    (!binds.is_empty()).then_some(quote!(#(#binds)* let #claims = [#(#weighted),*];))
}

/// The closure that is cloned for each attempt. `on_retry` is a second way into
/// the same closure, so that it too sees the arguments that the body moves.
fn operation(call: &Call<'_>) -> TokenStream {
    let (function, runtime, support) = (call.function, &call.runtime, call.runtime.support());
    let future = attempt::future(call);
    let owned = function.arguments.owned_extent();
    let Some(on_retry) = &call.on_retry else {
        let closure = owned.place(quote!(||));
        return owned.call(runtime, "repeat", &quote!(#closure #future));
    };
    let [request, error, delay] = ["request", "error", "delay"].map(local);
    let (style, lease) = (
        function.returns.style(runtime),
        function.arguments.lease(runtime),
    );
    let hear = on_retry.call(&[quote!(#error), quote!(#delay)], &quote!(()), runtime);
    let hear = function.inside(hear);
    let latest = call.stream.as_ref().and_then(Stream::latest);
    let latest = latest.map(|bind| quote!(#[allow(unused_variables)] #bind));
    let closure = owned.place(quote!(|#request|));
    let arguments = quote! {
        #style.error_type(),
        #closure match #request {
            #support::Request::Attempt => ::core::option::Option::Some(#future),
            #support::Request::Retry(#error, #delay) => {
                #lease #latest
                let () = #hear;
                ::core::option::Option::None
            }
        }
    };
    owned.call(runtime, "repeat_with_on_retry", &arguments)
}

/// The local `result`, whose `Failure` has passed on what it knows to the library's error
/// inside it, and has then been given to `convert`.
fn complete(convert: &TokenStream, call: &Call<'_>) -> TokenStream {
    let ([result, query], support) = (["result", "query"].map(local), call.runtime.support());
    let finders = attempt::finders(&query);
    quote!({
        let #query = #support::TypeQuery::of_failure(&#result);
        #support::complete(#finders, #convert, #result)
    })
}

/// Turns the local `result` into what the function returns, or what its stream ends with.
fn finish(call: &Call<'_>) -> TokenStream {
    let (returns, runtime) = (&call.function.returns, &call.runtime);
    let [failure, value, running] = ["failure", "value", "running"].map(local);
    let Some(fallback) = &call.fallback else {
        let converted = complete(&returns.convert_failure(runtime), call);
        return match call.stream {
            Some(_) => converted,
            None => returns.alias(&converted, runtime),
        };
    };
    let (support, ty) = (runtime.support(), returns.ty.to_token_stream());
    let fallback = fallback.call_and_await(Argument::Required(&failure), Some(&ty), runtime);
    let fallback = call.function.outside(fallback);
    let succeeded = returns.alias(&quote!(::core::result::Result::Ok(#value)), runtime);
    let plain = returns.unalias(&value, runtime);
    let fell_back = returns.alias(&quote!(#running.finish(#plain)), runtime);
    let result = complete(&quote!(::core::convert::identity), call);
    quote! {
        let #failure = match #result {
            ::core::result::Result::Err(#failure) => #failure,
            ::core::result::Result::Ok(#value) => return #succeeded,
        };
        let #running = #support::Fallback::after(&#failure);
        let #value: #ty = #fallback;
        #fell_back
    }
}

/// Without its feature a response is not `Classify`, and a 503 would pass for a success.
fn check_response(call: &Call<'_>) -> Option<TokenStream> {
    let is_http = matches!(&call.policy, Policy::Preset(preset) if preset == "http");
    let response = call.function.returns.response();
    let response =
        response.filter(|_| is_http && call.classify.is_none() && call.stream.is_none())?;
    let support = call.runtime.support();
    Some(quote!(<#response as #support::Response>::check();))
}
