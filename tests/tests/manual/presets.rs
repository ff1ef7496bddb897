//! The value that each key has under a preset: the preset's own, or else the table's default.

use std::collections::BTreeMap;
use std::time::Duration;

use nresilience::PolicyBuilder;
use quote::ToTokens;
use syn::{Expr, ExprStruct};

#[path = "../../../nresilience/src/settings/table.rs"]
mod table;

/// The [`canonical`] value of each key, by a path such as `backoff.factor`. It is empty for none.
pub(crate) type Values = BTreeMap<String, String>;

/// One spelling for a value, whether it comes from the manual, the table or `Debug`.
pub(crate) fn canonical(value: &str) -> String {
    let value = value.trim_matches('"');
    if let Ok(number) = value.parse::<f64>() {
        return number.to_string();
    }
    match (value, humantime::parse_duration(value)) {
        _ if value == format!("{:?}", Duration::MAX) => "none".into(),
        ("u32::MAX", _) => u32::MAX.to_string(),
        ("Always", _) => "true".into(),
        ("Never", _) => "false".into(),
        (_, Ok(duration)) => format!("{duration:?}"),
        (word, _) => word.replace('_', "").to_lowercase(),
    }
}

/// A row of the table.
pub(crate) struct Key {
    pub(crate) path: String,
    pub(crate) is_per_call: bool,
    default: &'static str,
}

/// Every key of the table, those that only hold a group included.
pub(crate) fn keys() -> Vec<Key> {
    let mut sections = BTreeMap::new();
    macro_rules! section {
        (
            $(#[$meta:meta])* struct $name:ident {
                $($(#[$doc:meta])* $key:ident: $ty:ident $(($group:ident, $off:ident))? $(= $default:tt)?,)*
            }
            $($rest:tt)*
        ) => {
            sections.insert(stringify!($name), vec![$((
                stringify!($key),
                stringify!($ty),
                concat!("" $(, stringify!($group))?),
                concat!("" $(, stringify!($default))?),
            )),*]);
        };
    }
    table::settings_table!(section);

    let mut keys = Vec::new();
    for (section, is_per_call) in [("Overrides", true), ("Layer", false)] {
        let key = |path, default| Key {
            path,
            is_per_call,
            default,
        };
        for &(name, ty, group, default) in &sections[section] {
            let default = match ty {
                "Group" => "on",
                "Switch" => "off",
                _ => default,
            };
            keys.push(key(name.to_owned(), default));
            for &(inner, .., default) in sections.get(group).into_iter().flatten() {
                keys.push(key(format!("{name}.{inner}"), default));
            }
        }
    }
    keys
}

/// A builder's settings are private, but its `Debug` shows them, and reads as an expression.
pub(crate) fn values(builder: PolicyBuilder) -> Values {
    let defaults = (keys().into_iter()).map(|key| (key.path, canonical(key.default)));
    let mut values = defaults.collect();
    let builder: ExprStruct = syn::parse_str(&format!("{builder:?}")).unwrap();
    let mut fields = builder.fields.iter();
    let preset = fields.find(|field| text(&field.member) == "preset");
    lay_over(&mut values, "", &preset.unwrap().expr);
    values
}

fn text(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

/// Writes what is set in `value`, which is the field at `path`.
fn lay_over(values: &mut Values, path: &str, value: &Expr) {
    match (path, value) {
        (_, Expr::Struct(section)) => {
            for field in &section.fields {
                let path = format!("{path}.{}", text(&field.member));
                let path = path.trim_start_matches("call.").trim_start_matches('.');
                lay_over(values, path, &field.expr);
            }
        }
        (_, Expr::Call(wrapper)) => {
            if text(&wrapper.func) == "On" {
                values.insert(path.into(), "on".into());
            }
            lay_over(values, path, &wrapper.args[0]);
        }
        _ if ["None", "Unset"].contains(&&*text(value)) => {}
        // These fields give a key a value that does not count as written.
        ("preset_bounds", Expr::Tuple(bounds)) => {
            lay_over(values, "deadline", &bounds.elems[0]);
            lay_over(values, "attempt_timeout", &bounds.elems[1]);
        }
        ("backoff.inherited_cap", _) => lay_over(values, "backoff.max_delay", value),
        // They are not keys, so the page has each in a sentence.
        ("spares_pushbacks" | "budget.refunds_successes", _) => {}
        _ => drop(values.insert(path.into(), canonical(&text(value)))),
    }
}
