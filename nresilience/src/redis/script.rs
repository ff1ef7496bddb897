//! A limiter's requests, as calls of the script that keeps its count.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{RedisResult, Script};

use super::Store;
use crate::control::limiter::{HORIZON, Rule};
use crate::limit::{Answer, Exchange, Ledger, Request};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("count.lua")));

/// Lua's numbers hold the present plus this, in microseconds, exactly.
const LONGEST_PERIOD: Duration = Duration::from_secs(100 * 365 * 86_400);

/// The count of one limiter in a store.
pub(super) struct Count {
    store: Store,
    key: Box<str>,
}

impl Count {
    pub(super) fn new(store: Store, key: &str) -> Self {
        Self {
            store,
            key: key.into(),
        }
    }

    async fn run(&self, rule: Rule, request: Request) -> RedisResult<Answer> {
        let Store { link, timeout } = &self.store;
        let (kind, permits, period) = match rule {
            Rule::Window { quota, period } => ("window", quota, period.min(LONGEST_PERIOD)),
            Rule::Rate { per_second, .. } => ("rate", per_second, Duration::from_secs(1)),
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => {
                unreachable!("only a rate can be shared")
            }
        };
        let (action, weight, receipt) = match request {
            Request::Take { weight, spread } => (if spread { "spread" } else { "take" }, weight, 0),
            Request::GiveBack { weight, receipt } => ("give back", weight, receipt),
            Request::Probe => {
                link.connect().await?;
                ("take", 0, 0)
            }
        };
        // The key travels as an argument of its own. The prefix keeps it off other data.
        let mut call = SCRIPT.key(format!("nresilience:{kind}:{}", self.key));
        call.arg((kind, permits, micros(period), rule.capacity()))
            .arg((action, weight, receipt))
            .arg((micros(HORIZON), crate::sandbox::random()));
        let (wait, receipt, used): (u64, u64, u32) = link.run(&call, *timeout).await?;
        Ok(Answer {
            receipt: match wait {
                0 => Ok(receipt),
                wait => Err(Duration::from_micros(wait)),
            },
            used,
        })
    }
}

impl Ledger for Count {
    fn exchange(&self, rule: Rule, request: Request) -> Exchange<'_> {
        Box::pin(async move {
            let answer = self.run(rule, request).await;
            answer.map_err(|error| error.to_string())
        })
    }
}

fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1000)).unwrap_or(u64::MAX)
}
