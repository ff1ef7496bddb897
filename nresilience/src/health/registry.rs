//! The policies and limiters that the program has.

use std::borrow::Borrow;
use std::ops::Deref;
use std::panic::catch_unwind;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use crate::sync::lock;
use crate::{Limiter, Policy};

/// A policy that an annotated function uses, known from link time.
#[cfg_attr(
    not(feature = "macros"),
    expect(unreachable_pub, reason = "only the attribute makes one")
)]
pub struct Enlisted(pub fn() -> &'static Policy);

inventory::collect!(Enlisted);

static POLICIES: List<Policy> = List(Mutex::new(Vec::new()));
static LIMITERS: List<Limiter> = List(Mutex::new(Vec::new()));

/// What [`register`](super::register) takes: a [`Policy`] or a [`Limiter`], by
/// reference to a `static`, to a `static LazyLock` or to an [`Arc`]. A reference
/// to an `http::Resilience` stands for its policy.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be registered",
    note = "pass a reference to a `static` policy or limiter, or to an `Arc` of one"
)]
pub trait Register: Sealed {}

impl<T: Sealed> Register for T {}

pub trait Sealed {
    #[doc(hidden)]
    fn __add(self);
}

/// What there is a list of.
pub trait Listed: Sized + Send + Sync + 'static {
    fn list() -> &'static List<Self>;

    /// It has just joined the list.
    fn joined(&self) {}
}

impl Listed for Policy {
    fn list() -> &'static List<Self> {
        &POLICIES
    }

    #[cfg(feature = "config")]
    fn joined(&self) {
        crate::config::catch_up(self);
    }
}

impl Listed for Limiter {
    fn list() -> &'static List<Self> {
        &LIMITERS
    }
}

impl Sealed for &'static Policy {
    fn __add(self) {
        POLICIES.add(self, Entry::Static(self));
    }
}

impl Sealed for &'static Limiter {
    fn __add(self) {
        LIMITERS.add(self, Entry::Static(self));
    }
}

impl<T: Listed> Sealed for &Arc<T> {
    fn __add(self) {
        T::list().add(self, Entry::Shared(Arc::<T>::downgrade(self)));
    }
}

#[cfg(any(feature = "reqwest", feature = "tower"))]
impl Sealed for &crate::http::Resilience {
    fn __add(self) {
        let entry = Entry::Shared(Arc::downgrade(&self.policy));
        POLICIES.add((*self.policy).borrow(), entry);
    }
}

impl<T> Sealed for &'static LazyLock<T>
where
    &'static T: Sealed,
{
    fn __add(self) {
        LazyLock::force(self).__add();
    }
}

pub struct List<T: 'static>(Mutex<Vec<Entry<T>>>);

enum Entry<T: 'static> {
    Static(&'static T),
    Shared(Weak<dyn Borrow<T> + Send + Sync>),
}

/// One of a list, kept alive while it is read.
pub(crate) enum Held<T: 'static> {
    Static(&'static T),
    Shared(Arc<dyn Borrow<T> + Send + Sync>),
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Static(value) => value,
            Self::Shared(value) => (**value).borrow(),
        }
    }
}

impl<T: Listed> List<T> {
    fn add(&self, value: &T, entry: Entry<T>) {
        let mut entries = lock(&self.0);
        entries.retain(|other| match (other, &entry) {
            (Entry::Static(other), Entry::Static(new)) => !std::ptr::eq(*other, *new),
            (Entry::Shared(other), Entry::Shared(new)) if other.ptr_eq(new) => false,
            (Entry::Shared(other), _) => other.strong_count() > 0,
            (Entry::Static(_), Entry::Shared(_)) => true,
        });
        entries.push(entry);
        drop(entries);
        value.joined();
    }

    fn held(&self) -> Vec<Held<T>> {
        let hold = |entry: &Entry<T>| match entry {
            Entry::Static(value) => Some(Held::Static(*value)),
            Entry::Shared(value) => value.upgrade().map(Held::Shared),
        };
        lock(&self.0).iter().filter_map(hold).collect()
    }
}

/// Every policy once, in order of name.
///
/// It runs the initialiser of a `LazyLock` that an attribute names, so no lock
/// may be held the first time. One that panics is left out.
pub(crate) fn policies() -> Vec<Held<Policy>> {
    let enlisted = inventory::iter::<Enlisted>.into_iter();
    let mut all: Vec<_> = enlisted
        .filter_map(|enlisted| catch_unwind(enlisted.0).ok().map(Held::Static))
        .collect();
    all.extend(POLICIES.held());
    in_order(all, Policy::name)
}

/// Every limiter once, in order of name.
pub(super) fn limiters() -> Vec<Held<Limiter>> {
    in_order(LIMITERS.held(), |limiter| limiter.title())
}

fn in_order<T>(mut all: Vec<Held<T>>, name: fn(&T) -> &str) -> Vec<Held<T>> {
    let address = |held: &Held<T>| std::ptr::from_ref::<T>(held);
    all.sort_by(|a, b| (name(a), address(a)).cmp(&(name(b), address(b))));
    all.dedup_by_key(|held| address(held));
    all
}
