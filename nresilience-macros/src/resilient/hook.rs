//! Calling a hook. A closure is taken apart and its body put in place, so that
//! it borrows the function's arguments as the function's own body does.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Expr, ExprClosure, Result, ReturnType, Stmt};

use super::arguments::Arguments;
use super::attr::Entry;
use crate::syntax::{Extent, Runtime, bare, find_ident, literal, local};

pub(super) struct Hook {
    expr: Expr,
    /// Whether its function is not `async`.
    blocking: bool,
}

/// What a hook takes, and whether it may be async.
struct Shape {
    counts: &'static [usize],
    takes: &'static str,
    may_be_async: bool,
}

fn shape(key: &Ident) -> Shape {
    let (counts, takes, may_be_async): (&[_], _, _) = match key.to_string().as_str() {
        "classify" => (&[1], "the result, as in `|result| ...`", false),
        "on_retry" => (
            &[2],
            "the error and the delay, as in `|error, delay| ...`",
            false,
        ),
        "fallback" => (&[1], "the failure, as in `|failure| ...`", true),
        _ => (
            &[0, 1],
            "nothing or the attempt, as in `|attempt| ...`, and sees the function's arguments by name",
            true,
        ),
    };
    Shape {
        counts,
        takes,
        may_be_async,
    }
}

impl Hook {
    pub(super) fn new(entry: &Entry, blocking: bool) -> Result<Self> {
        let (key, shape) = (&entry.key, shape(&entry.key));
        let expr = entry.value("my_function")?;
        let message = match bare(expr) {
            Expr::Closure(closure) if !shape.counts.contains(&closure.inputs.len()) => {
                format!("`{key}` takes {}", shape.takes)
            }
            Expr::Closure(closure) if !shape.may_be_async && async_body(closure).is_some() => {
                format!("`{key}` cannot be async: to await between attempts, use `before_attempt`")
            }
            Expr::Closure(closure) if blocking && async_body(closure).is_some() => {
                format!(
                    "a function that is not `async` cannot have an async hook: make `{key}` an ordinary closure, or make the function `async`"
                )
            }
            _ if literal(expr).is_some() => {
                format!("`{key}` takes the path of a function, without quotes, or a closure")
            }
            _ => {
                return Ok(Self {
                    expr: expr.clone(),
                    blocking,
                });
            }
        };
        Err(Error::new_spanned(expr, message))
    }

    pub(super) fn extent(&self) -> Extent {
        Extent::of(&self.expr)
    }

    /// Whether it may use an argument of the function.
    pub(super) fn mentions(&self, arguments: &Arguments) -> bool {
        find_ident(&self.expr, &|word| arguments.contains(word)).is_some()
    }

    /// Calls a sync hook that returns `output`.
    pub(super) fn call(
        &self,
        arguments: &[TokenStream],
        output: &TokenStream,
        runtime: &Runtime,
    ) -> TokenStream {
        match bare(&self.expr) {
            Expr::Closure(closure) => {
                let bindings = bind(closure, arguments);
                let value = run(closure, Some(output), runtime);
                quote!({ #bindings #value })
            }
            _ => self.call_function(arguments),
        }
    }

    /// Calls a hook that may be async, and awaits it if so. `output` is what it
    /// returns, where only one type will do.
    pub(super) fn call_and_await(
        &self,
        argument: Argument<'_>,
        output: Option<&TokenStream>,
        runtime: &Runtime,
    ) -> TokenStream {
        let extent = self.extent();
        let (reply, support) = (local("reply"), runtime.support());
        let settle = |call: TokenStream| {
            if self.blocking {
                let timing = quote!(#support::TypeQuery::of(&#reply).__timing());
                let checked = extent.call(runtime, "NotAsync::check", &quote!(&#timing));
                let answer = quote!(#timing.without_waiting(#reply));
                return extent.group(quote!(let #reply = #call; #checked; #answer));
            }
            let future = extent.group(quote! {
                let #reply = #call;
                #support::TypeQuery::of(&#reply).__timing().future(#reply)
            });
            quote_spanned!(extent.end=> #future.await)
        };
        let Expr::Closure(closure) = bare(&self.expr) else {
            return settle(match argument {
                Argument::Required(value) => self.call_function(&[value.to_token_stream()]),
                Argument::Optional(value) => {
                    let function = &self.expr;
                    let function = quote_spanned!(extent.generated()=> &#function);
                    extent.call(runtime, "HookFunction::call", &quote!(#function, &#value))
                }
            });
        };
        let bindings = match argument {
            Argument::Required(value) => bind(closure, &[value.to_token_stream()]),
            Argument::Optional(value) => bind(closure, &[quote!(&#value)]),
        };
        let value = if let Some(body) = async_body(closure) {
            let declared = declared_output(closure).filter(|_| closure.asyncness.is_some());
            let pin = declared.as_ref().or(output).map(pin_output);
            quote!(async { #pin #body }.await)
        } else if is_surely_sync(&closure.body) {
            run(closure, output, runtime)
        } else {
            settle(run(closure, None, runtime))
        };
        let ascription = output.map(|output| quote!(: #output));
        quote!({ #bindings let #reply #ascription = #value; #reply })
    }

    fn call_function(&self, arguments: &[TokenStream]) -> TokenStream {
        let extent = self.extent();
        let arguments = arguments.iter().map(|argument| extent.place(argument));
        let function = match bare(&self.expr) {
            path @ Expr::Path(_) => path.to_token_stream(),
            other => quote!((#other)),
        };
        quote_spanned!(extent.end=> #function(#(#arguments),*))
    }
}

/// The one argument of a hook that may be async.
#[derive(Clone, Copy)]
pub(super) enum Argument<'a> {
    /// Passed by value.
    Required(&'a Ident),
    /// Passed by reference, if the hook takes it.
    Optional(&'a Ident),
}

/// Gives an `async` block its type before its body is checked, so that `?` and
/// coercions work in it as they do in a function.
pub(super) fn pin_output(output: &TokenStream) -> TokenStream {
    let never = local("never");
    quote! {
        if let ::core::option::Option::Some(#never) = ::core::option::Option::None::<#output> {
            return #never;
        }
    }
}

fn bind(closure: &ExprClosure, arguments: &[TokenStream]) -> TokenStream {
    let bind = |(pattern, argument)| {
        let argument = Extent::of(pattern).place(argument);
        quote!(let #pattern = #argument;)
    };
    closure.inputs.iter().zip(arguments).map(bind).collect()
}

/// Runs the body of a sync closure, with `return` and `?` confined to it.
fn run(closure: &ExprClosure, output: Option<&TokenStream>, runtime: &Runtime) -> TokenStream {
    let (body, support) = (unbraced(&closure.body), runtime.support());
    let declared = declared_output(closure);
    let output = declared.as_ref().or(output).into_iter();
    let extent = Extent::of(closure);
    let (head, body) = (extent.place(quote!(||)), extent.group(body));
    quote!(#support::once(#head #(-> #output)* #body))
}

fn declared_output(closure: &ExprClosure) -> Option<TokenStream> {
    match &closure.output {
        ReturnType::Type(_, ty) => Some(ty.to_token_stream()),
        ReturnType::Default => None,
    }
}

/// The body of `async || body` or of `|| async { body }`. Any `move` is left
/// out, since it would take the arguments from the function's body.
fn async_body(closure: &ExprClosure) -> Option<TokenStream> {
    match bare(&closure.body) {
        _ if closure.asyncness.is_some() => Some(unbraced(&closure.body)),
        Expr::Async(future) => Some(statements(&future.block.stmts)),
        _ => None,
    }
}

fn unbraced(body: &Expr) -> TokenStream {
    match bare(body) {
        Expr::Block(block) if block.label.is_none() => statements(&block.block.stmts),
        _ => body.to_token_stream(),
    }
}

/// A block with braces of the macro's own, which draw no `unused_braces`.
fn statements(statements: &[Stmt]) -> TokenStream {
    quote!({ #(#statements)* })
}

/// Whether `body` visibly ends in something other than a future. Only then can
/// it be told what type to have.
fn is_surely_sync(body: &Expr) -> bool {
    const NEVER_RETURN: [&str; 4] = ["panic", "todo", "unimplemented", "unreachable"];
    let diverges = |call: &syn::Macro| NEVER_RETURN.iter().any(|name| call.path.is_ident(name));
    let ends_sync = |block: &syn::Block| match block.stmts.last() {
        Some(Stmt::Expr(tail, None)) => is_surely_sync(tail),
        _ => true,
    };
    match bare(body) {
        Expr::Call(call) => {
            matches!(bare(&call.func), Expr::Path(f) if f.path.is_ident("Ok") || f.path.is_ident("Err"))
        }
        Expr::Block(block) => ends_sync(&block.block),
        Expr::If(branch) => ends_sync(&branch.then_branch),
        Expr::Match(choice) => choice.arms.iter().all(|arm| is_surely_sync(&arm.body)),
        Expr::Macro(call) => diverges(&call.mac),
        Expr::Lit(_) => true,
        _ => false,
    }
}
