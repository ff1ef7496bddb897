//! What the attribute asks for, checked against the function.

use proc_macro2::{Ident, Span};
use syn::{Error, Expr, Lit, Result};

use super::attr::Entry;
use super::function::Function;
use super::hook::Hook;
use super::keys::{self, Value};
use super::settings::{Reader, Settings, is_off};
use super::shared::{Claim, Shared};
use super::stream::Stream;
use crate::suggest::{advice, nearest};
use crate::syntax::{Runtime, bare, literal};

pub(super) struct Call<'a> {
    pub(super) function: &'a Function,
    pub(super) runtime: Runtime,
    pub(super) policy: Policy,
    pub(super) settings: Settings,
    pub(super) key: Option<Expr>,
    pub(super) limits: Vec<Claim>,
    pub(super) before_attempt: Option<Hook>,
    pub(super) admit: Option<Hook>,
    pub(super) classify: Option<Hook>,
    pub(super) on_retry: Option<Hook>,
    pub(super) fallback: Option<Hook>,
    pub(super) stream: Option<Stream>,
}

pub(super) enum Policy {
    /// The constructor of a preset, whose state the function owns.
    Preset(Ident),
    Shared(Shared),
}

impl<'a> Call<'a> {
    pub(super) fn new(entries: &[Entry], function: &'a Function) -> Result<Self> {
        let find = |key: &str| entries.iter().find(|entry| entry.key == key);
        let value = |key, example| find(key).map(|entry| entry.value(example)).transpose();
        let hook = |key| {
            find(key)
                .map(|entry| Hook::new(entry, function.is_blocking()))
                .transpose()
        };

        let runtime = match value("crate", "my_platform::nresilience")? {
            Some(path) => Runtime::parse(path)?,
            None => Runtime::new(None),
        };
        let policy = Policy::new(value("policy", r#""http""#)?, function)?;
        let settings = settings(entries, &policy, &runtime, function)?;
        let stream = Stream::new(entries, &policy, function)?;
        if stream.is_none() {
            function.refuse_borrow_from_lent()?;
        }
        if let Some(hedge) = find("hedge").filter(|hedge| !is_off(hedge))
            && let Some(message) = hedge_conflict(function, stream.is_some())
        {
            return Err(Error::new(hedge.key.span(), message));
        }
        if let Some(ceiling) = find("ceiling").filter(|it| !is_off(it) && function.is_blocking()) {
            let message = "a `ceiling` gives up on a slow attempt, and a function that is not `async` cannot be interrupted: make it `async`, or remove `ceiling`";
            return Err(Error::new(ceiling.key.span(), message));
        }
        let limits = match value("limit", "MY_LIMITER")? {
            Some(limits) => Claim::list(limits, function)?,
            None => Vec::new(),
        };
        Ok(Self {
            function,
            runtime,
            policy,
            settings,
            key: value("key", "tenant")?.cloned(),
            limits,
            before_attempt: hook("before_attempt")?,
            admit: hook("admit")?,
            classify: hook("classify")?,
            on_retry: hook("on_retry")?,
            fallback: hook("fallback")?,
            stream,
        })
    }
}

impl Policy {
    fn new(value: Option<&Expr>, function: &Function) -> Result<Self> {
        let preset = |written: &str| {
            let (_, constructor) = keys::PRESETS.iter().find(|(name, _)| *name == written)?;
            Some(Self::Preset(Ident::new(constructor, Span::call_site())))
        };
        let Some(value) = value else {
            return Ok(Self::Preset(Ident::new("builder", Span::call_site())));
        };
        let message = match (literal(value), bare(value)) {
            (Some(Lit::Str(name)), _) => match preset(&name.value()) {
                Some(preset) => return Ok(preset),
                None if name.value().contains(char::is_uppercase)
                    && preset(&name.value().to_lowercase()).is_none() =>
                {
                    format!(
                        "a static policy takes no quotes: write `policy = {}`",
                        name.value()
                    )
                }
                None => {
                    let names = keys::PRESETS.map(|(name, _)| name);
                    format!("unknown preset: {}", advice(&name.value(), &names, '"'))
                }
            },
            (None, Expr::Path(path))
                if (path.path.get_ident())
                    .is_some_and(|name| preset(&name.to_string()).is_some())
                    && !function.is_rooted_in_argument(value) =>
            {
                let name = &path.path.segments[0].ident;
                format!(r#"a preset goes in quotes: write `policy = "{name}"`"#)
            }
            (None, _) => return Ok(Self::Shared(Shared::new(value, function))),
            (Some(_), _) => r#"`policy` takes a preset such as "http", or a `Policy`"#.to_owned(),
        };
        Err(Error::new_spanned(value, message))
    }
}

/// Why the function cannot be hedged, if it cannot.
pub(super) fn hedge_conflict(function: &Function, is_stream: bool) -> Option<String> {
    if is_stream {
        let message = "a hedge runs two attempts at once, and the items of a stream come from one: do not hedge a stream";
        return Some(message.to_owned());
    }
    if function.is_blocking() {
        let message = "a hedge runs two attempts at once, and a function that is not `async` has only its one thread: make it `async`, or do not hedge";
        return Some(message.to_owned());
    }
    let name = function.arguments.first_lent()?;
    Some(format!(
        "a hedge runs two attempts at once, and they cannot share the `&mut` of `{name}`: take it by `&`, or do not hedge"
    ))
}

fn settings(
    entries: &[Entry],
    policy: &Policy,
    runtime: &Runtime,
    function: &Function,
) -> Result<Settings> {
    let mut reader = Reader {
        runtime,
        function,
        settings: Settings::default(),
    };
    for entry in entries {
        let name = entry.key.to_string();
        if keys::FUNCTION.contains(&name.as_str()) {
            continue;
        }
        let message = match keys::settings().find(|key| key.name == name) {
            Some(key)
                if matches!(policy, Policy::Preset(_))
                    || keys::find(keys::PER_CALL, &name).is_some() =>
            {
                reader.read(key, entry)?;
                continue;
            }
            Some(_) => format!(
                "`{name}` is common to every user of a shared policy: set it where that policy is built"
            ),
            None => format!("unknown key `{name}`: {}", advice_for_key(&name)),
        };
        return Err(Error::new(entry.key.span(), message));
    }
    Ok(reader.settings)
}

fn advice_for_key(written: &str) -> String {
    let group = keys::settings().find(|key| match key.value {
        Value::Group(_, keys) => keys::find(keys, written).is_some(),
        _ => false,
    });
    if let Some(group) = group {
        return format!("write it as `{}({written} = ...)`", group.name);
    }
    if ["retries", "max_retries", "tries", "times"].contains(&written) {
        return "use `attempts`, which counts the first attempt too".to_owned();
    }
    if written == "timeout" {
        return "use `attempt_timeout` for one attempt, or `deadline` for the whole call"
            .to_owned();
    }
    let settings = keys::settings().map(|key| key.name);
    let names: Vec<_> = settings.chain(keys::FUNCTION.iter().copied()).collect();
    match written
        .strip_prefix("no_")
        .and_then(|on| nearest(on, &names))
    {
        Some(key) => format!("write `{key} = false`"),
        None => advice(written, &names, '`'),
    }
}
