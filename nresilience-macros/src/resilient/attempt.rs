//! The future of one attempt: its hooks, its permits, the body and the verdict.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Lifetime;

use super::hook::{Argument, Hook, pin_output};
use super::model::Call;
use crate::syntax::local;

/// A future that gives an `Outcome`.
pub(super) fn future(call: &Call<'_>) -> TokenStream {
    let (function, runtime) = (call.function, &call.runtime);
    let (support, returns) = (runtime.support(), &function.returns);
    let [opened, outcome, permits] = ["opened", "outcome", "permits"].map(local);
    let (lease, copy) = (function.arguments.lease(runtime), function.arguments.copy());

    // A failing `admit` leaves this block, so that its error is judged like the body's.
    let label = Lifetime::new("'__steps", Span::mixed_site());
    let before_attempt = call.before_attempt.as_ref();
    let before_attempt = before_attempt.map(|hook| prepare(hook, call));
    let admit = call.admit.as_ref().map(|hook| admit(hook, &label, call));
    let label = admit.is_some().then(|| quote!(#label:));
    let has_limit = !call.limits.is_empty();
    let no_permits = has_limit.then(|| quote!(let mut #permits = ::core::option::Option::None;));
    let acquire = has_limit.then(|| acquire(call));
    let release = has_limit.then(|| quote!(#support::release(#permits, &#outcome);));
    let has_steps = before_attempt.is_some() || admit.is_some() || has_limit;
    let running = has_steps.then(|| quote!(#support::step::running();));

    let (pin, body) = (pin_output(&returns.ty.to_token_stream()), function.body());
    let (value, result, judge) = (local("value"), local("result"), judge(call));
    let (style, plain) = (returns.style(runtime), returns.unalias(&value, runtime));
    let judge = quote! {
        match #opened {
            ::core::result::Result::Ok(#result) => #judge,
            ::core::result::Result::Err(#outcome) => #outcome,
        }
    };
    if !has_steps && call.classify.is_none() {
        return quote! {
            #support::bare(async { #pin #lease #copy #body }, |#value| {
                let #opened = #style.open(#plain);
                #judge
            })
        };
    }
    quote! {
        async {
            #lease #copy #before_attempt #no_permits
            let #opened = #label {
                #admit #acquire #running
                #support::step::inject!();
                let #value = async { #pin #body }.await;
                #style.open(#plain)
            };
            let #outcome = #judge;
            #release
            #outcome
        }
    }
}

/// Calls a hook that is told of the attempt, and gives its answer or an `E`.
fn ask(hook: &Hook, step: &TokenStream, answer: &str, call: &Call<'_>) -> TokenStream {
    let (function, runtime) = (call.function, &call.runtime);
    let (support, style) = (runtime.support(), function.returns.style(runtime));
    let [attempt, reply, types] = ["attempt", "reply", "style"].map(local);
    let value = function.inside(hook.call_and_await(Argument::Optional(&attempt), None, runtime));
    let extent = hook.extent();
    let answer = extent.call(runtime, answer, &reply.to_token_stream());
    quote!({
        let #attempt = #support::step::#step();
        let #reply = #value;
        let #types = #style;
        #support::Style::with(&#types, &#reply).__infer_the_same_error();
        #support::Style::own(&#types, #answer)
    })
}

fn prepare(hook: &Hook, call: &Call<'_>) -> TokenStream {
    let answer = ask(hook, &quote!(preparing), "Prepared::answer", call);
    let (error, support) = (local("error"), call.runtime.support());
    quote! {
        if let ::core::result::Result::Err(#error) = #answer {
            return #support::aborted(#support::Probe::of(&#error).__displayer(), #error);
        }
    }
}

fn admit(hook: &Hook, label: &Lifetime, call: &Call<'_>) -> TokenStream {
    let answer = ask(hook, &quote!(admitting), "Admitted::answer", call);
    let (instead, support) = (local("instead"), call.runtime.support());
    quote! {
        if let ::core::option::Option::Some(#instead) = #support::instead_of_body(#answer) {
            break #label #instead;
        }
    }
}

fn acquire(call: &Call<'_>) -> TokenStream {
    let [claims, permits, granted, error] = ["claims", "permits", "granted", "error"].map(local);
    let support = call.runtime.support();
    quote! {
        #permits = ::core::option::Option::Some(match #support::step::queueing(#claims).await {
            ::core::result::Result::Ok(#granted) => #granted,
            ::core::result::Result::Err(#error) => return #support::Outcome::library(#error),
        });
    }
}

/// The `Outcome` of the local `result`. It comes after the body, so that the
/// probes see the types behind any `impl Trait`.
fn judge(call: &Call<'_>) -> TokenStream {
    let (function, runtime) = (call.function, &call.runtime);
    let (result, support) = (local("result"), runtime.support());
    let (probe, error) = (local("probe"), local("error"));
    let outcome = match &call.classify {
        None => {
            let (value, extent) = (local("value"), function.returns.error_extent());
            let classifier = extent.call(runtime, "Classified::classifier", &TokenStream::new());
            quote! {
                let #value = #support::Probe::of_value(&#result).__judge();
                #support::classified(
                    #result,
                    #classifier,
                    (#probe.__source_refuser(), #probe.__displayer()),
                    #value,
                )
            }
        }
        Some(classify) => {
            let output = classify.extent().place(quote!(#runtime::Verdict));
            let verdict = function.inside(classify.call(&[quote!(#result)], &output, runtime));
            quote! {
                #support::Outcome::judged(
                    #result,
                    |#error| #probe.__refuser()(#error).or_else(|| #probe.__source_refuser()(#error)),
                    |#result| -> #runtime::Verdict { #verdict },
                    ::core::option::Option::Some(#probe.__displayer()),
                )
            }
        }
    };
    quote!({
        let #probe = #support::Probe::of_error(&#result);
        #outcome
    })
}
