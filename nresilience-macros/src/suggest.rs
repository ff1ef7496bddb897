//! Suggesting the name that the user meant.

/// The candidate that `written` is most likely a misspelling of.
pub(crate) fn nearest<'a>(written: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let written = written.to_lowercase();
    let distance = |candidate: &str| strsim::damerau_levenshtein(&written, candidate);
    let is_close = |candidate: &&str| {
        distance(candidate) <= (candidate.len() / 3).max(1)
            || (written.len() > 3 && (candidate.contains(&written) || written.contains(candidate)))
    };
    let close = candidates.iter().copied().filter(is_close);
    close.min_by_key(|candidate| distance(candidate))
}

/// The end of a message about an unknown name: the nearest known one, or all of them.
pub(crate) fn advice(written: &str, candidates: &[&str], quote: char) -> String {
    if let Some(nearest) = nearest(written, candidates) {
        return format!("did you mean {quote}{nearest}{quote}?");
    }
    let quoted = candidates
        .iter()
        .map(|name| format!("{quote}{name}{quote}"));
    format!("use one of {}", quoted.collect::<Vec<_>>().join(", "))
}
