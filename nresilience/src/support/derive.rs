//! What `#[derive(Classify)]` expands to. Each trait is here for the message
//! that it gives when it is not implemented.

use std::any::Any;
use std::time::Duration;

use super::type_query::{ByRegistration, ByTrait};
use crate::classify::erased;
use crate::classify::registered::{self, HasFunction};
use crate::error::Marker;
use crate::{Classify, Verdict};

/// A duration literal, in a const item.
#[track_caller]
pub const fn duration(text: &str) -> Duration {
    match crate::duration::parse(text) {
        Ok(duration) => duration,
        Err(message) => panic!("{}", message),
    }
}

/// The library's own error inside `value`, if `value` is a `T` or a pointer to one.
pub fn marker_in<T: Classify + 'static>(value: &dyn Any) -> Option<&Marker> {
    erased::held_in_any::<T>(value)?.__marker()
}

/// The source of an unmarked variant.
#[diagnostic::on_unimplemented(
    message = "the source `{Self}` does not say whether it is worth retrying",
    label = "an unmarked variant takes the verdict of its source, and this has none",
    note = "mark the variant `#[transient]`, `#[throttled]`, `#[refused]` or `#[permanent]`, or cover all such sources with `#[classify(otherwise = permanent)]` on the enum",
    note = "if the source is yours, derive `Classify` for it; if not, write `nresilience::register_error!({Self}, with = function);`",
    note = "for a type from anyhow, eyre, http, redis, reqwest, serde_json, sqlx, tokio-postgres, tonic or ureq, turn on the nresilience feature of that name"
)]
pub trait Source<How> {
    fn verdict(&self, how: How) -> Verdict;
}

#[diagnostic::do_not_recommend]
impl<T: Classify + ?Sized> Source<ByTrait> for T {
    #[inline]
    fn verdict(&self, _: ByTrait) -> Verdict {
        registered::verdict(self).in_error()
    }
}

#[diagnostic::do_not_recommend]
impl<T: HasFunction<Tag> + ?Sized, Tag> Source<ByRegistration<Tag>> for T {
    #[inline]
    fn verdict(&self, _: ByRegistration<Tag>) -> Verdict {
        T::FUNCTION(self).in_error()
    }
}

/// The verdict of a source that need not have one: what was `found`, or else `otherwise`.
pub fn or_otherwise(found: Option<Verdict>, otherwise: Option<Verdict>) -> Verdict {
    let found = found.filter(|verdict| !verdict.is_unclassified());
    found
        .or(otherwise)
        .map_or(Verdict::UNCLASSIFIED, Verdict::in_error)
}

/// A field marked `#[retry_after]`.
#[diagnostic::on_unimplemented(
    message = "a `#[retry_after]` field cannot be a `{Self}`",
    label = "make this a `Duration` or an `Option<Duration>`",
    note = "to compute the wait from the fields, use `#[classify(with = path)]`"
)]
pub trait RetryAfter {
    fn apply(&self, verdict: Verdict) -> Verdict;
}

#[diagnostic::do_not_recommend]
impl<T: Copy + Into<Option<Duration>>> RetryAfter for T {
    #[inline]
    fn apply(&self, verdict: Verdict) -> Verdict {
        verdict.after_any((*self).into())
    }
}

/// The function of `#[classify(with = path)]`. `Takes` is inferred.
#[diagnostic::on_unimplemented(
    message = "this function cannot give the verdict of this variant",
    label = "it must take `{Whole}`, or a reference to each field in order, and return `Verdict`"
)]
pub trait With<Whole, Fields, Takes> {
    fn verdict(whole: Whole, fields: Fields, function: Self) -> Verdict;
}

pub enum TakesWhole {}
pub enum TakesFields {}

#[diagnostic::do_not_recommend]
impl<F: FnOnce(Whole) -> Verdict, Whole, Fields> With<Whole, Fields, TakesWhole> for F {
    fn verdict(whole: Whole, _: Fields, function: F) -> Verdict {
        function(whole)
    }
}

macro_rules! with_fields {
    () => {};
    ($first:ident $First:ident $($field:ident $Field:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<Function, Whole, $First, $($Field),*> With<Whole, ($First, $($Field),*), TakesFields>
            for Function
        where
            Function: FnOnce($First, $($Field),*) -> Verdict,
        {
            fn verdict(_: Whole, fields: ($First, $($Field),*), function: Self) -> Verdict {
                let ($first, $($field),*) = fields;
                function($first, $($field),*)
            }
        }

        with_fields!($($field $Field)*);
    };
}

with_fields!(a A b B c C d D e E f F g G h H);
