//! How each vendor counts and what it says, by its own documents.
//!
//! The headers and their meanings are the vendor's. Where a limit is marked as scaled, or
//! the vendor names none, it is one that a short test can reach.

use fastrand::Rng;

use crate::meters::Rule::{Aligned, Fixed, Refilling, Sliding};
use crate::meters::{Count, Meters};
use crate::network::{Call, Reply};

pub(crate) struct Vendor {
    pub(crate) name: &'static str,
    /// One of the calls that its users make.
    pub(crate) call: fn(&mut Rng) -> Call,
    pub(crate) serve: fn(&mut Meters, &Call) -> Reply,
}

/// The test begins at 2024-03-26T20:00:00Z.
const EPOCH: u64 = 1_711_483_200;

pub(crate) fn time_of_day(seconds: f64) -> String {
    let seconds = 20 * 3600 + seconds as u64;
    format!(
        "{}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn epoch_reset(meters: &Meters, count: Count) -> u64 {
    EPOCH + (meters.now + count.reset).ceil() as u64
}

/// Served, or throttled with `status`.
fn reply(allowed: bool, status: u16) -> Reply {
    Reply::new(if allowed { 200 } else { status })
}

/// github/docs, `rate-limits-for-the-rest-api.md`: each resource is counted apart for each
/// user, and a spent one answers 403. A secondary limit has `retry-after`, and cannot be seen coming.
pub(crate) const GITHUB: Vendor = Vendor {
    name: "GitHub",
    call: |random| match random.u8(..4) {
        0 | 1 => Call::get(format!("/search/issues?q={}", random.u8(..))),
        2 => Call::get(format!("/repos/a/{}", random.u8(..))),
        _ => Call::post("/repos/a/b/issues", "issue"),
    },
    serve: |meters, call| {
        let (resource, rule) = match call.path.starts_with("/search/") {
            true => ("search", Fixed(30, 60.0)),
            // Scaled from 5,000.
            false => ("core", Fixed(150, 3600.0)),
        };
        let writes = u32::from(call.is_write());
        let [primary, secondary] = meters.charge_both([
            (format!("{} {resource}", call.user), rule, 1),
            (format!("{} content", call.user), Fixed(40, 60.0), writes),
        ]);
        reply(primary.allowed && secondary.allowed, 403)
            .with("x-ratelimit-resource", resource)
            .with("x-ratelimit-limit", primary.limit)
            .with("x-ratelimit-remaining", primary.remaining)
            .with("x-ratelimit-reset", epoch_reset(meters, primary))
            .retry_after(secondary)
    },
};

/// gitlabhq, `user_and_ip_rate_limits.md`: the headers show the throttle of the HTTP layer,
/// by name. The application's own limits, as on creating issues, are in no header.
pub(crate) const GITLAB: Vendor = Vendor {
    name: "GitLab",
    call: |random| match random.u8(..4) {
        0 => Call::post("/api/v4/projects/1/issues", "issue"),
        1 => Call::get(format!("/a/b/-/issues/{}", random.u8(..))),
        _ => Call::get(format!("/api/v4/projects/{}", random.u8(..))),
    },
    serve: |meters, call| {
        let name = match call.path.starts_with("/api/") {
            true => "throttle_authenticated_api",
            false => "throttle_authenticated_web",
        };
        let count = meters.charge(format!("{} {name}", call.user), Aligned(60, 60.0), 1);
        let issues = u32::from(call.is_write() && count.allowed);
        let issues = meters.charge(format!("{} issues", call.user), Aligned(30, 60.0), issues);
        reply(count.allowed && issues.allowed, 429)
            .with("ratelimit-name", name)
            .with("ratelimit-limit", count.limit)
            .with("ratelimit-remaining", count.remaining)
            .with("ratelimit-reset", epoch_reset(meters, count))
            .retry_after(count)
    },
};

/// discord-api-docs, `Rate_Limits.md`: a bucket's name leaves out the channel, though each
/// channel is counted apart. The global limit answers without the headers of a bucket.
pub(crate) const DISCORD: Vendor = Vendor {
    name: "Discord",
    call: |random| {
        let channel = format!("/api/v10/channels/{}", random.u8(..4));
        match random.u8(..8) {
            0 => Call::post(channel, "name").method("PATCH"),
            1 | 2 => Call::get(format!("{channel}/messages")),
            _ => Call::post(format!("{channel}/messages"), "text"),
        }
    },
    serve: |meters, call| {
        let global = meters.charge(format!("{} global", call.user), Fixed(50, 1.0), 1);
        if !global.allowed {
            return (Reply::new(429).with("x-ratelimit-global", true)).retry_after(global);
        }
        let (bucket, rule) = match call.method {
            "PATCH" => ("rename", Fixed(2, 600.0)),
            "GET" => ("history", Fixed(5, 1.0)),
            _ => ("send", Fixed(5, 5.0)),
        };
        let count = meters.charge(format!("{} {bucket} {}", call.user, call.path), rule, 1);
        reply(count.allowed, 429)
            .with("x-ratelimit-bucket", bucket)
            .with("x-ratelimit-limit", count.limit)
            .with("x-ratelimit-remaining", count.remaining)
            .with("x-ratelimit-reset", epoch_reset(meters, count))
            .with(
                "x-ratelimit-reset-after",
                format!("{:.3}", count.reset + 0.0005),
            )
            .retry_after(count)
    },
};

/// The buckets of requests and of tokens, for the model that only the body names.
fn charge_model(meters: &mut Meters, call: &Call, requests: u32) -> [Count; 2] {
    let name = |unit| format!("{} {} {unit}", call.user, call.subject);
    let (requests, tokens) = match call.subject {
        "large" => (requests, requests * 400),
        _ => (requests * 2, requests * 4000),
    };
    meters.charge_both([
        (name("requests"), Refilling(requests, 60.0), 1),
        (name("tokens"), Refilling(tokens, 60.0), call.tokens),
    ])
}

fn prompt(path: &str, random: &mut Rng) -> Call {
    let call = Call::post(path, ["large", "large", "small"][random.usize(..3)]);
    let tokens = [100, 300, 1000][random.usize(..3)];
    Call { tokens, ..call }
}

/// The "Rate limits" guide, as its forum quotes it: a reset is the time until the limit is
/// back in its initial state, as a duration.
pub(crate) const OPENAI: Vendor = Vendor {
    name: "OpenAI",
    call: |random| prompt("/v1/responses", random),
    serve: |meters, call| {
        let counts = charge_model(meters, call, 60);
        let mut reply = reply(counts.iter().all(|count| count.allowed), 429);
        for (unit, count) in ["requests", "tokens"].into_iter().zip(counts) {
            reply = reply
                .with(&format!("x-ratelimit-limit-{unit}"), count.limit)
                .with(&format!("x-ratelimit-remaining-{unit}"), count.remaining)
                .with(
                    &format!("x-ratelimit-reset-{unit}"),
                    format!("{:.3}s", count.reset),
                );
        }
        reply
    },
};

/// The API's "Rate limits" page: token buckets, a reset that is the RFC 3339 time at which
/// one is full, tokens rounded to the nearest thousand, and `retry-after` on a 429.
pub(crate) const ANTHROPIC: Vendor = Vendor {
    name: "Anthropic",
    call: |random| prompt("/v1/messages", random),
    serve: |meters, call| {
        let [requests, mut tokens] = charge_model(meters, call, 50);
        tokens.remaining = (tokens.remaining + 500) / 1000 * 1000;
        let mut reply = reply(requests.allowed && tokens.allowed, 429);
        for (unit, count) in [("requests", requests), ("input-tokens", tokens)] {
            let full = time_of_day((meters.now + count.reset).ceil());
            reply = reply
                .with(&format!("anthropic-ratelimit-{unit}-limit"), count.limit)
                .with(
                    &format!("anthropic-ratelimit-{unit}-remaining"),
                    count.remaining,
                )
                .with(
                    &format!("anthropic-ratelimit-{unit}-reset"),
                    format!("2024-03-26T{full}Z"),
                );
        }
        let is_longer = !tokens.allowed && (requests.allowed || tokens.wait > requests.wait);
        reply.retry_after(if is_longer { tokens } else { requests })
    },
};

fn read_or_write(random: &mut Rng) -> Call {
    match random.u8(..5) {
        0 => Call::post("/orders", "order"),
        1 => Call::get(format!("/static/{}", random.u8(..4))),
        _ => Call::get(format!("/items/{}", random.u8(..))),
    }
}

/// draft-ietf-httpapi-ratelimit-headers: several policies at once; a reset that need not
/// bring back the whole limit, as in a sliding window; a cache that keeps old fields.
pub(crate) const IETF: Vendor = Vendor {
    name: "IETF",
    call: read_or_write,
    serve: |meters, call| {
        if call.path.starts_with("/static/") {
            return (Reply::new(200).with("age", 300)).with("ratelimit", r#""minute";r=0;t=55"#);
        }
        let minute = meters.charge(format!("{} minute", call.user), Aligned(200, 60.0), 1);
        let burst = meters.charge(format!("{} burst", call.user), Sliding(10, 3.0), 1);
        let field =
            |name, it: Count| format!(r#""{name}";r={};t={}"#, it.remaining, it.reset.ceil());
        reply(minute.allowed && burst.allowed, 429)
            .with(
                "ratelimit-policy",
                r#""burst";q=10;w=3, "minute";q=200;w=60"#,
            )
            .with("ratelimit", field("burst", burst))
            .with("ratelimit", field("minute", minute))
    },
};

/// The same draft in its version 07, over a fixed window. Static files are not counted.
pub(crate) const DRAFT_07: Vendor = Vendor {
    name: "draft 07",
    call: read_or_write,
    serve: |meters, call| {
        if call.path.starts_with("/static/") {
            return Reply::new(200);
        }
        let count = meters.charge(call.user.to_string(), Aligned(20, 2.0), 1);
        let (remaining, reset) = (count.remaining, count.reset.ceil());
        let field = format!("limit=20, remaining={remaining}, reset={reset}");
        reply(count.allowed, 429).with("ratelimit", field)
    },
};

/// docs.stripe.com/rate-limits: so many requests a second for each account (scaled from 100),
/// and a 429 beyond that. The model publishes no quota and no wait.
pub(crate) const STRIPE: Vendor = Vendor {
    name: "Stripe",
    call: |random| match random.bool() {
        true => Call::post("/v1/payment_intents", "payment"),
        false => Call::get(format!("/v1/payment_intents/{}", random.u8(..))),
    },
    serve: |meters, call| {
        let count = meters.charge(call.user.to_string(), Refilling(25, 1.0), 1);
        reply(count.allowed, 429)
    },
};

/// RFC 6585's 429, with a `Retry-After` and nothing else.
pub(crate) const RETRY_AFTER: Vendor = Vendor {
    name: "Retry-After",
    call: read_or_write,
    serve: |meters, call| {
        let cost = u32::from(!call.path.starts_with("/static/"));
        let count = meters.charge(call.user.to_string(), Fixed(40, 10.0), cost);
        reply(count.allowed, 429).retry_after(count)
    },
};
