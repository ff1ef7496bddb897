//! A method that `#[async_trait]` has already turned into `Box::pin(async move { ... })`.

use proc_macro2::{Group, TokenStream};
use quote::{ToTokens, quote};
use syn::{
    Block, Expr, ExprCall, GenericArgument, Local, Pat, PathArguments, ReturnType, Signature, Stmt,
    Type, TypeParamBound,
};

use super::{function, tokens};
use crate::syntax::{bare_type, find_ident, type_argument};

pub(super) struct Boxed {
    pin: ExprCall,
    /// The statements before the body, which move the arguments into the future.
    prologue: Vec<Stmt>,
    output: Type,
}

impl Boxed {
    /// Splits `body` into what is around the user's body, and that body.
    pub(super) fn open(sig: &Signature, body: &Group) -> Option<(Self, Group)> {
        let output = future_output(&sig.output)?.clone();
        let block: Block = syn::parse2(tokens::keep_precedence(body.to_token_stream())).ok()?;
        let [Stmt::Expr(Expr::Call(pin), None)] = &block.stmts[..] else {
            return None;
        };
        let Some(Expr::Async(future)) = pin.args.first() else {
            return None;
        };
        let statements = &future.block.stmts;
        let (prologue, body) = match statements.iter().enumerate().find_map(result) {
            Some((index, body)) => (&statements[..index], body.to_token_stream()),
            None => (&[][..], future.block.to_token_stream()),
        };
        let boxed = Self {
            pin: pin.clone(),
            prologue: prologue.to_vec(),
            output,
        };
        Some((boxed, function::block(body).ok()?))
    }

    pub(super) fn close(&self, call: &TokenStream) -> TokenStream {
        let (pin, prologue) = (&self.pin.func, &self.prologue);
        quote!(#pin(async move { #(#prologue)* #call }))
    }

    pub(super) fn output(&self) -> &Type {
        &self.output
    }

    pub(super) fn renames_self(&self) -> bool {
        let is_self = |statement| find_ident(statement, &|word| word == tokens::SELF).is_some();
        self.prologue.iter().any(is_self)
    }

    /// The statements that bind the arguments as the user wrote them.
    pub(super) fn bindings(&mut self) -> impl Iterator<Item = &mut Local> {
        let statements = self.prologue.iter_mut();
        statements.filter_map(|statement| match statement {
            Stmt::Local(local) => Some(local),
            _ => None,
        })
    }
}

/// The body in `let __ret: T = body;`.
fn result((index, statement): (usize, &Stmt)) -> Option<(usize, &Expr)> {
    if let Stmt::Local(local) = statement
        && let Pat::Type(typed) = &local.pat
        && matches!(&*typed.pat, Pat::Ident(name) if name.ident == "__ret")
    {
        return Some((index, &local.init.as_ref()?.expr));
    }
    None
}

/// The `T` of `Pin<Box<dyn Future<Output = T>>>`.
fn future_output(returned: &ReturnType) -> Option<&Type> {
    let ReturnType::Type(_, pin) = returned else {
        return None;
    };
    if let Type::TraitObject(object) = bare_type(type_argument(type_argument(pin, 0)?, 0)?)
        && let TypeParamBound::Trait(future) = object.bounds.first()?
        && let PathArguments::AngleBracketed(arguments) = &future.path.segments.last()?.arguments
        && let GenericArgument::AssocType(output) = arguments.args.first()?
    {
        return Some(&output.ty);
    }
    None
}
