//! Deciding where each variant gets its verdict.

use syn::{Attribute, Data, DeriveInput, Error, Fields, Ident, Member, Result, Type};

use super::attr::{self, Mark};
use crate::syntax::{Runtime, is_named, local, type_argument};

pub(super) struct Input<'a> {
    pub(super) item: &'a DeriveInput,
    pub(super) runtime: Runtime,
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
    /// A source must be `Classify` unless the variant is marked. A mere only field need not be.
    pub(super) is_source: bool,
}

impl<'a> Input<'a> {
    pub(super) fn new(item: &'a DeriveInput) -> Result<Self> {
        let runtime = attr::runtime(&item.attrs);
        let variants = match &item.data {
            Data::Struct(data) => {
                let mark = attr::mark(&item.attrs, "struct", &runtime)?;
                vec![Variant::new(None, &item.attrs, &data.fields, mark, None)?]
            }
            Data::Enum(data) => {
                let default = attr::mark(&item.attrs, "enum", &runtime)?;
                let variant = |variant: &'a syn::Variant| {
                    let mark = attr::mark(&variant.attrs, "variant", &runtime)?;
                    let name = Some(&variant.ident);
                    Variant::new(name, &variant.attrs, &variant.fields, mark, default.clone())
                };
                data.variants.iter().map(variant).collect::<Result<_>>()?
            }
            Data::Union(data) => {
                let message = "a union cannot derive `Classify`: implement it by hand";
                return Err(Error::new(data.union_token.span, message));
            }
        };
        Ok(Self {
            item,
            runtime,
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

        let is_only_field = fields.len() == 1;
        let source = (written.iter().position(|f| attr::is_source(&f.attrs)))
            .or_else(|| fields.iter().position(Field::is_named_source))
            .or_else(|| (is_only_field && attr::is_transparent(attrs)).then_some(0));
        let inner = source.or(is_only_field.then_some(0)).map(|index| Inner {
            field: fields[index].clone(),
            is_source: source.is_some(),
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

impl<'a> Field<'a> {
    /// The `T` of a field of type `Option<T>`.
    pub(super) fn optional(&self) -> Option<&'a Type> {
        type_argument(self.ty, 0).filter(|_| is_named(self.ty, "Option"))
    }

    /// The type of the value in the field, whether optional or not.
    pub(super) fn value_type(&self) -> &'a Type {
        self.optional().unwrap_or(self.ty)
    }

    fn is_named_source(&self) -> bool {
        matches!(&self.member, Member::Named(name) if name == "source")
    }
}
