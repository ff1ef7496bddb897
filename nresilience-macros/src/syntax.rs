//! Questions about syntax that both macros ask.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprLit, ExprPath, GenericArgument, Lit, Path, PathArguments, PathSegment, Type};

/// `expr` without parentheses, or the invisible group of a `macro_rules!` fragment.
pub(crate) fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare(&group.expr),
        Expr::Paren(paren) => bare(&paren.expr),
        _ => expr,
    }
}

/// The same for a type.
pub(crate) fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare_type(&group.elem),
        Type::Paren(paren) => bare_type(&paren.elem),
        _ => ty,
    }
}

pub(crate) fn literal(expr: &Expr) -> Option<&Lit> {
    match bare(expr) {
        Expr::Lit(ExprLit { lit, .. }) => Some(lit),
        _ => None,
    }
}

/// The `a` of a place such as `a`, `a.b[0]` or `*a.b`.
pub(crate) fn root(place: &Expr) -> Option<&ExprPath> {
    match bare(place) {
        Expr::Path(path) => Some(path),
        Expr::Field(field) => root(&field.base),
        Expr::Index(index) => root(&index.expr),
        Expr::Unary(unary) => root(&unary.expr),
        _ => None,
    }
}

pub(crate) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match bare_type(ty) {
        Type::Path(ty) => ty.path.segments.last(),
        _ => None,
    }
}

pub(crate) fn is_named(ty: &Type, name: &str) -> bool {
    last_segment(ty).is_some_and(|segment| segment.ident == name)
}

/// The `A` of `Name<'a, A, B>` for index 0, and its `B` for index 1.
pub(crate) fn type_argument(ty: &Type, index: usize) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = &last_segment(ty)?.arguments else {
        return None;
    };
    let mut types = arguments.args.iter().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    types.nth(index)
}

/// The first identifier in `tokens`, at any depth, that `wanted` accepts.
pub(crate) fn find_ident(tokens: impl ToTokens, wanted: &dyn Fn(&Ident) -> bool) -> Option<Ident> {
    let mut tokens = tokens.into_token_stream().into_iter();
    tokens.find_map(|token| match token {
        TokenTree::Ident(ident) => wanted(&ident).then_some(ident),
        TokenTree::Group(group) => find_ident(group.stream(), wanted),
        _ => None,
    })
}

/// A local variable that the user's code cannot name.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

/// The first and last token of something that the user wrote.
///
/// Spans cannot be joined on stable Rust, but the compiler joins those at the
/// ends of an expression. Generated code that starts at `start` and ends at
/// `end` therefore has its errors underline all of what the user wrote.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) start: Span,
    pub(crate) end: Span,
}

impl Extent {
    pub(crate) fn of(tokens: impl ToTokens) -> Self {
        let mut spans = tokens.into_token_stream().into_iter().map(|t| t.span());
        let start = spans.next().unwrap_or_else(Span::call_site);
        let end = spans.last().unwrap_or(start);
        Self { start, end }
    }

    /// For generated code that errors report here, and that lints leave alone.
    pub(crate) fn generated(self) -> Span {
        Span::mixed_site().located_at(self.start)
    }

    /// Generated `code`, which errors now report here. Its names resolve as before.
    pub(crate) fn place(self, code: impl ToTokens) -> TokenStream {
        let place = |mut token: TokenTree| {
            token.set_span(token.span().located_at(self.start));
            token
        };
        code.into_token_stream().into_iter().map(place).collect()
    }

    /// A block that errors report here.
    pub(crate) fn group(self, statements: TokenStream) -> TokenStream {
        quote_spanned!(self.generated()=> { #statements })
    }

    /// The path of `function` in the support module, which errors report here.
    pub(crate) fn path(self, runtime: &Runtime, function: &str) -> TokenStream {
        let (owner, name) = function.rsplit_once("::").unzip();
        let owner = owner.map(|owner| Ident::new(owner, self.start)).into_iter();
        let name = Ident::new(name.unwrap_or(function), self.end);
        let support = runtime.support_at(self.start);
        quote_spanned!(self.start=> #support #(::#owner)* :: #name)
    }

    /// A call of that function, for which a failed bound is reported here.
    pub(crate) fn call(
        self,
        runtime: &Runtime,
        function: &str,
        arguments: &TokenStream,
    ) -> TokenStream {
        call_indirectly(&self.path(runtime, function), arguments)
    }
}

/// In a plain call rustc blames a failed bound on an argument, which is generated
/// code, and suggests changes to it. Here it can only blame `function`.
pub(crate) fn call_indirectly(function: &TokenStream, arguments: &TokenStream) -> TokenStream {
    quote!(({ #function })(#arguments))
}

/// The path of the runtime crate.
#[derive(Clone)]
pub(crate) struct Runtime(TokenStream);

impl Runtime {
    pub(crate) fn new(path: Option<&Path>) -> Self {
        Self(path.map_or_else(|| quote!(::nresilience), ToTokens::to_token_stream))
    }

    /// The path that `crate = ...` gives, bare or in a string.
    pub(crate) fn parse(value: &Expr) -> syn::Result<Self> {
        match (bare(value), literal(value)) {
            (Expr::Path(path), _) => Ok(Self::new(Some(&path.path))),
            (_, Some(Lit::Str(text))) => Ok(Self::new(Some(&text.parse()?))),
            _ => Err(syn::Error::new_spanned(
                value,
                "`crate` takes the path of nresilience, as in `crate = my_platform::nresilience`",
            )),
        }
    }

    /// The path, placed at `span` for errors.
    pub(crate) fn at(&self, span: Span) -> TokenStream {
        let place = |mut token: TokenTree| {
            // `$crate` finds its crate through its span.
            let is_dollar_crate = matches!(&token, TokenTree::Ident(name) if name == "$crate");
            token.set_span(if is_dollar_crate {
                token.span().located_at(span)
            } else {
                span
            });
            token
        };
        self.0.clone().into_iter().map(place).collect()
    }

    /// The path of the hidden support module, placed at `span`.
    pub(crate) fn support_at(&self, span: Span) -> TokenStream {
        let runtime = self.at(span);
        quote_spanned!(span=> #runtime::__private)
    }

    pub(crate) fn support(&self) -> TokenStream {
        quote!(#self::__private)
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.0.to_tokens(tokens);
    }
}
