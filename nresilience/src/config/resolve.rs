//! From a tree to checked settings for each policy that it names.

use std::collections::BTreeMap;
use std::time::Duration;

use super::error::quoted;
use super::keys::{Field, Fields};
use super::tree::{Entry, Value};
use super::{Config, Problem, keys, limiters, suggest};
use crate::invalid::Problems;
use crate::repeatable::Repeatable;
use crate::settings::Layer;
use crate::{InvalidPolicy, Policy};

/// How many names a message lists.
const LISTED: usize = 10;
/// Problems after this many get no suggestion: nobody reads that far, and each search is slow.
const ADVISED: usize = 1000;

/// What a configuration changes in one policy.
pub(super) struct Change {
    pub(super) layer: Layer,
    /// Each `key = value` in one spelling, sorted.
    pub(super) entries: Vec<String>,
}

impl Change {
    pub(super) const NONE: Self = Self {
        layer: Layer::new(),
        entries: Vec::new(),
    };
}

/// What a section is about.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Policy,
    Limiter,
}

impl Kind {
    const ALL: [Self; 2] = [Self::Policy, Self::Limiter];

    /// Its key at the top of a configuration.
    fn key(self) -> &'static str {
        match self {
            Self::Policy => "policy",
            Self::Limiter => "limiter",
        }
    }
}

/// The entries of the policies that `config` names, and those of the limiters.
pub(super) fn sections<'c>(config: &'c Config, problems: &mut Vec<Problem>) -> [Vec<&'c Entry>; 2] {
    let mut sections = [Vec::new(), Vec::new()];
    let keys = Kind::ALL.map(Kind::key);
    for entry in config.0.iter() {
        let written = suggest::key(&entry.key);
        let message = match (&entry.value, keys.iter().position(|key| *key == written)) {
            (Value::Null, Some(_)) => continue,
            (Value::Table(entries), Some(kind)) => {
                sections[kind].extend(entries);
                continue;
            }
            (_, Some(_)) => {
                format!("`{written}` holds a table for each name, as in [{written}.payments]")
            }
            (_, None) => {
                let is_near = |key: &&str| suggest::nearest(&entry.key, &[key]).is_some();
                let kind = Some(Kind::Limiter.key()).filter(is_near);
                let (key, kind) = (quoted(&entry.key), kind.unwrap_or(Kind::Policy.key()));
                format!(
                    "unknown key {key}: settings go under the name of their {kind}, as in [{kind}.payments]"
                )
            }
        };
        problems.push(Problem::new(entry.line, message));
    }
    sections
}

/// The section for each of `names` that has one. A name that is spelt exactly
/// wins over one that only looks the same.
pub(super) fn assign<'c, 'n>(
    kind: Kind,
    sections: &[&'c Entry],
    names: &[&'n str],
    problems: &mut Vec<Problem>,
) -> BTreeMap<&'n str, &'c Entry> {
    let mut by_folded = BTreeMap::<_, Vec<_>>::new();
    for &name in names {
        let alike = by_folded.entry(suggest::folded(name)).or_default();
        alike.push(name);
    }
    let mut assigned = BTreeMap::new();
    for &section in sections {
        let alike = by_folded.get(&suggest::folded(&section.key));
        let name = alike.and_then(|alike| match alike[..] {
            [only] => Some(only),
            _ => alike.iter().copied().find(|&name| name == section.key),
        });
        let message = match name {
            Some(name) if assigned.insert(name, section).is_none() => continue,
            Some(name) => format!("{} {name:?} is set twice: keep one", kind.key()),
            None => {
                // Its keys may be wrong too.
                let mut reader = Reader::new(kind, section, problems);
                match kind {
                    Kind::Policy => _ = reader.read(section),
                    Kind::Limiter => _ = limiters::read(&mut reader, section),
                }
                unknown_name(kind, &section.key, names, problems.len())
            }
        };
        problems.push(Problem::new(section.line, message));
    }
    assigned
}

fn unknown_name(kind: Kind, written: &str, names: &[&str], earlier_problems: usize) -> String {
    let nearest = (earlier_problems < ADVISED).then(|| suggest::nearest(written, names));
    let advice = match nearest.flatten() {
        Some(name) => format!("did you mean {name:?}?"),
        None => {
            let listed: Vec<_> = names.iter().take(LISTED).map(|name| quoted(name)).collect();
            let known = match names.len() {
                0 => "none is registered".into(),
                1..=LISTED => format!("there are {}", listed.join(", ")),
                all => format!("there are {} and {} more", listed.join(", "), all - LISTED),
            };
            format!("{known}; one that no attribute names needs `health::register` first")
        }
    };
    format!("no {} is named {}: {advice}", kind.key(), quoted(written))
}

/// What `section` changes in `policy`.
pub(super) fn change(section: &Entry, policy: &Policy, problems: &mut Vec<Problem>) -> Change {
    let mut reader = Reader::new(Kind::Policy, section, problems);
    let mut layer = reader.read(section);
    if reader.lines.contains_key("backoff") && layer.call.backoff.custom.is_none() {
        reader.turn_on_backoff(&mut layer, policy);
    }
    reader.validate(&layer, policy);
    reader.entries.sort();
    Change {
        layer,
        entries: reader.entries,
    }
}

/// Reads the section of one policy or limiter.
pub(super) struct Reader<'a> {
    title: String,
    line: Option<usize>,
    problems: &'a mut Vec<Problem>,
    /// The line of each key that was met, as in `breaker.probes`.
    lines: BTreeMap<String, Option<usize>>,
    entries: Vec<String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(kind: Kind, section: &Entry, problems: &'a mut Vec<Problem>) -> Self {
        Self {
            title: format!("{} {}", kind.key(), quoted(&section.key)),
            line: section.line,
            problems,
            lines: BTreeMap::new(),
            entries: Vec::new(),
        }
    }

    fn report(&mut self, line: Option<usize>, message: impl std::fmt::Display) {
        let message = format!("{}: {message}", self.title);
        self.problems.push(Problem::new(line, message));
    }

    fn read(&mut self, section: &Entry) -> Layer {
        let mut layer = Layer::new();
        self.read_section(section, keys::of(&mut layer));
        layer
    }

    pub(super) fn read_section(&mut self, section: &Entry, fields: Fields<'_>) {
        match &section.value {
            Value::Null => {}
            Value::Table(entries) => self.read_table("", entries, fields),
            _ => self.report(section.line, "it must be a table of settings"),
        }
    }

    fn read_table(&mut self, prefix: &str, entries: &[Entry], mut fields: Fields<'_>) {
        for entry in entries {
            let key = suggest::key(&entry.key);
            let Some((_, field)) = fields.iter_mut().find(|(name, _)| *name == key) else {
                let message = unknown_key(prefix, &entry.key, &fields, self.problems.len());
                self.report(entry.line, message);
                continue;
            };
            let path = format!("{prefix}{key}");
            if matches!(entry.value, Value::Null) {
                continue;
            } else if self.lines.insert(path.clone(), entry.line).is_some() {
                self.report(entry.line, format!("`{path}` is set twice: keep one"));
                continue;
            }
            match self.write(&path, &entry.value, field) {
                Ok(Some(value)) => self.entries.push(format!("{path} = {value}")),
                Ok(None) => {}
                Err(advice) => self.report(entry.line, format!("`{path}`: {advice}")),
            }
        }
    }

    /// Sets `field`, and gives the value in one spelling, unless it is a table of others.
    fn write(
        &mut self,
        path: &str,
        value: &Value,
        field: &mut Field<'_>,
    ) -> Result<Option<String>, &'static str> {
        Ok(Some(match field {
            Field::Count(place) => place.insert(value.count()?).to_string(),
            Field::Float(place) => place.insert(value.float()?).to_string(),
            Field::Flag(place) => place.insert(value.flag()?).to_string(),
            Field::Duration(place) => match *place.insert(value.duration()?) {
                Duration::MAX => "none".into(),
                duration => format!("{duration:?}"),
            },
            Field::Jitter(place) => format!("{:?}", place.insert(value.jitter()?)).to_lowercase(),
            Field::OnRejection(place) => {
                format!("{:?}", place.insert(value.on_rejection()?)).to_lowercase()
            }
            Field::Repeatable(place) => match place.insert(value.repeatable()?) {
                Repeatable::Always => "true".into(),
                Repeatable::IfUnsent => "if_unsent".into(),
                Repeatable::Never => "false".into(),
            },
            Field::Code => return Err("only the code can set this"),
            Field::Group(group) => {
                if let Value::Table(entries) = value {
                    let before = self.entries.len();
                    self.read_table(&format!("{path}."), entries, group.turn_on());
                    return Ok((self.entries.len() == before).then(|| true.to_string()));
                }
                let on = (value.flag()).map_err(|_| "write true, false or a table of its keys")?;
                match on {
                    true => drop(group.turn_on()),
                    false => group.turn_off(),
                }
                on.to_string()
            }
        }))
    }

    /// Where the code has no backoff, or a function for it, `backoff = true` asks for the usual curve.
    fn turn_on_backoff(&self, layer: &mut Layer, policy: &Policy) {
        let bare = self.entries.iter().any(|entry| entry == "backoff = true");
        if bare && policy.written().call.backoff.custom.is_some() {
            layer.call.backoff = layer
                .call
                .backoff
                .factor(layer.call.backoff.or_defaults().factor);
        }
    }

    /// Reports each rule that is broken, at the line of its key.
    pub(super) fn report_broken(&mut self, checked: Result<(), InvalidPolicy>) {
        for problem in checked.err().iter().flat_map(InvalidPolicy::problems) {
            let line = self.lines.get(problem.key()).copied();
            self.report(line.unwrap_or(self.line), problem);
        }
    }

    /// Applies the rules that the builder applies.
    fn validate(&mut self, layer: &Layer, policy: &Policy) {
        let mut broken = Problems::new();
        layer.check(policy.written(), &mut broken);
        self.report_broken(broken.into_result());
        for control in ["breaker", "budget"] {
            let prefix = format!("{control}.");
            let is_tuned = self.lines.keys().any(|path| path.starts_with(&prefix));
            if let Some(owner) = policy.owner_of(control).filter(|_| is_tuned) {
                let owner = owner.name();
                let message = format!("it shares the {control} of {owner:?}: set the keys there");
                self.report(self.lines[control], message);
            }
        }
    }
}

fn unknown_key(
    prefix: &str,
    written: &str,
    fields: &Fields<'_>,
    earlier_problems: usize,
) -> String {
    let key = quoted(&format!("{prefix}{written}"));
    if earlier_problems >= ADVISED {
        return format!("unknown key {key}");
    }
    let known: Vec<_> = (fields.iter())
        .filter(|(_, field)| !matches!(field, Field::Code))
        .map(|(name, _)| *name)
        .collect();
    let advice = match suggest::nearest(written, &known) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use one of `{}`", known.join("`, `")),
    };
    format!("unknown key {key}: {advice}")
}
