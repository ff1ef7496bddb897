//! The future of one attempt: its hooks, its permits, the body and the verdict.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};

use super::hook::{Argument, Hook, pin_output};
use super::model::Call;
use super::stream::Stream;
use crate::syntax::local;

/// A future that gives an `Outcome`.
pub(super) fn future(call: &Call<'_>) -> TokenStream {
    let (function, runtime) = (call.function, &call.runtime);
    let (support, returns) = (runtime.support(), &function.returns);
    let [unwrapped, outcome, value, result] =
        ["unwrapped", "outcome", "value", "result"].map(local);
    let (lease, copy) = (
        function.arguments.lease(runtime),
        function.arguments.copy(runtime),
    );
    let (style, plain) = (returns.style(runtime), returns.unalias(&value, runtime));
    let (body, classify) = (body(call), classify(call));

    let before_attempt = (call.before_attempt.as_ref()).map(|hook| before_attempt(hook, call));
    let admit = call.admit.as_ref().map(|hook| admit(hook, call));
    let queue = (!call.limits.is_empty()).then(|| queue(call));
    let has_steps = before_attempt.is_some() || admit.is_some() || queue.is_some();
    if !has_steps && call.classify.is_none() && call.stream.is_none() {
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
    let (latest, unwrap, classify) = match &call.stream {
        None => (None, quote!(#style.open(#plain)), classify),
        Some(stream) => {
            let classify = classify_end(&classify, call);
            (
                stream.latest(),
                read(stream, &plain, &classify, call),
                classify,
            )
        }
    };
    quote! {
        async {
            #lease #latest #copy
            #support::step::steps! {
                #before_attempt #admit #queue
                body {
                    let #value = #body.await;
                    #unwrap
                }
                classify(#result) #classify
            }
        }
    }
}

/// Reads the stream in `opened` to its end. If it is to outlive the arguments, the
/// remaining steps become a future of their own, which takes the permits.
fn read(
    stream: &Stream,
    opened: &TokenStream,
    classify: &TokenStream,
    call: &Call<'_>,
) -> TokenStream {
    let (support, style) = (
        call.runtime.support(),
        call.function.returns.style(&call.runtime),
    );
    let [reader, rest, channel, permits, result, outcome] =
        ["reader", "rest", "channel", "permits", "result", "outcome"].map(local);
    let read = stream.read(opened, call);
    let has_permits = !call.limits.is_empty();
    let reading = match has_permits {
        true => quote!(#channel.holding(&mut #permits, #reader)),
        false => quote!(#reader),
    };
    if stream.keeps_arguments(call) {
        return quote!(let #reader = #read; #style.open(#reading.await));
    }
    let take = has_permits.then(|| quote!(let mut #permits = #permits.take();));
    let release = has_permits.then(|| quote!(#support::step::release(#permits, &#outcome);));
    quote! {
        let (#reader, #channel) = (#read, #channel.share());
        #take
        #style.ended(#rest.run(async move {
            let #outcome = match #style.open(#reading.await) {
                ::core::result::Result::Ok(#result) => #classify,
                ::core::result::Result::Err(#outcome) => #outcome,
            };
            #release
            #outcome
        }).await)
    }
}

/// The `Outcome` of a stream that has ended in the local `result`. Only a hook of the
/// user's needs the type of the items.
fn classify_end(classify: &TokenStream, call: &Call<'_>) -> TokenStream {
    let ([channel, result], support) = (["channel", "result"].map(local), call.runtime.support());
    match call.classify {
        Some(_) => quote!({ #channel.outcome(#result, |#result| #classify) }),
        None => quote!({ #support::End::outcome::<(), _>(#result, |#result| #classify) }),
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
