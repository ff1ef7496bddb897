//! The annotated function.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, GenericParam, Result, Signature, Token, Visibility};

use super::arguments::Arguments;
use super::boxed::Boxed;
use super::returns::Returns;
use super::tokens;
use crate::syntax::{bare, find_ident, root};

pub(super) struct Function {
    attrs: Vec<Attribute>,
    vis: Visibility,
    /// As written, less each `mut` that moved into the attempt.
    sig: Signature,
    /// What `#[async_trait]` put around the body.
    boxed: Option<Boxed>,
    /// Not parsed, so that the editor keeps working while it is being typed.
    body: Group,
    pub(super) arguments: Arguments,
    pub(super) returns: Returns,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attrs = Attribute::parse_outer(input)?;
        let vis = input.parse()?;
        let misplaced = input.error(
            "`#[resilient]` goes on a function: in an `impl` or a trait, put it on each method",
        );
        let mut sig: Signature = input.parse().map_err(|_| misplaced)?;
        if input.peek(Token![;]) {
            let message = "`#[resilient]` needs a body to repeat: move it to the implementation";
            return Err(Error::new(sig.ident.span(), message));
        }
        let mut body = block(input.parse()?)?;
        if find_ident(&body, &|word| word == "__tracing_attr_span").is_some() {
            let message = "write `#[instrument]` below `#[resilient]`: above it, it would move every argument into each attempt";
            return Err(Error::new(Span::call_site(), message));
        }

        let mut boxed = None;
        if sig.asyncness.is_none()
            && let Some((around, inner)) = Boxed::open(&sig, &body)
        {
            (boxed, body) = (Some(around), inner);
        }
        if let Some(constness) = &sig.constness {
            let message = "`#[resilient]` reads the clock, so the function cannot be `const`";
            return Err(Error::new(constness.span, message));
        }
        let returns = Returns::new(&sig, boxed.as_ref().map(Boxed::output))?;
        let arguments = Arguments::new(&mut sig, boxed.as_mut());
        Ok(Self {
            attrs,
            vis,
            sig,
            boxed,
            body,
            arguments,
            returns,
        })
    }
}

/// The braces of a body, which a `$body:block` fragment wraps in an invisible group.
pub(super) fn block(tokens: TokenStream) -> Result<Group> {
    match tokens.clone().into_iter().next() {
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => Ok(group),
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::None => {
            block(group.stream())
        }
        _ => Err(Error::new_spanned(tokens, "expected the function's body")),
    }
}

impl Function {
    /// Whether it blocks its thread, and is not `async`.
    pub(super) fn is_blocking(&self) -> bool {
        self.sig.asyncness.is_none() && self.boxed.is_none()
    }

    /// An attempt has a `&mut` argument on loan, so a result that outlives it cannot borrow from that.
    pub(super) fn refuse_borrow_from_lent(&self) -> Result<()> {
        self.returns.refuse_borrow_from_lent(&self.sig)
    }

    /// Statements that make an `async move` block take every argument, and not only the parts that it uses.
    pub(super) fn keep_arguments(&self) -> TokenStream {
        self.outside(self.arguments.mention())
    }

    /// The body, as an attempt runs it.
    pub(super) fn body(&self) -> TokenStream {
        // Braces of the macro's own draw no `unused_braces`.
        let mut body = self.body.clone();
        body.set_span(Span::call_site().located_at(body.span()));
        self.inside(body)
    }

    /// The user's code, with the name that `self` has inside an attempt.
    pub(super) fn inside(&self, code: impl ToTokens) -> TokenStream {
        rename_if(self.arguments.renames_self(), code)
    }

    /// The user's code, with the name that `self` has before and after the attempts.
    pub(super) fn outside(&self, code: impl ToTokens) -> TokenStream {
        rename_if(self.boxed.as_ref().is_some_and(Boxed::renames_self), code)
    }

    /// The function with `call` as its body.
    pub(super) fn with_body(&self, call: &TokenStream) -> TokenStream {
        let Self {
            attrs, vis, sig, ..
        } = self;
        let mut body = Group::new(
            Delimiter::Brace,
            match &self.boxed {
                Some(boxed) => boxed.close(call),
                None => call.clone(),
            },
        );
        // With the user's braces it is still the user's function to lints, such as `dead_code`.
        body.set_span(self.body.span());
        quote!(#(#attrs)* #vis #sig #body)
    }

    /// `Self` or a generic parameter of the function, if `code` mentions one.
    pub(super) fn find_generic(&self, code: impl ToTokens) -> Option<Ident> {
        let is_generic = |word: &Ident| {
            let mut parameters = self.sig.generics.params.iter();
            parameters.any(|parameter| match parameter {
                GenericParam::Type(parameter) => parameter.ident == *word,
                GenericParam::Const(parameter) => parameter.ident == *word,
                GenericParam::Lifetime(_) => false,
            })
        };
        find_ident(code, &|word| word == "Self" || is_generic(word))
    }

    /// Whether `value` is an argument, or a field or method call of one.
    pub(super) fn is_rooted_in_argument(&self, value: &Expr) -> bool {
        match bare(value) {
            Expr::MethodCall(call) => self.is_rooted_in_argument(&call.receiver),
            value => (root(value).and_then(|path| path.path.get_ident()))
                .is_some_and(|name| self.arguments.contains(name)),
        }
    }
}

fn rename_if(renamed: bool, code: impl ToTokens) -> TokenStream {
    if renamed {
        tokens::rename_self(code.into_token_stream())
    } else {
        code.into_token_stream()
    }
}
