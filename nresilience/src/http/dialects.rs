//! The ways in which servers publish a quota.

use std::time::Duration;

use http::header::AGE;
use http::{HeaderMap, HeaderName, StatusCode};
use sfv::{BareItem, Dictionary, FieldType, Item, List, ListEntry, Parser};

use super::time::{self, LONGEST_VALUE};
use crate::control::quota::{Answer, Kind, Reading, Reply};
use crate::policy::keyed;

/// A dialect with one header for each number.
struct Dialect {
    remaining: &'static str,
    limit: &'static str,
    /// The most exact first.
    resets: &'static [&'static str],
    kind: Kind,
}

macro_rules! dialect {
    ($prefix:literal, $suffix:literal, $kind:ident) => {
        Dialect {
            remaining: concat!($prefix, "remaining", $suffix),
            limit: concat!($prefix, "limit", $suffix),
            resets: &[
                concat!($prefix, "reset-after", $suffix),
                concat!($prefix, "reset", $suffix),
            ],
            kind: Kind::$kind,
        }
    };
}

const EARLY_DRAFTS: Dialect = dialect!("ratelimit-", "", Window);

const VENDORS: &[Dialect] = &[
    dialect!("x-ratelimit-", "", Window),
    dialect!("x-rate-limit-", "", Window),
    dialect!("x-ratelimit-", "-requests", Requests),
    dialect!("x-ratelimit-", "-tokens", Tokens),
    dialect!("anthropic-ratelimit-requests-", "", Requests),
    dialect!("anthropic-ratelimit-tokens-", "", Tokens),
    dialect!("anthropic-ratelimit-input-tokens-", "", Tokens),
    dialect!("anthropic-ratelimit-output-tokens-", "", Tokens),
];

/// Where GitHub, Discord and GitLab say which of their quotas a response speaks of.
const BUCKET_NAMES: [&str; 3] = [
    "x-ratelimit-resource",
    "x-ratelimit-bucket",
    "ratelimit-name",
];

/// All that a response says of its quota.
pub(super) fn answer(status: StatusCode, headers: &HeaderMap) -> Answer {
    let is_cached = is_cached(headers);
    // The windows that a cache has kept are of another time, and maybe of another client.
    let readings = if is_cached {
        Vec::new()
    } else {
        windows(headers)
    };
    let is_spent = readings.iter().any(|reading| reading.remaining == 0);
    let retry_after = time::retry_after(headers);
    let says_wait = is_spent || retry_after.is_some();
    let reply = match status.as_u16() {
        _ if is_cached => Reply::Cached,
        429 | 529 => Reply::Throttled,
        403 if says_wait => Reply::Throttled,
        // Without a quota, it may be of one instance or one route behind a proxy.
        503 if says_wait && !readings.is_empty() => Reply::Throttled,
        408 | 500.. => Reply::Failed,
        _ => Reply::Served,
    };
    let name = |&header| time::text(headers, header).map(keyed::hash);
    Answer {
        reply,
        bucket: BUCKET_NAMES.iter().find_map(name),
        readings,
        retry_after,
    }
}

/// Whether a response that has not failed may have anything for its quota.
#[cfg(any(feature = "reqwest", feature = "tower"))]
#[inline]
pub(super) fn may_publish(headers: &HeaderMap) -> bool {
    names(headers).next().is_some()
}

/// The names in `headers` that begin as those of some dialect do.
fn names(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let is_of_a_dialect = |name: &&str| {
        name.starts_with("x-rate")
            || name.starts_with("ratelimit")
            || name.starts_with("anthropic-rate")
    };
    headers
        .keys()
        .map(HeaderName::as_str)
        .filter(is_of_a_dialect)
}

fn is_cached(headers: &HeaderMap) -> bool {
    let age = time::text(headers, AGE).and_then(|age| time::number(first(age)));
    age.is_some_and(|age| age > 0.0)
}

/// The windows in the most standard dialect that `headers` hold.
fn windows(headers: &HeaderMap) -> Vec<Reading> {
    // One pass over the names costs less than a look-up for each dialect.
    let (mut structured, mut early, mut vendors) = (false, None, Vec::new());
    for name in names(headers) {
        if name == "ratelimit" {
            structured = true;
        } else if name == EARLY_DRAFTS.remaining {
            early = EARLY_DRAFTS.read(headers);
        } else if let Some(vendor) = VENDORS.iter().find(|vendor| vendor.remaining == name) {
            vendors.extend(vendor.read(headers));
        }
    }
    if structured && let Some(named) = named_windows(headers).filter(|named| !named.is_empty()) {
        return named;
    }
    let single = structured.then(|| draft_07(headers)).flatten().or(early);
    single.map_or(vendors, |single| vec![single])
}

impl Dialect {
    fn read(&self, headers: &HeaderMap) -> Option<Reading> {
        let amount = |text| time::number(first(text)).map(whole);
        let remaining = amount(time::text(headers, self.remaining)?)?;
        let limits = time::text(headers, self.limit).unwrap_or_default();
        let limit = amount(limits);
        let reset = |&name| {
            // A date has a comma of its own.
            let text = time::text(headers, name)?;
            time::reset(text, headers).or_else(|| time::reset(first(text), headers))
        };
        Some(Reading {
            window: keyed::hash(self.remaining),
            remaining,
            limit,
            reset: self.resets.iter().find_map(reset),
            period: period_of(limit.filter(|_| limits.contains(';')), headers, self.limit),
            kind: self.kind,
        })
    }
}

/// `100, 100;w=10` gives the window in force first, and then every policy.
fn first(list: &str) -> &str {
    list.split([',', ';']).next().unwrap_or(list).trim()
}

/// `RateLimit: "burst";r=50;t=30` with `RateLimit-Policy: "burst";q=100;w=60`.
fn named_windows(headers: &HeaderMap) -> Option<Vec<Reading>> {
    let windows: List = structured(headers, "ratelimit")?;
    let policies: List = structured(headers, "ratelimit-policy").unwrap_or_default();
    let read = |window: &Item| {
        let named = name(window)?;
        let policy = items(&policies).find(|policy| name(policy) == Some(named));
        Some(Reading {
            window: keyed::hash(named),
            remaining: whole(parameter(window, "r")?),
            limit: policy.and_then(|policy| parameter(policy, "q")).map(whole),
            reset: parameter(window, "t").map(|reset| time::numeric_reset(reset, headers)),
            period: policy.and_then(period),
            kind: Kind::Window,
        })
    };
    Some(items(&windows).filter_map(read).collect())
}

/// `RateLimit: limit=100, remaining=50, reset=5`.
fn draft_07(headers: &HeaderMap) -> Option<Reading> {
    let members: Dictionary = structured(headers, "ratelimit")?;
    let member = |key: &str| amount(&item(members.get(key)?)?.bare_item);
    let limit = member("limit").map(whole);
    Some(Reading {
        window: keyed::hash(EARLY_DRAFTS.remaining),
        remaining: whole(member("remaining")?),
        limit,
        reset: member("reset").map(|reset| time::numeric_reset(reset, headers)),
        period: period_of(limit, headers, "ratelimit-policy"),
        kind: Kind::Window,
    })
}

/// The `w` of `limit` in a list such as `100;w=10, 1000;w=3600`.
fn period_of(limit: Option<u64>, headers: &HeaderMap, name: &str) -> Option<Duration> {
    let (limit, policies): (_, List) = (limit?, structured(headers, name)?);
    items(&policies)
        .filter(|policy| amount(&policy.bare_item).map(whole) == Some(limit))
        .find_map(period)
}

/// A structured field, which may be spread over several lines.
fn structured<T: FieldType>(headers: &HeaderMap, name: &str) -> Option<T> {
    let mut field = Vec::new();
    for line in headers.get_all(name).iter().filter(|line| !line.is_empty()) {
        if field.len() + line.len() > LONGEST_VALUE {
            return None;
        }
        field.extend(line.as_bytes());
        field.push(b',');
    }
    field.pop()?;
    Parser::new(&field).parse().ok()
}

fn item(entry: &ListEntry) -> Option<&Item> {
    match entry {
        ListEntry::Item(item) => Some(item),
        ListEntry::InnerList(_) => None,
    }
}

fn items(list: &List) -> impl Iterator<Item = &Item> {
    list.iter().filter_map(item)
}

fn name(item: &Item) -> Option<&str> {
    match &item.bare_item {
        BareItem::String(name) => Some(name.as_str()),
        BareItem::Token(name) => Some(name.as_str()),
        _ => None,
    }
}

fn period(policy: &Item) -> Option<Duration> {
    parameter(policy, "w").map(time::seconds)
}

fn parameter(item: &Item, key: &str) -> Option<f64> {
    amount(item.params.get(key)?)
}

fn amount(value: &BareItem) -> Option<f64> {
    let amount = match value {
        // It has at most fifteen digits, which a float holds exactly.
        BareItem::Integer(integer) => i64::from(*integer) as f64,
        BareItem::Decimal(decimal) => f64::from(*decimal),
        _ => return None,
    };
    (amount >= 0.0).then_some(amount)
}

/// Rounds down, and saturates.
fn whole(amount: f64) -> u64 {
    amount as u64
}
