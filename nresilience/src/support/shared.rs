//! Reaching the policy, the limiters and the keyed state of an annotated function.

use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::type_query::{Last, TypeQuery};
use crate::Policy;
use crate::policy::KeyState;

/// Refuses a reference to a `const`. The compiler quotes the bound, comment included.
#[inline]
pub fn keep<R>(_: R)
where
    R: 'static, // A `const` forgets its state after each use: declare it as a `static`.
{
}

/// What an expression gives for `policy` or `limit`. `Same` is `Self`, which keeps
/// rustc from suggesting a `&`.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` that is made anew for each call would forget its state",
    label = "keep it in a `static` or a field, and name that here"
)]
pub trait Pointer<Same>: Sized {
    fn check(self) -> Same;
}

#[diagnostic::do_not_recommend]
impl<P: Deref> Pointer<P> for P {
    #[inline]
    fn check(self) -> P {
        self
    }
}

/// A field of an argument that attempts change, which the call cannot keep borrowed.
#[diagnostic::on_unimplemented(
    message = "the call cannot borrow this `{Self}` while each attempt may change what holds it",
    label = "make this field an `Arc<{Self}>` or a `&'static {Self}`, or take its owner by `&`"
)]
pub trait Detach {
    fn detach(&self) -> Self;
}

macro_rules! detach_by_cloning {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T> Detach for $pointer {
            #[inline]
            fn detach(&self) -> Self {
                Clone::clone(self)
            }
        }
    )*};
}

detach_by_cloning!(&T, Arc<T>, Rc<T>);

/// The value of `key`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `key`, because it is not `Hash`",
    label = "use a string, an integer or a tuple of them, or derive `Hash`"
)]
pub trait Key {
    fn state(&self, policy: &Policy) -> KeyState;
}

#[diagnostic::do_not_recommend]
impl<K: Hash + ?Sized> Key for K {
    #[inline]
    fn state(&self, policy: &Policy) -> KeyState {
        KeyState::of(policy, self)
    }
}

/// Whether a static can be read at compile time. A type query is not `const`, so it
/// only chooses the type, in a closure that never runs.
pub struct Kind<K>(PhantomData<K>);

/// The static is a `Policy`.
pub struct Built;

/// The static yields a policy at run time, as a `LazyLock` does.
pub struct Deferred;

impl TypeQuery<Policy> {
    pub fn __policy_kind(&self) -> Built {
        Built
    }
}

impl<T: ?Sized> Last<T> {
    pub fn __policy_kind(&self) -> Deferred {
        Deferred
    }
}

impl<K> Kind<K> {
    pub const fn of(_: fn() -> K) -> Self {
        Self(PhantomData)
    }
}

impl Kind<Built> {
    pub const fn hedges(self, policy: &Policy) -> bool {
        policy.__hedges()
    }

    pub const fn is_unrepeatable(self, policy: &Policy) -> bool {
        policy.is_written_unrepeatable()
    }
}

impl Kind<Deferred> {
    pub const fn hedges<T: ?Sized>(self, _: &T) -> bool {
        false
    }

    pub const fn is_unrepeatable<T: ?Sized>(self, _: &T) -> bool {
        false
    }
}

/// # Panics
///
/// With `message`, if `wrong`. In a `static`, that is a compile error.
#[track_caller]
pub const fn refuse_if(wrong: bool, message: &str) {
    assert!(!wrong, "{}", message);
}
