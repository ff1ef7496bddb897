//! A policy or a limiter that lives outside the function. Either holds state,
//! so one that is made anew for each call is refused.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Expr, ExprPath, Ident, Result};

use super::function::Function;
use crate::syntax::{Extent, Runtime, bare, literal, root};

pub(super) struct Shared {
    expr: Expr,
    home: Home,
}

/// Where the value lives.
enum Home {
    /// In something with an upper-case name, which must be a `static` and not a `const`.
    Static,
    /// In an argument that each attempt takes for itself, so it cannot stay borrowed.
    Rebound,
    /// In any other place.
    Place,
    /// Behind the pointer that an expression gives.
    Value,
}

/// One entry of `limit`.
pub(super) struct Claim {
    pub(super) limiter: Shared,
    pub(super) weight: Option<Expr>,
}

impl Shared {
    pub(super) fn new(expr: &Expr, function: &Function) -> Self {
        if let Expr::Reference(reference) = bare(expr) {
            return Self::new(&reference.expr, function);
        }
        let is_rebound = |name| function.arguments.is_rebound(name);
        let home = match (root(expr), bare(expr)) {
            (Some(root), _) if is_upper_case(root) => Home::Static,
            (Some(root), _) if root.path.get_ident().is_some_and(is_rebound) => Home::Rebound,
            (_, Expr::Path(_) | Expr::Field(_) | Expr::Index(_)) => Home::Place,
            (_, Expr::Unary(_) | Expr::Macro(_)) => Home::Place,
            _ => Home::Value,
        };
        let expr = expr.clone();
        Self { expr, home }
    }

    /// The path of a static that an item inside the function can name.
    pub(super) fn static_path(&self, function: &Function) -> Option<&ExprPath> {
        match (&self.home, bare(&self.expr)) {
            (Home::Static, Expr::Path(path)) if function.find_generic(path).is_none() => Some(path),
            _ => None,
        }
    }

    pub(super) fn is_static(&self) -> bool {
        matches!(self.home, Home::Static)
    }

    pub(super) fn extent(&self) -> Extent {
        Extent::of(&self.expr)
    }

    /// Binds `name` to a reference to the `ty` of the runtime, before the first attempt.
    pub(super) fn bind(
        &self,
        name: &Ident,
        ty: &TokenStream,
        runtime: &Runtime,
        function: &Function,
    ) -> TokenStream {
        let (extent, expr) = (self.extent(), function.outside(&self.expr));
        let borrow = |place: &TokenStream| quote_spanned!(extent.start=> &#place);
        let pointer = match self.home {
            Home::Place | Home::Static => None,
            Home::Rebound => Some(extent.call(runtime, "Detach::detach", &borrow(&expr))),
            Home::Value => Some(extent.call(runtime, "Pointer::check", &expr)),
        };
        let reference = borrow(&pointer.as_ref().map_or(expr, |_| extent.place(name)));
        let pointer = pointer.into_iter();
        let keep = matches!(self.home, Home::Static).then(|| {
            let keep = extent.path(runtime, "keep");
            quote_spanned!(extent.end=> #keep(#name);)
        });
        let ty = extent.place(quote!(&#runtime::#ty));
        quote! {
            #(let #name = #pointer;)*
            #[allow(clippy::needless_borrow, clippy::borrow_deref_ref)]
            let #name: #ty = #reference;
            #keep
        }
    }
}

impl Claim {
    pub(super) fn list(value: &Expr, function: &Function) -> Result<Vec<Self>> {
        match bare(value) {
            Expr::Array(list) if list.elems.is_empty() => Err(Error::new_spanned(
                value,
                "`limit` has no limiter: name one, or remove the key",
            )),
            Expr::Array(list) => list.elems.iter().map(|e| Self::new(e, function)).collect(),
            _ => Ok(vec![Self::new(value, function)?]),
        }
    }

    fn new(value: &Expr, function: &Function) -> Result<Self> {
        if literal(value).is_some() {
            let message = "`limit` takes a `Limiter`: declare `static RATE: Limiter = Limiter::per_second(10);` and write `limit = RATE`";
            return Err(Error::new_spanned(value.to_token_stream(), message));
        }
        let (limiter, weight) = match bare(value) {
            Expr::MethodCall(call) if call.method == "weight" && call.args.len() == 1 => {
                (&*call.receiver, call.args.first().cloned())
            }
            _ => (value, None),
        };
        let limiter = Shared::new(limiter, function);
        Ok(Self { limiter, weight })
    }
}

fn is_upper_case(path: &ExprPath) -> bool {
    let last = path.path.segments.last();
    let name = last.map(|last| last.ident.to_string()).unwrap_or_default();
    name.contains(char::is_uppercase) && !name.contains(char::is_lowercase)
}
