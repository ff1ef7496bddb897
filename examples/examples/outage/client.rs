//! The calling side. This file is all that a user of nresilience writes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use nresilience::http::{ResponseExt, StatusError};
use nresilience::{Classify, Criticality, Verdict, resilient};

#[derive(Debug, thiserror::Error, Classify)]
pub(crate) enum OrderError {
    #[error("the backfill gives way while the service is in trouble")]
    #[refused(retry_after = "1.5s")]
    GaveWay,

    #[error(transparent)]
    Http(#[from] reqwest::Error),

    #[error(transparent)]
    Status(#[from] StatusError),

    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

pub(crate) struct Orders {
    http: reqwest::Client,
    url: String,
    last_failure: Mutex<Option<Instant>>,
    pub(crate) sent: AtomicU32,
}

impl Orders {
    pub(crate) fn new(url: String) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder().no_proxy().build()?;
        Ok(Self {
            http,
            url,
            last_failure: Mutex::default(),
            sent: AtomicU32::new(0),
        })
    }

    /// With the attribute.
    #[resilient(policy = "http", admit = || self.shed_backfill())]
    pub(crate) async fn order(&self) -> Result<String, OrderError> {
        self.order_once()
            .await
            .inspect_err(|_| *self.last_failure() = Some(Instant::now()))
    }

    /// Without it.
    pub(crate) async fn order_once(&self) -> Result<String, OrderError> {
        self.sent.fetch_add(1, Ordering::Relaxed);
        Ok(self
            .http
            .get(&self.url)
            .send()
            .await?
            .ensure_success()?
            .text()
            .await?)
    }

    /// A refusal here backs off, but costs no retry budget and never opens the breaker.
    fn shed_backfill(&self) -> Result<Verdict, OrderError> {
        let in_trouble = self
            .last_failure()
            .is_some_and(|at| at.elapsed() < Duration::from_secs(2));
        if in_trouble && Criticality::current() < Criticality::Critical {
            return Err(OrderError::GaveWay);
        }
        Ok(Verdict::OK)
    }

    fn last_failure(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        self.last_failure
            .lock()
            .expect("nothing panics under this lock")
    }
}
