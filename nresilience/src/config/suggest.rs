//! Finding the name that was meant.

use unicode_normalization::UnicodeNormalization;

/// Nothing longer is a misspelling.
const LONGEST: usize = 256;

/// A name without the differences that a reader overlooks: case, spaces around
/// it, and how its accents are encoded.
pub(super) fn folded(name: &str) -> String {
    name.trim().to_lowercase().nfc().collect()
}

/// A key as the code spells it.
pub(super) fn key(written: &str) -> String {
    folded(written).replace(['-', ' '], "_")
}

/// The candidate that `written` most likely stands for.
pub(super) fn nearest<'a>(written: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let written = Some(folded(written)).filter(|written| written.len() <= LONGEST)?;
    let score = |candidate: &'a str| {
        let whole = folded(candidate);
        // A function is often called by its own name alone.
        let last = whole.rsplit("::").next().unwrap_or(&whole);
        let distance = |name: &str| {
            let distance = strsim::osa_distance(&written, name);
            let is_part = written.len() > 2 && (name.contains(&written) || written.contains(name));
            (is_part || distance <= (name.len() / 3).clamp(1, 4)).then_some(distance)
        };
        let least = [&*whole, last].into_iter().filter_map(distance).min()?;
        Some((least, candidate))
    };
    let best = candidates.iter().copied().filter_map(score).min();
    best.map(|(_, candidate)| candidate)
}
