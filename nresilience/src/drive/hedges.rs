//! Where the futures of a call's hedges are kept.

use std::pin::Pin;

use pin_project_lite::pin_project;

use super::rare::Rare;

/// The places of a call's attempts. Slot 0 is `first`, and the rest are its hedges.
pub trait Places<Fut> {
    /// The place with this slot. It is made if it is new.
    fn place<'a>(&'a mut self, first: Place<'a, Fut>, slot: usize) -> Place<'a, Fut>;
}

type Place<'a, Fut> = Pin<&'a mut Option<Fut>>;

/// For a call that nothing can make hedge. It saves a fifth of what is compiled for a function.
pub struct NoHedges;

impl NoHedges {
    /// The same as for [`Hedges`].
    pub const NONE: Self = Self;
}

impl<Fut> Places<Fut> for NoHedges {
    #[inline(always)]
    fn place<'a>(&'a mut self, first: Place<'a, Fut>, _: usize) -> Place<'a, Fut> {
        first
    }
}

/// A tree, searched by the bits of a hedge's slot. A `Vec` is three times the code.
pub struct Hedges<Fut>(Rare<Pin<Box<Node<Fut>>>>);

type Branch<Fut> = Option<Pin<Box<Node<Fut>>>>;

pin_project! {
    struct Node<Fut> {
        #[pin]
        future: Option<Fut>,
        even: Branch<Fut>,
        odd: Branch<Fut>,
    }
}

impl<Fut> Hedges<Fut> {
    /// None so far.
    pub const NONE: Self = Self(Rare::NONE);
}

impl<Fut> Places<Fut> for Hedges<Fut> {
    #[inline]
    fn place<'a>(&'a mut self, first: Place<'a, Fut>, slot: usize) -> Place<'a, Fut> {
        match slot {
            0 => first,
            _ => find(&mut self.0.0, slot),
        }
    }
}

#[cold]
#[inline(never)]
fn find<Fut>(branch: &mut Branch<Fut>, number: usize) -> Place<'_, Fut> {
    let Some(node) = branch else {
        *branch = Some(Box::pin(Node {
            future: None,
            even: None,
            odd: None,
        }));
        return find(branch, number);
    };
    let node = node.as_mut().project();
    match number {
        1 => node.future,
        _ if number & 1 == 0 => find(node.even, number / 2),
        _ => find(node.odd, number / 2),
    }
}
