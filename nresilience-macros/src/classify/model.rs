//! Deciding where each variant gets its verdict.

use proc_macro2::TokenStream;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Ident, Member, Result, Type};

use super::attr::{self, Mark};
use crate::syntax::{Runtime, is_named, local, type_argument};

pub(super) struct Input<'a> {
    pub(super) item: &'a DeriveInput,
    pub(super) runtime: Runtime,
    /// The verdict of a source that has none.
    pub(super) otherwise: Option<TokenStream>,
    /// The variants of an enum, or a struct as its own only variant.
    pub(super) variants: Vec<Variant<'a>>,
}

pub(super) struct Variant<'a> {
    pub(super) name: Option<&'a Ident>,
    /// Its own mark, or else the enum's.
    pub(super) mark: Option<Mark>,
    pub(super) fields: Vec<Field<'a>>,
    pub(super) retry_after: Option<Field<'a>>,
    pub(super) inner: Option<Inner<'a>>,
}

#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) member: Member,
    pub(super) binding: Ident,
    pub(super) ty: &'a Type,
}

/// The value that a variant wraps.
pub(super) struct Inner<'a> {
    pub(super) field: Field<'a>,
    pub(super) role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A source, which must have a verdict unless its variant is marked.
    Source,
    /// A source that need not: its type has `otherwise`, or only snafu's mark names it.
    LenientSource,
    /// The variant's only field.
    OnlyField,
}

impl<'a> Input<'a> {
    pub(super) fn new(item: &'a DeriveInput) -> Result<Self> {
        let runtime = attr::runtime(&item.attrs);
        let is_enum = matches!(item.data, Data::Enum(_));
        let place = if is_enum { "enum" } else { "struct" };
        let own_mark = attr::mark(&item.attrs, place, &runtime)?;
        let otherwise = attr::otherwise(&item.attrs, own_mark.is_some(), &runtime)?;
        let mut variants = match &item.data {
            Data::Struct(data) => {
                vec![Variant::new(
                    None,
                    &item.attrs,
                    &data.fields,
                    own_mark,
                    None,
                )?]
            }
            Data::Enum(data) => {
                let variant = |variant: &'a syn::Variant| {
                    let mark = attr::mark(&variant.attrs, "variant", &runtime)?;
                    let name = Some(&variant.ident);
                    Variant::new(
                        name,
                        &variant.attrs,
                        &variant.fields,
                        mark,
                        own_mark.clone(),
                    )
                };
                data.variants.iter().map(variant).collect::<Result<_>>()?
            }
            Data::Union(data) => {
                let message = "a union cannot derive `Classify`: implement it by hand";
                return Err(Error::new(data.union_token.span, message));
            }
        };
        for inner in variants
            .iter_mut()
            .filter_map(|variant| variant.inner.as_mut())
        {
            if otherwise.is_some() && inner.role == Role::Source {
                inner.role = Role::LenientSource;
            }
        }
        Ok(Self {
            item,
            runtime,
            otherwise,
            variants,
        })
    }
}

impl<'a> Variant<'a> {
    fn new(
        name: Option<&'a Ident>,
        attrs: &[Attribute],
        written: &'a Fields,
        own_mark: Option<Mark>,
        default_mark: Option<Mark>,
    ) -> Result<Self> {
        let has_own_wait = matches!(
            own_mark,
            Some(Mark::Throttled {
                retry_after: Some(_),
                ..
            })
        );
        let mark = own_mark.or(default_mark);
        let place = if name.is_some() { "variant" } else { "struct" };
        let fields: Vec<_> = (written.members().zip(written).enumerate())
            .map(|(index, (member, field))| Field {
                member,
                binding: local(&format!("field{index}")),
                ty: &field.ty,
            })
            .collect();

        let mut retry_after = None;
        for (field, written) in fields.iter().zip(written) {
            let Some(attr) = attr::field_mark(&written.attrs)? else {
                continue;
            };
            let problem = if !matches!(mark, Some(Mark::Throttled { .. })) {
                format!(
                    "`#[retry_after]` needs a {place} marked `#[throttled]` or `#[refused]`: mark it so, or remove this"
                )
            } else if retry_after.replace(field.clone()).is_some() {
                format!("this {place} already has a `#[retry_after]` field: keep one of the two")
            } else if has_own_wait && field.optional().is_none() {
                "this field always overrides the `retry_after` in the mark: keep one of the two"
                    .to_owned()
            } else {
                continue;
            };
            return Err(Error::new_spanned(attr, problem));
        }

        let inner = wrapped(attrs, written).map(|(index, role)| Inner {
            field: fields[index].clone(),
            role,
        });
        Ok(Self {
            name,
            mark,
            fields,
            retry_after,
            inner,
        })
    }
}

/// The place of the value that a variant with these `attrs` wraps.
fn wrapped(attrs: &[Attribute], fields: &Fields) -> Option<(usize, Role)> {
    let find = |wanted: fn(&syn::Field) -> bool| fields.iter().position(wanted);
    let only = (fields.len() == 1).then_some(0);
    let is_named_source = |field: &syn::Field| {
        field.ident.as_ref().is_some_and(|name| name == "source")
            && attr::is_snafu_source(&field.attrs) != Some(false)
    };
    let source = find(|field| attr::is_source(&field.attrs))
        .or_else(|| find(is_named_source))
        .or_else(|| only.filter(|_| attr::is_transparent(attrs)));
    let by_snafu = find(|field| attr::is_snafu_source(&field.attrs) == Some(true))
        .or_else(|| only.filter(|_| attr::is_snafu_source(attrs) == Some(true)));
    (source.map(|index| (index, Role::Source)))
        .or(by_snafu.map(|index| (index, Role::LenientSource)))
        .or(only.map(|index| (index, Role::OnlyField)))
}

impl<'a> Field<'a> {
    /// The `T` of a field of type `Option<T>`.
    pub(super) fn optional(&self) -> Option<&'a Type> {
        type_argument(self.ty, 0).filter(|_| is_named(self.ty, "Option"))
    }

    /// The type of the value in the field, whether optional or not.
    pub(super) fn value_type(&self) -> &'a Type {
        self.optional().unwrap_or(self.ty)
    }
}
