//! The default name of a preset: the path of its function.

use std::borrow::Cow;
use std::sync::OnceLock;

/// A name that is worked out when it is first asked for.
#[derive(Default)]
pub struct Path(OnceLock<Cow<'static, str>>);

impl Path {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The path of the function in whose body the item with this path is declared.
    pub fn around(&self, item: &'static str) -> &str {
        self.0.get_or_init(|| {
            let function = item.rsplit_once("::").map_or(item, |(parent, _)| parent);
            let function = function.trim_end_matches(CLOSURE);
            if function.contains(['<', '{']) {
                Cow::Owned(plain(&function.replace(CLOSURE, "")))
            } else {
                Cow::Borrowed(function)
            }
        })
    }
}

/// How the body of an `async fn` appears in a path.
const CLOSURE: &str = "::{{closure}}";

/// `path` without traits or generic arguments: `<a::T<U> as b::Trait>::f` and
/// `c::<impl b::Trait for a::T<U>>::f` both become `a::T::f`.
fn plain(path: &str) -> String {
    let path = path.replace("->", "");
    let mut outer = vec![String::new()];
    for character in path.chars() {
        if character == '<' {
            outer.push(String::new());
            continue;
        }
        let inner = outer.pop_if(|_| character == '>');
        let Some(current) = outer.last_mut() else {
            return path;
        };
        match inner {
            None => current.push(character),
            Some(inner) if current.is_empty() || current.ends_with("::") => {
                let ty = inner.split(" as ").next().unwrap_or_default();
                let ty = ty.rsplit(" for ").next().unwrap_or_default();
                *current = ty.trim_start_matches("impl ").to_owned();
            }
            Some(_) => {}
        }
    }
    outer.concat()
}
