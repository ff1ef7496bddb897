//! The return type.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Error, FnArg, Lifetime, Result, ReturnType, Signature, Type, parse_quote_spanned};

use super::arguments::Loan;
use super::question_mark;
use crate::syntax::{
    Extent, Runtime, bare_type, call_indirectly, find_ident, is_named, last_segment, type_argument,
};

/// Types that are surely no alias of `Result`. The compiler judges the rest.
const NOT_RESULTS: [&str; 4] = ["Option", "Vec", "String", "bool"];

pub(super) struct Returns {
    written: Type,
    /// With `_` for each `impl Trait`, so that the body can name it.
    pub(super) ty: Type,
}

impl Returns {
    pub(super) fn new(sig: &Signature, boxed_output: Option<&Type>) -> Result<Self> {
        const MESSAGE: &str =
            "`#[resilient]` retries on errors, so the function must return a `Result<T, E>`";
        let written = match (boxed_output, &sig.output) {
            (Some(output), _) => output,
            (None, ReturnType::Type(_, ty)) => ty,
            (None, ReturnType::Default) => return Err(Error::new(sig.ident.span(), MESSAGE)),
        };
        let may_be_result = match bare_type(written) {
            Type::Path(_) => !NOT_RESULTS.iter().any(|name| is_named(written, name)),
            Type::Macro(_) => true,
            Type::Tuple(unit) if unit.elems.is_empty() && boxed_output.is_some() => {
                return Err(Error::new(sig.ident.span(), MESSAGE));
            }
            _ => false,
        };
        if !may_be_result {
            return Err(Error::new_spanned(written, MESSAGE));
        }
        let (written, ty) = (written.clone(), infer_opaque(written));
        Ok(Self { written, ty })
    }

    /// Turns `value`, of the written type, into a plain `Result`.
    pub(super) fn unalias(&self, value: &impl ToTokens, runtime: &Runtime) -> TokenStream {
        self.call("into_result", value, runtime)
    }

    /// Turns a plain `Result` into the written type.
    pub(super) fn alias(&self, result: &impl ToTokens, runtime: &Runtime) -> TokenStream {
        self.call("from_result", result, runtime)
    }

    fn call(&self, name: &str, argument: &impl ToTokens, runtime: &Runtime) -> TokenStream {
        let (returned, span) = (self.qualify(&self.ty, runtime), self.extent().start);
        let name = Ident::new(name, span);
        call_indirectly(
            &quote_spanned!(span=> #returned::#name),
            &argument.to_token_stream(),
        )
    }

    /// `<ty as Returned>`. Every use has one span, so that a type that is no
    /// `Result` is reported once.
    fn qualify(&self, ty: &Type, runtime: &Runtime) -> TokenStream {
        let span = self.extent().start;
        let support = runtime.support_at(span);
        quote_spanned!(span=> <#ty as #support::Returned<_, _>>)
    }

    /// A value that knows the written error type and the one that the executor
    /// sees, which is `E` for a `Failure<E>` and otherwise the same.
    pub(super) fn style(&self, runtime: &Runtime) -> TokenStream {
        let support = runtime.support();
        if self.has_opaque_error() {
            return quote!(#support::Style::<#support::Flat, _>::NEW);
        }
        let result = self.qualify(&self.without_opaque_value(), runtime);
        let query = quote_spanned!(self.extent().start=> #result::ERROR);
        quote!(#query.__style())
    }

    /// The type, for code that could not infer an `impl Trait` in the `Ok` type and does not need to.
    pub(super) fn without_opaque_value(&self) -> Type {
        let mut ty = self.ty.clone();
        if (self.value()).is_some_and(|ok| find_ident(ok, &|word| word == "impl").is_some()) {
            ForgetValue(false).visit_type_mut(&mut ty);
        }
        ty
    }

    /// The `Ok` type as it is written, unless an alias hides it.
    pub(super) fn value(&self) -> Option<&Type> {
        type_argument(&self.written, 0)
    }

    /// The function from a `Failure<E>` to the written error type.
    pub(super) fn convert_failure(&self, runtime: &Runtime) -> TokenStream {
        if self.has_opaque_error() {
            return quote!(#runtime::Failure::flatten);
        }
        let convert = self.error_extent().path(runtime, "FromFailure::convert");
        quote!({ #convert })
    }

    /// `body`, in which `?` converts errors for a written `Failure<E>` as it would for `E`.
    pub(super) fn convert_errors(&self, body: TokenStream, runtime: &Runtime) -> TokenStream {
        let is_failure = |error: &&Type| {
            is_named(error, "Failure") && find_ident(error, &|word| word == "impl").is_none()
        };
        match type_argument(&self.written, 1).filter(is_failure) {
            Some(failure) => question_mark::convert(body, failure, runtime),
            None => body,
        }
    }

    /// An `impl Trait` is not inferred yet, and a type query would take it for a `Failure`.
    fn has_opaque_error(&self) -> bool {
        matches!(
            type_argument(&self.written, 1).map(bare_type),
            Some(Type::ImplTrait(_))
        )
    }

    fn extent(&self) -> Extent {
        Extent::of(&self.written)
    }

    /// Where to report a problem with the error type.
    pub(super) fn error_extent(&self) -> Extent {
        let is_plain = is_named(&self.written, "Result");
        let error = type_argument(&self.written, 1).filter(|_| is_plain);
        Extent::of(error.unwrap_or(&self.written))
    }

    /// The `Ok` type, if it is called `Response`.
    pub(super) fn response(&self) -> Option<&Type> {
        let is_result = last_segment(&self.ty)?
            .ident
            .to_string()
            .ends_with("Result");
        type_argument(&self.ty, 0).filter(|ok| is_result && is_named(ok, "Response"))
    }

    /// An attempt has a `&mut` argument on loan, and its result outlives the loan.
    pub(super) fn refuse_borrow_from_lent(&self, sig: &Signature) -> Result<()> {
        for borrow in Borrows::of(|found| found.visit_type_mut(&mut self.written.clone())) {
            let is_declared = |name: &Ident| {
                let mut declared = sig.generics.lifetimes();
                declared.any(|parameter| parameter.lifetime.ident == *name)
            };
            let lends = |input: &&FnArg| {
                let inner = Borrows::of(|found| found.visit_fn_arg_mut(&mut (*input).clone()));
                match &borrow.name {
                    None => !inner.is_empty(),
                    Some(name) => is_declared(name) && inner.iter().any(|b| b.name == borrow.name),
                }
            };
            let mut lenders = sig.inputs.iter().filter(lends);
            let Some(lender) = lenders.next() else {
                continue;
            };
            let is_elided_from_self = borrow.name.is_none() && matches!(lender, FnArg::Receiver(_));
            let is_only_source = is_elided_from_self || lenders.next().is_none();
            let outermost = Borrows::of(|found| found.visit_fn_arg_mut(&mut lender.clone()));
            let is_of_the_loan = borrow.name.is_none() || outermost[0].name == borrow.name;
            if is_only_source && is_of_the_loan && Loan::of_input(lender).is_some() {
                let message = "the result cannot borrow from a `&mut` argument, which the next attempt needs back: return an owned value";
                return Err(Error::new_spanned(borrow.tokens, message));
            }
        }
        Ok(())
    }
}

/// `ty` with `_` for each `impl Trait`.
pub(super) fn infer_opaque(ty: &Type) -> Type {
    let mut ty = ty.clone();
    InferOpaque.visit_type_mut(&mut ty);
    ty
}

/// Whether `ty` has a lifetime, written or elided, other than `'static`.
pub(super) fn has_lifetime(ty: &Type) -> bool {
    let borrows = Borrows::of(|found| found.visit_type_mut(&mut ty.clone()));
    (borrows.iter()).any(|borrow| borrow.name.as_ref().is_none_or(|name| name != "static"))
}

struct InferOpaque;

impl VisitMut for InferOpaque {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::ImplTrait(opaque) => *ty = parse_quote_spanned!(opaque.impl_token.span=> _),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}

/// Replaces the first type argument with `()`, and notes that it has.
struct ForgetValue(bool);

impl VisitMut for ForgetValue {
    fn visit_generic_argument_mut(&mut self, argument: &mut syn::GenericArgument) {
        if let (syn::GenericArgument::Type(ty), false) = (argument, self.0) {
            (*ty, self.0) = (syn::parse_quote!(()), true);
        }
    }
}

/// A lifetime in a type. It has no name if it is elided.
struct Borrow {
    name: Option<Ident>,
    tokens: TokenStream,
}

struct Borrows(Vec<Borrow>);

impl Borrows {
    fn of(visit: impl FnOnce(&mut Self)) -> Vec<Borrow> {
        let mut borrows = Self(Vec::new());
        visit(&mut borrows);
        borrows.0
    }

    fn elided(&mut self, tokens: impl ToTokens) {
        let tokens = tokens.into_token_stream();
        self.0.push(Borrow { name: None, tokens });
    }
}

impl VisitMut for Borrows {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        self.0.push(Borrow {
            name: Some(lifetime.ident.clone()).filter(|name| name != "_"),
            tokens: lifetime.to_token_stream(),
        });
    }

    fn visit_receiver_mut(&mut self, receiver: &mut syn::Receiver) {
        match receiver.kind {
            syn::ReceiverKind::Reference(_, None, _) => self.elided(receiver),
            _ => visit_mut::visit_receiver_mut(self, receiver),
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            // These, and the arguments of `Fn(&T)`, have elided lifetimes of their own.
            Type::FnPtr(_) => return,
            Type::Reference(reference) if reference.lifetime.is_none() => self.elided(&*reference),
            _ => {}
        }
        visit_mut::visit_type_mut(self, ty);
    }

    fn visit_path_arguments_mut(&mut self, arguments: &mut syn::PathArguments) {
        if !matches!(arguments, syn::PathArguments::Parenthesized(_)) {
            visit_mut::visit_path_arguments_mut(self, arguments);
        }
    }
}
