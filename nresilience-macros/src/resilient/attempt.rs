//! The future of one attempt: its hooks, its permits, the body and the verdict.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};

use super::hook::{Argument, Hook, pin_output};
use super::model::Call;
use crate::syntax::local;

/// A future that gives an `Outcome`.
pub(super) fn future(call: &Call<'_>) -> TokenStream {
    let (function, runtime) = (call.function, &call.runtime);
    let (support, returns) = (runtime.support(), &function.returns);
    let [unwrapped, outcome, value, result] =
        ["unwrapped", "outcome", "value", "result"].map(local);
    let (lease, copy) = (function.arguments.lease(runtime), function.arguments.copy());
    let (style, plain) = (returns.style(runtime), returns.unalias(&value, runtime));
    let (body, classify) = (body(call), classify(call));

    let before_attempt = (call.before_attempt.as_ref()).map(|hook| before_attempt(hook, call));
    let admit = call.admit.as_ref().map(|hook| admit(hook, call));
    let queue = (!call.limits.is_empty()).then(|| queue(call));
    if before_attempt.is_none() && admit.is_none() && queue.is_none() && call.classify.is_none() {
        return quote! {
            #support::body_only(async { #lease #copy #body }, |#value| {
                let #unwrapped = #style.open(#plain);
                match #unwrapped {
                    ::core::result::Result::Ok(#result) => #classify,
                    ::core::result::Result::Err(#outcome) => #outcome,
                }
            })
        };
    }
    let permits = local("permits");
    let body = match queue {
        Some(_) => quote!(#support::step::holding(&mut #permits, async { #body })),
        None => quote!(async { #body }),
    };
    quote! {
        async {
            #lease #copy
            #support::step::steps! {
                #before_attempt #admit #queue
                body {
                    let #value = #body.await;
                    #style.open(#plain)
                }
                classify(#result) #classify
            }
        }
    }
}

/// The user's body, as the statements of an `async` block.
fn body(call: &Call<'_>) -> TokenStream {
    let (function, support) = (call.function, call.runtime.support());
    let (pin, body) = (
        pin_output(&function.returns.ty.to_token_stream()),
        function
            .returns
            .convert_errors(function.body(), &call.runtime),
    );
    match function.is_blocking() {
        // In a closure, so that it cannot await.
        true => quote!(#support::once(|| { #pin #body })),
        false => quote!(#pin #body),
    }
}

/// Calls a hook that is told of the attempt, and gives its answer or an `E`.
fn ask(hook: &Hook, answer: &str, call: &Call<'_>) -> TokenStream {
    let (function, runtime) = (call.function, &call.runtime);
    let (support, style) = (runtime.support(), function.returns.style(runtime));
    let [attempt, reply, types] = ["attempt", "reply", "style"].map(local);
    let value = function.inside(hook.call_and_await(Argument::Optional(&attempt), None, runtime));
    let extent = hook.extent();
    let answer = extent.call(runtime, answer, &reply.to_token_stream());
    quote!({
        let #reply = #value;
        let #types = #style;
        #support::Style::with(&#types, &#reply).__infer_the_same_error();
        #support::Style::own(&#types, #answer)
    })
}

fn before_attempt(hook: &Hook, call: &Call<'_>) -> TokenStream {
    let answer = ask(hook, "Prepared::answer", call);
    let ([attempt, error], support) = (["attempt", "error"].map(local), call.runtime.support());
    let aborted = quote!(#support::aborted(#support::TypeQuery::of(&#error).__displayer(), #error));
    quote!(before_attempt(#attempt) { ::core::result::Result::map_err(#answer, |#error| #aborted) })
}

fn admit(hook: &Hook, call: &Call<'_>) -> TokenStream {
    let (attempt, answer) = (local("attempt"), ask(hook, "Admitted::answer", call));
    quote!(admit(#attempt) #answer)
}

fn queue(call: &Call<'_>) -> TokenStream {
    let ([claims, permits], support) = (["claims", "permits"].map(local), call.runtime.support());
    quote!(queue(#permits) { #support::step::acquire(#claims).await })
}

/// The ways to find the library's error in the type that `query` asks about.
pub(super) fn finders(query: &Ident) -> TokenStream {
    quote!([#query.__finder(), #query.__source_finder()])
}

/// The `Outcome` of the local `result`. It comes after the body, so that the
/// type queries see the types behind any `impl Trait`.
fn classify(call: &Call<'_>) -> TokenStream {
    let (function, runtime) = (call.function, &call.runtime);
    let (result, support) = (local("result"), runtime.support());
    let (query, error) = (local("query"), local("error"));
    let outcome = match &call.classify {
        None => {
            let (value, extent) = (local("value"), function.returns.error_extent());
            let classifier =
                extent.call(runtime, "Classified::classifier", &quote!(#query.__how()));
            quote! {
                let #value = #support::TypeQuery::of_value(&#result).__judge();
                #support::classified(
                    #result,
                    #classifier,
                    (#query.__source_finder(), #query.__displayer()),
                    #value,
                )
            }
        }
        Some(classify) => {
            let finders = finders(&query);
            let output = classify.extent().place(quote!(#runtime::Verdict));
            let verdict = function.inside(classify.call(&[quote!(#result)], &output, runtime));
            quote! {
                #support::Outcome::new(
                    #result,
                    |#error| #support::find_marker(#error, #finders)?.refusal(),
                    |#result| -> #runtime::Verdict { #verdict },
                    ::core::option::Option::Some(#query.__displayer()),
                )
            }
        }
    };
    quote!({
        let #query = #support::TypeQuery::of_error(&#result);
        #outcome
    })
}
