//! What a user has said of services and methods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Stands for every method of every service.
const ALL: &str = "*";

/// A name that is neither `"package.Service/Method"`, `"package.Service"` nor `"*"`.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error(
    "{0:?} names no gRPC method or service: write it as in the .proto file, \
     such as \"shop.Stock/Count\", \"shop.Stock\" for a whole service, or \"*\" for all"
)]
pub struct InvalidMethod(Box<str>);

/// The method that a request is for.
#[derive(Clone, Copy)]
pub(super) struct Method<'a> {
    pub(super) service: &'a str,
    /// `package.Service/Method`
    pub(super) full: &'a str,
}

impl<'a> Method<'a> {
    /// A client with an origin puts that origin's path first.
    pub(super) fn of(path: &'a str) -> Self {
        let before = path.rsplit_once('/').map_or(path, |(before, _)| before);
        let start = before.rfind('/').map_or(0, |slash| slash + 1);
        Self {
            service: &before[start..],
            full: &path[start..],
        }
    }
}

#[cfg(feature = "tracing")]
impl<'a> Method<'a> {
    /// Whether `name` differs from it, or from its service, only as a slip would: in case,
    /// in underscores, or by leaving out some of the package.
    fn is_misspelt_as(self, name: &str) -> bool {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            let backwards = name.bytes().rev().filter(|&byte| byte != b'_');
            backwards.map(|byte| byte.to_ascii_lowercase())
        }
        let mut meant = letters(self.like(name));
        letters(name).all(|letter| meant.next() == Some(letter))
            && meant.next().is_none_or(|before| before == b'.')
    }

    /// Its own name if `name` is a method's, and otherwise its service's.
    fn like(self, name: &str) -> &'a str {
        match name.contains('/') {
            true => self.full,
            false => self.service,
        }
    }
}

/// A value for some methods. That of a method beats that of its service, which beats `"*"`.
#[derive(Clone, Debug)]
pub(super) struct Marks<T>(BTreeMap<Box<str>, Mark<T>>);

#[derive(Clone, Debug)]
struct Mark<T> {
    value: T,
    /// Whether a request has matched it, or it has been reported as misspelt.
    is_checked: Arc<AtomicBool>,
}

impl<T: Copy> Marks<T> {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn add(
        &mut self,
        names: impl IntoIterator<Item: AsRef<str>>,
        value: T,
    ) -> Result<(), InvalidMethod> {
        for name in names {
            let is_checked = Arc::default();
            (self.0).insert(parse(name.as_ref())?.into(), Mark { value, is_checked });
        }
        Ok(())
    }

    pub(super) fn get(&self, method: Method<'_>) -> Option<T> {
        let mut names = [method.full, method.service, ALL].into_iter();
        let mark = names.find_map(|name| self.0.get(name));
        if let Some(mark) = mark.filter(|mark| !mark.is_checked.load(Ordering::Relaxed)) {
            mark.is_checked.store(true, Ordering::Relaxed);
        }
        #[cfg(feature = "tracing")]
        self.report_misspelling(method);
        mark.map(|mark| mark.value)
    }

    /// Only a request shows what a method is called. It is not failed for a name that merely
    /// looks like its own, which may be that of another.
    #[cfg(feature = "tracing")]
    fn report_misspelling(&self, method: Method<'_>) {
        for (name, Mark { is_checked, .. }) in &self.0 {
            if !is_checked.load(Ordering::Relaxed)
                && method.is_misspelt_as(name)
                && !is_checked.swap(true, Ordering::Relaxed)
                && let meant = method.like(name)
                && meant != &**name
            {
                tracing::error!(
                    target: "nresilience",
                    "a `GrpcLayer` was given the name {name:?}, which does not match {meant:?}: write it as in the .proto file"
                );
            }
        }
    }
}

/// `written` without the slash that begins a path.
fn parse(written: &str) -> Result<&str, InvalidMethod> {
    let is_word = |word: &str| {
        word.starts_with(|first: char| !first.is_ascii_digit())
            && word
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let is_service = |name: &str| name.split('.').all(is_word);
    let name = written.strip_prefix('/').unwrap_or(written);
    let is_valid = match name.split_once('/') {
        Some((service, method)) => is_service(service) && is_word(method),
        None => written == ALL || is_service(name),
    };
    is_valid
        .then_some(name)
        .ok_or_else(|| InvalidMethod(written.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_method_a_service_or_all() {
        for name in ["a.B/C", "/a.B/C", "a.v1.B", "B", "B/c_d", "*"] {
            assert_eq!(parse(name), Ok(name.trim_start_matches('/')));
        }
        for name in [
            "", "/", "a.B/", "a.B/*", "a..B", "a/B/C", "a::B", "B/C ", "B/a.C", "1", "é",
        ] {
            assert_eq!(parse(name), Err(InvalidMethod(name.into())));
        }
    }

    #[test]
    fn the_most_exact_name_counts() {
        let mut marks = Marks::new();
        for (name, value) in [("a.B/C", 1), ("a.B", 2), ("*", 3)] {
            marks.add([name], value).unwrap();
        }
        let paths = ["/a.B/C", "/origin/a.B/C", "/a.B/CD", "/a.BC/C", "/", ""];
        let values = paths.map(|path| marks.get(Method::of(path)).unwrap());
        assert_eq!(values, [1, 1, 2, 3, 3, 3]);
    }

    #[test]
    #[cfg(feature = "tracing")]
    fn a_slip_is_in_case_underscores_or_the_package() {
        let method = Method::of("/shop.v1.Stock/GetCount");
        for name in ["shop.v1.Stock/get_count", "Stock/GetCount", "v1.stock"] {
            assert!(method.is_misspelt_as(name), "{name}");
        }
        for name in ["shop.v1.Stock/Count", "shop.v2.Stock", "tock", "*"] {
            assert!(!method.is_misspelt_as(name), "{name}");
        }
    }
}
