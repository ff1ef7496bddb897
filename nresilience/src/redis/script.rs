//! A limiter's requests, as calls of the script that keeps its count.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::{RedisResult, Script};

use super::{Store, runtime};
use crate::control::limiter::{HORIZON, Rule};
use crate::limit::{Answer, Ledger, Reply, Request, Usage};
use crate::policy::KeyId;

pub(super) static SCRIPT: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("count.lua")));

/// Lua's numbers hold the present plus this, in microseconds, exactly.
const LONGEST_PERIOD: Duration = Duration::from_secs(100 * 365 * 86_400);

/// The count of one limiter in a store.
#[derive(Clone)]
pub(super) struct Count {
    store: Store,
    key: Arc<str>,
    /// The key of a call, in a limiter that is `per_key`.
    of_call: Option<KeyId>,
}

impl Count {
    pub(super) fn new(store: Store, key: &str) -> Self {
        Self {
            store,
            key: key.into(),
            of_call: None,
        }
    }

    async fn run(&self, rule: Rule, request: Request) -> RedisResult<Answer> {
        let Store { link, timeout } = &self.store;
        let (kind, permits, period) = match rule {
            Rule::Window { quota, period } => ("window", quota, period.min(LONGEST_PERIOD)),
            Rule::Rate { per_second, .. } => ("rate", per_second, Duration::from_secs(1)),
            _ => unreachable!("only a fixed rate can be shared"),
        };
        let (mut used, mut age) = (0, Duration::ZERO);
        let (action, weight, receipt, within) = match request {
            Request::Take {
                weight,
                returns_within: Some(within),
            } => ("spread", weight, 0, within),
            Request::Take { weight, .. } => ("take", weight, 0, Duration::ZERO),
            Request::GiveBack { weight, receipt } => ("give back", weight, receipt, Duration::ZERO),
            Request::Settle {
                weights,
                receipt,
                age: since_grant,
            } => {
                (used, age) = (weights.1, since_grant);
                ("settle", weights.0, receipt, Duration::ZERO)
            }
            Request::Probe => {
                link.connect().await?;
                ("take", 0, 0, Duration::ZERO)
            }
        };
        // The key travels as an argument of its own. The prefix keeps it off other data.
        let mut call = SCRIPT.key(match self.of_call {
            None => format!("nresilience:{kind}:{}", self.key),
            Some(id) => format!("nresilience:keyed-{kind}:{}:{id}", self.key),
        });
        call.arg((kind, permits, micros(period), rule.capacity()))
            .arg((action, weight, receipt))
            .arg((micros(HORIZON), crate::sandbox::random(), micros(within)))
            .arg((used, micros(age)));
        let (wait, receipt, used, first_back, last_back): (u64, u64, u32, u64, u64) =
            link.run(&call, *timeout).await?;
        Ok(Answer {
            receipt: match wait {
                0 => Ok(receipt),
                wait => Err(Duration::from_micros(wait)),
            },
            usage: Usage {
                used,
                first_back: Duration::from_micros(first_back),
                last_back: Duration::from_micros(last_back),
            },
        })
    }
}

impl Ledger for Count {
    fn of_key(&self, key: KeyId) -> Box<dyn Ledger> {
        Box::new(Self {
            of_call: Some(key),
            ..self.clone()
        })
    }

    fn send(&self, rule: Rule, request: Request, reply: Reply) {
        let runtime = match runtime::handle() {
            Ok(runtime) => runtime,
            Err(error) => {
                return reply(Err(format!("cannot start a thread for the store: {error}")));
            }
        };
        let count = self.clone();
        runtime.spawn(async move {
            let answer = count.run(rule, request).await;
            reply(answer.map_err(|error| error.to_string()));
        });
    }
}

fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1000)).unwrap_or(u64::MAX)
}
