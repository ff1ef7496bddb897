//! The policies and limiters that the program has.

use std::borrow::Borrow;
use std::ops::Deref;
use std::panic::catch_unwind;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use crate::sync::lock;
use crate::{Limiter, Policy};

/// A policy that an annotated function uses, known from link time.
#[cfg_attr(
    not(feature = "macros"),
    expect(unreachable_pub, reason = "only the attribute makes one")
)]
pub struct LinkedPolicy(pub fn() -> &'static Policy);

inventory::collect!(LinkedPolicy);

/// A limiter that an annotated function uses, known from link time.
#[cfg_attr(
    not(feature = "macros"),
    expect(unreachable_pub, reason = "only the attribute makes one")
)]
pub struct LinkedLimiter(pub fn() -> &'static Limiter);

inventory::collect!(LinkedLimiter);

static POLICIES: List<Policy> = List::new();
static LIMITERS: List<Limiter> = List::new();

/// What [`register`](crate::health::register) takes: a [`Policy`] or a [`Limiter`], by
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
}

impl Listed for Policy {
    fn list() -> &'static List<Self> {
        &POLICIES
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
        add_shared::<T>(Arc::<T>::clone(self));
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

/// Lists what `shared` holds, until that is dropped.
pub(crate) fn add_shared<T: Listed>(shared: Arc<dyn Borrow<T> + Send + Sync>) {
    T::list().add((*shared).borrow(), Entry::Shared(Arc::downgrade(&shared)));
}

pub struct List<T: 'static> {
    entries: Mutex<Vec<Entry<T>>>,
    /// Hears of each one that joins, with no lock held.
    on_join: OnceLock<fn(&T)>,
}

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

impl<T> Entry<T> {
    fn hold(&self) -> Option<Held<T>> {
        match self {
            Self::Static(value) => Some(Held::Static(*value)),
            Self::Shared(value) => value.upgrade().map(Held::Shared),
        }
    }
}

impl<T: Listed> List<T> {
    const fn new() -> Self {
        Self {
            entries: Mutex::new(Vec::new()),
            on_join: OnceLock::new(),
        }
    }

    fn add(&self, value: &T, entry: Entry<T>) {
        let mut entries = lock(&self.entries);
        entries.retain(|other| match (other, &entry) {
            (Entry::Static(other), Entry::Static(new)) => !std::ptr::eq(*other, *new),
            (Entry::Shared(other), Entry::Shared(new)) if other.ptr_eq(new) => false,
            (Entry::Shared(other), _) => other.strong_count() > 0,
            (Entry::Static(_), Entry::Shared(_)) => true,
        });
        entries.push(entry);
        drop(entries);
        if let Some(on_join) = self.on_join.get() {
            on_join(value);
        }
    }

    fn held(&self) -> Vec<Held<T>> {
        lock(&self.entries).iter().filter_map(Entry::hold).collect()
    }
}

/// Has `listener` hear of each one that joins from now on. The first listener stays.
#[cfg(feature = "config")]
pub(crate) fn on_new<T: Listed>(listener: fn(&T)) {
    T::list().on_join.get_or_init(|| listener);
}

/// Every policy once, in order of name.
///
/// It runs the initialiser of a `LazyLock` that an attribute names, so no lock
/// may be held the first time. One that panics is left out.
pub(crate) fn policies() -> Vec<Held<Policy>> {
    let linked = inventory::iter::<LinkedPolicy>.into_iter();
    let mut all: Vec<_> = linked
        .filter_map(|linked| catch_unwind(linked.0).ok().map(Held::Static))
        .collect();
    all.extend(POLICIES.held());
    in_order(all, Policy::name)
}

/// Every limiter once, in order of name. Of those that attributes use, it has the ones with
/// a name, and runs their initialisers as [`policies`] does.
pub(crate) fn limiters() -> Vec<Held<Limiter>> {
    let linked = inventory::iter::<LinkedLimiter>.into_iter();
    let mut all: Vec<_> = linked
        .filter_map(|linked| catch_unwind(linked.0).ok().map(Held::Static))
        .filter(|limiter| limiter.is_named())
        .collect();
    all.extend(LIMITERS.held());
    in_order(all, |limiter| limiter.title())
}

/// The next `count` limiters of a round through the list, and whether they end the round.
#[cfg(feature = "metrics")]
pub(crate) fn next_limiters(count: usize) -> (Vec<Held<Limiter>>, bool) {
    static NEXT: Mutex<usize> = Mutex::new(0);
    let (mut next, entries) = (lock(&NEXT), lock(&LIMITERS.entries));
    let start = Some(*next)
        .filter(|&next| next < entries.len())
        .unwrap_or(0);
    let batch = entries[start..].iter().take(count).filter_map(Entry::hold);
    let ends_round = start + count >= entries.len();
    *next = if ends_round { 0 } else { start + count };
    (batch.collect(), ends_round)
}

fn in_order<T>(mut all: Vec<Held<T>>, name: fn(&T) -> &str) -> Vec<Held<T>> {
    let address = |held: &Held<T>| std::ptr::from_ref::<T>(held);
    all.sort_by(|a, b| (name(a), address(a)).cmp(&(name(b), address(b))));
    all.dedup_by_key(|held| address(held));
    all
}
