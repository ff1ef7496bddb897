//! The sections `[limiter.NAME]`.

use std::collections::BTreeMap;

use super::Problem;
use super::keys::Field;
use super::resolve::{self, Kind, Reader};
use super::tree::Entry;
use crate::Limiter;
use crate::limit::Change;
use crate::registry::{self, Held};

/// The limiters that a configuration can name.
pub(super) fn named() -> Vec<Held<Limiter>> {
    let mut limiters = registry::limiters();
    limiters.retain(|limiter| limiter.is_named());
    limiters
}

/// The section for the name of each of `limiters` that has one.
pub(super) fn assign<'c, 'l>(
    sections: &[&'c Entry],
    limiters: &'l [Held<Limiter>],
    problems: &mut Vec<Problem>,
) -> BTreeMap<&'l str, &'c Entry> {
    let mut names: Vec<_> = limiters.iter().map(|limiter| limiter.title()).collect();
    names.dedup();
    resolve::assign(Kind::Limiter, sections, &names, problems)
}

pub(super) fn read(reader: &mut Reader<'_>, section: &Entry) -> Change {
    let mut change = Change::NONE;
    let fields = vec![
        ("limit", Field::Count(&mut change.limit)),
        ("burst", Field::Count(&mut change.burst)),
    ];
    reader.read_section(section, fields);
    change
}

/// What `section` changes in `limiter`.
pub(super) fn change(section: &Entry, limiter: &Limiter, problems: &mut Vec<Problem>) -> Change {
    let mut reader = Reader::new(Kind::Limiter, section, problems);
    let change = read(&mut reader, section);
    reader.report_broken(limiter.check(change));
    change
}

/// Puts `change` in force, and says whether the limiter stood otherwise.
pub(super) fn revise(limiter: &Limiter, change: Change) -> bool {
    let differs = limiter.configured() != change;
    if differs {
        limiter.configure(change);
    }
    differs
}

#[cfg(feature = "tracing")]
pub(super) fn announce(limiter: &Limiter) {
    let (overrides, limiter) = (limiter.configured().entries().join(", "), limiter.title());
    match overrides.is_empty() {
        true => tracing::info!(target: "nresilience", limiter, "overrides removed"),
        false => tracing::info!(target: "nresilience", limiter, overrides, "overrides applied"),
    }
}

#[cfg(not(feature = "tracing"))]
pub(super) fn announce(_: &Limiter) {}
