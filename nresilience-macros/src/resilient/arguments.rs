//! How each argument reaches an attempt.
//!
//! The attempt is a closure that is cloned each time, so the compiler's capture
//! analysis already shares what the body borrows and clones what it moves. Three
//! kinds of argument need help. A `mut` binding is bound again inside the
//! attempt, so that changes do not leak into the next. A `&mut` reference cannot
//! be cloned, so it waits in a cell and each attempt leases it. A
//! `tonic::Request` is not `Clone` either, so each attempt builds a copy from its parts.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FnArg, Pat, PatIdent, Receiver, ReceiverKind, Signature, Type, parse_quote};

use super::boxed::Boxed;
use super::tokens::SELF;
use crate::syntax::{Extent, Runtime, bare_type, is_named, local, type_argument};

#[derive(Default)]
pub(super) struct Arguments {
    /// Each with its `#[cfg]`s.
    names: Vec<(Ident, Vec<Attribute>)>,
    rebound: Vec<Rebound>,
    /// Those that may be a `tonic::Request`, each with its `#[cfg]`s.
    requests: Vec<(Ident, Vec<Attribute>)>,
    renames_self: bool,
    /// The arguments that the body might move, and that might not be `Clone`.
    owned: TokenStream,
}

/// An argument that each attempt binds anew.
struct Rebound {
    cfgs: Vec<Attribute>,
    /// Its name outside the attempt.
    name: Ident,
    /// What binds it inside.
    pattern: TokenStream,
    loan: Option<Loan>,
}

/// The types that hold a `&mut` which an attempt can borrow again.
#[derive(Clone, Copy)]
pub(super) enum Loan {
    Reference,
    Optional,
    Pinned,
}

impl Loan {
    fn of(ty: &Type) -> Option<Self> {
        let is_mut = |ty| matches!(bare_type(ty), Type::Reference(r) if r.mutability.is_some());
        let wraps = |name| is_named(ty, name) && type_argument(ty, 0).is_some_and(is_mut);
        (is_mut(ty).then_some(Self::Reference))
            .or_else(|| wraps("Option").then_some(Self::Optional))
            .or_else(|| wraps("Pin").then_some(Self::Pinned))
    }

    fn of_receiver(receiver: &Receiver) -> Option<Self> {
        match &receiver.kind {
            ReceiverKind::Reference(_, _, mutability) => mutability.map(|_| Self::Reference),
            ReceiverKind::Typed(_, ty) => Self::of(ty),
            _ => None,
        }
    }

    pub(super) fn of_input(input: &FnArg) -> Option<Self> {
        match input {
            FnArg::Receiver(receiver) => Self::of_receiver(receiver),
            FnArg::Typed(typed) => Self::of(&typed.ty),
        }
    }
}

impl Arguments {
    /// Takes each `mut` out of `sig`, and out of what `#[async_trait]` made of it.
    pub(super) fn new(sig: &mut Signature, boxed: Option<&mut Boxed>) -> Self {
        let mut arguments = Self::default();
        let self_is_renamed = boxed.as_ref().is_some_and(|boxed| boxed.renames_self());
        for input in &mut sig.inputs {
            if may_need_clone(input) {
                input.to_tokens(&mut arguments.owned);
            }
            match input {
                FnArg::Receiver(receiver) => arguments.receiver(receiver, self_is_renamed),
                FnArg::Typed(typed) => {
                    arguments.pattern(&mut typed.pat, Some(&typed.ty), &typed.attrs);
                }
            }
        }
        for binding in boxed.into_iter().flat_map(Boxed::bindings) {
            // A lent argument is bound again already, and may have lost its `mut` to the prologue.
            let mut rebound = arguments.rebound.iter_mut();
            if let Pat::Ident(name) = &mut binding.pat
                && let Some(lent) = rebound.find(|lent| lent.name == name.ident)
            {
                if name.ident != SELF {
                    lent.pattern = name.to_token_stream();
                }
                name.mutability = None;
            } else {
                arguments.pattern(&mut binding.pat, None, &binding.attrs);
            }
        }
        arguments
    }

    fn receiver(&mut self, receiver: &mut Receiver, is_renamed: bool) {
        let span = receiver.self_token.span;
        let (written, renamed) = (Ident::new("self", span), Ident::new(SELF, span));
        let (mutability, loan) = (receiver.mutability.take(), Loan::of_receiver(receiver));
        let is_rebound = mutability.is_some() || loan.is_some();
        self.renames_self = is_renamed || is_rebound;
        self.names.push((written.clone(), Vec::new()));
        if is_rebound {
            self.rebound.push(Rebound {
                cfgs: Vec::new(),
                pattern: quote!(#mutability #renamed),
                name: if is_renamed { renamed } else { written },
                loan,
            });
        }
    }

    fn pattern(&mut self, pattern: &mut Pat, ty: Option<&Type>, attrs: &[Attribute]) {
        let cfgs = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
        let cfgs: Vec<_> = cfgs.cloned().collect();
        if let Pat::Ident(binding) = pattern
            && ty.is_some_and(may_be_grpc_request)
            && !binding.ident.to_string().starts_with('_')
        {
            self.requests.push((binding.ident.clone(), cfgs.clone()));
        }
        match (&mut *pattern, ty.map(bare_type), ty.and_then(Loan::of)) {
            (Pat::Wild(_), ..) => {}
            (Pat::Tuple(patterns), Some(Type::Tuple(types)), _)
                if patterns.elems.len() == types.elems.len() =>
            {
                for (pattern, ty) in patterns.elems.iter_mut().zip(&types.elems) {
                    self.pattern(pattern, Some(ty), attrs);
                }
            }
            (_, _, Some(loan)) => {
                let name = match &*pattern {
                    Pat::Ident(binding) => binding.ident.clone(),
                    _ => local(&format!("argument{}", self.rebound.len())),
                };
                let written = std::mem::replace(pattern, parse_quote!(#name));
                self.names.push((name.clone(), cfgs.clone()));
                self.rebound.push(Rebound {
                    cfgs,
                    name,
                    pattern: written.into_token_stream(),
                    loan: Some(loan),
                });
            }
            _ => Bindings(self, cfgs).visit_pat_mut(pattern),
        }
    }

    pub(super) fn contains(&self, name: &Ident) -> bool {
        self.names().any(|argument| argument == name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Ident> {
        self.names.iter().map(|(name, _)| name)
    }

    /// A statement that borrows each argument. What `#[async_trait]` calls `__arg0` has been
    /// moved into its pattern.
    pub(super) fn mention(&self) -> TokenStream {
        let is_moved = |name: &Ident| {
            name.to_string()
                .strip_prefix("__arg")
                .is_some_and(|rest| rest.parse::<u32>().is_ok())
        };
        let names = self.names.iter().filter(|(name, _)| !is_moved(name));
        let allow = quote!(#[allow(clippy::used_underscore_binding)]);
        (names.map(|(name, cfgs)| quote!(#(#cfgs)* #allow let _ = &#name;))).collect()
    }

    pub(super) fn is_lent(&self, name: &Ident) -> bool {
        self.lent().any(|(_, lent, _)| lent.name == *name)
    }

    /// Where to report an argument that is moved and not `Clone`.
    pub(super) fn owned_extent(&self) -> Extent {
        Extent::of(&self.owned)
    }

    pub(super) fn renames_self(&self) -> bool {
        self.renames_self
    }

    /// Whether each attempt takes the argument called `name` for itself.
    pub(super) fn is_rebound(&self, name: &Ident) -> bool {
        let is_it = |rebound: &Rebound| rebound.name == *name;
        self.rebound.iter().any(is_it)
            || name == "self" && self.rebound.iter().any(|rebound| rebound.name == SELF)
    }

    /// The name, as written, of the first argument that holds a `&mut`.
    pub(super) fn first_lent(&self) -> Option<Ident> {
        let (_, Rebound { name, .. }, _) = self.lent().next()?;
        let name = if name == SELF {
            "self"
        } else {
            return Some(name.clone());
        };
        Some(format_ident!("{name}"))
    }

    fn lent(&self) -> impl Iterator<Item = (Ident, &Rebound, Loan)> {
        let rebound = self.rebound.iter().enumerate();
        rebound.filter_map(|(index, it)| Some((local(&format!("lent{index}")), it, it.loan?)))
    }

    /// Before the first attempt: puts each `&mut` in its cell. It is borrowed
    /// again rather than moved, so a `fallback` has it back.
    pub(super) fn lend(&self, runtime: &Runtime) -> TokenStream {
        let support = runtime.support();
        let lend = |(cell, Rebound { cfgs, name, .. }, loan): (Ident, &Rebound, Loan)| {
            let span = cell.span().located_at(name.span());
            let (bind, value) = match loan {
                Loan::Reference => (None, quote_spanned!(span=> &mut *#name)),
                _ if name == "self" => (None, quote!(#name)),
                Loan::Optional | Loan::Pinned => {
                    let bind = quote!(#(#cfgs)* let mut #name = #name;);
                    (Some(bind), reborrow(name, loan))
                }
            };
            let allow = quote!(#[allow(clippy::used_underscore_binding)]);
            let bind = bind.map(|bind| quote!(#allow #bind));
            quote!(#bind #allow #(#cfgs)* let #cell = #support::Lent::new(#value);)
        };
        self.lent().map(lend).collect()
    }

    /// Binds each `&mut` argument for the rest of a block.
    pub(super) fn lease(&self, runtime: &Runtime) -> TokenStream {
        let support = runtime.support();
        let lease = |(cell, Rebound { cfgs, pattern, .. }, loan): (Ident, &Rebound, Loan)| {
            let lease = local("lease");
            let value = reborrow(&quote!(#support::Lease::get(&mut #lease)), loan);
            quote! {
                #(#cfgs)* let mut #lease = #support::Lent::lease(&#cell);
                #(#cfgs)* #[allow(unused_variables, unused_mut)] let #pattern = #value;
            }
        };
        self.lent().map(lease).collect()
    }

    /// Binds the attempt's own copy of each request and each `mut` argument.
    pub(super) fn copy(&self, runtime: &Runtime) -> TokenStream {
        let support = runtime.support();
        let requests = (self.requests.iter())
            .map(|(name, cfgs)| quote!(#(#cfgs)* #support::copy_request!(#name);));
        let owned = self.rebound.iter().filter(|it| it.loan.is_none());
        let copy = |it: &Rebound| {
            let (cfgs, pattern, name) = (&it.cfgs, &it.pattern, &it.name);
            quote!(#(#cfgs)* let #pattern = { #name };)
        };
        requests.chain(owned.map(copy)).collect()
    }
}

/// `Request<_>`, unless its path shows it to be another crate's.
fn may_be_grpc_request(ty: &Type) -> bool {
    let Type::Path(path) = bare_type(ty) else {
        return false;
    };
    let parent = path.path.segments.iter().nth_back(1);
    is_named(ty, "Request")
        && type_argument(ty, 0).is_some()
        && parent.is_none_or(|parent| parent.ident == "tonic")
}

fn may_need_clone(input: &FnArg) -> bool {
    const CLONE: [&str; 8] = ["String", "Arc", "bool", "u32", "u64", "i32", "i64", "usize"];
    let ty = match input {
        FnArg::Typed(typed) => &typed.ty,
        FnArg::Receiver(receiver) => match &receiver.kind {
            ReceiverKind::Typed(_, ty) => ty,
            kind => return matches!(kind, ReceiverKind::Value),
        },
    };
    !matches!(bare_type(ty), Type::Reference(_)) && !CLONE.iter().any(|name| is_named(ty, name))
}

fn reborrow(place: &impl ToTokens, loan: Loan) -> TokenStream {
    match loan {
        Loan::Reference => quote!(&mut **#place),
        Loan::Optional => quote!(#place.as_mut().map(|__inner| &mut **__inner)),
        Loan::Pinned => quote!(#place.as_mut()),
    }
}

/// Notes the bindings of a pattern, and moves each `mut` into the attempt.
struct Bindings<'a>(&'a mut Arguments, Vec<Attribute>);

impl VisitMut for Bindings<'_> {
    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        let name = binding.ident.clone();
        self.0.names.push((name.clone(), self.1.clone()));
        if let Some(mutability) = binding.mutability.take() {
            let by_ref = binding.by_ref.take();
            self.0.rebound.push(Rebound {
                cfgs: self.1.clone(),
                pattern: quote!(#by_ref #mutability #name),
                name,
                loan: None,
            });
        }
        visit_mut::visit_pat_ident_mut(self, binding);
    }
}
