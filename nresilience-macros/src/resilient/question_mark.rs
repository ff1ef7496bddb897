//! Letting `?` convert errors in the body of a function that returns `Failure<E>`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprBlock, Item, Macro, MacroDelimiter, Token, Type};

use crate::syntax::{Runtime, local};

/// `body` with a conversion before each `?` that returns from it. A body that does
/// not parse is left as it is.
pub(super) fn convert(body: TokenStream, failure: &Type, runtime: &Runtime) -> TokenStream {
    let Ok(mut block) = syn::parse2::<ExprBlock>(body.clone()) else {
        return body;
    };
    let mut converter = Converter {
        failure,
        runtime,
        converted: 0,
    };
    converter.visit_expr_block_mut(&mut block);
    match converter.converted {
        0 => body,
        _ => block.into_token_stream(),
    }
}

struct Converter<'a> {
    failure: &'a Type,
    runtime: &'a Runtime,
    converted: usize,
}

impl Converter<'_> {
    /// The branches of a `select!`, with the expression after each `=>` converted.
    fn branches(&mut self, input: ParseStream<'_>) -> syn::Result<TokenStream> {
        let mut branches = TokenStream::new();
        while !input.is_empty() {
            let Some(arrow) = input.parse::<Option<Token![=>]>>()? else {
                input.parse::<TokenTree>()?.to_tokens(&mut branches);
                continue;
            };
            // As in a `match`, a block needs no comma to part it from the next pattern.
            let mut handler = Expr::parse_with_earlier_boundary_rule(input)?;
            self.visit_expr_mut(&mut handler);
            arrow.to_tokens(&mut branches);
            handler.to_tokens(&mut branches);
        }
        Ok(branches)
    }
}

impl VisitMut for Converter<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        // A `?` in one of these returns from it, and not from the function.
        if let Expr::Closure(_) | Expr::Async(_) | Expr::TryBlock(_) | Expr::Const(_) = expr {
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Try(question) = expr {
            let (operand, failure) = (&question.expr, self.failure);
            let (value, support) = (local("value"), self.runtime.support());
            let span = Span::call_site().located_at(question.question_token.span);
            // As in `?` itself, a `match` keeps the operand's temporaries alive.
            *question.expr = Expr::Verbatim(quote_spanned! {span=>
                (match (#operand) {
                    #value => #support::operand::<_, #failure>(&#value).__convert(#value),
                })
            });
            self.converted += 1;
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}

    /// Only a `select!`, and a macro that is written like a call, such as `format!`, are
    /// taken to evaluate their code in place.
    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let name = call.path.segments.last().map(|last| &last.ident);
        if name.is_some_and(|name| name == "select" || name == "select_biased") {
            let before = self.converted;
            if let Ok(branches) =
                call.parse_body_with(|input: ParseStream<'_>| self.branches(input))
                && self.converted > before
            {
                call.tokens = branches;
            }
        } else if !matches!(call.delimiter, MacroDelimiter::Brace(_))
            && let Ok(mut arguments) =
                call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            let before = self.converted;
            for argument in &mut arguments {
                self.visit_expr_mut(argument);
            }
            if self.converted > before {
                call.tokens = arguments.into_token_stream();
            }
        }
    }
}
