//! The client. It says what the errors mean and what the limits are, and has no retry code.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{Stream, TryStreamExt, stream};
use nresilience::http::{ResponseExt, StatusError};
use nresilience::{Classify, Failure, Limiter, Policy, Verdict, resilient};
use reqwest::{Client, StatusCode};
use tokio::sync::Mutex;

const MAX_TOKENS: usize = 4_000;

/// A provider has 20 s to begin its answer, the wait for its quota included.
static CHAT: Policy = Policy::http()
    .name("chat")
    .attempt_timeout(Duration::from_secs(20))
    .build();

#[derive(Debug, thiserror::Error, Classify)]
pub(crate) enum Error {
    #[error("{0}: {body}", body = String::from_utf8_lossy(.0.body()))]
    #[classify(with = by_status)]
    Status(#[from] StatusError),
    #[error("the answer broke off")]
    #[transient]
    BrokeOff(#[from] EventStreamError<reqwest::Error>),
    #[error("the answer ended early")]
    #[transient]
    EndedEarly,
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

fn by_status(error: &StatusError) -> Verdict {
    let body = String::from_utf8_lossy(error.body());
    match error.status().as_u16() {
        401 if body.contains("token_expired") => Verdict::refused(),
        429 if body.contains("out_of_credit") => Verdict::PERMANENT,
        _ => error.verdict(),
    }
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Text(String),
    Done { tokens: u32 },
}

/// Streams the answer of the first provider that begins one. Any later failure ends the stream.
pub(crate) async fn ask(
    providers: &[Provider],
    prompt: &str,
) -> Result<impl Stream<Item = Result<String, Error>>, Error> {
    let call = CHAT.failover(providers, |provider| provider.generate(prompt));
    call.await.map_err(Failure::flatten)
}

pub(crate) struct Provider {
    http: Client,
    url: String,
    quota: Limiter,
    access_token: Mutex<Option<String>>,
}

// Each provider has a breaker of its own, which is found by this hash.
impl Hash for Provider {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.url.hash(hasher);
    }
}

impl Provider {
    pub(crate) fn new(http: Client, url: String, tokens_a_minute: u32) -> Self {
        let quota = Limiter::per_window(tokens_a_minute, Duration::from_secs(60));
        let access_token = Mutex::new(None);
        Self {
            http,
            url,
            quota,
            access_token,
        }
    }

    /// A failure goes to the next provider. A refusal (no quota, an old token) is waited out.
    #[resilient(
        stream,
        attempts = 1,
        on_rejection = "wait",
        deadline = "none",
        idle_timeout = "20s",
        limit = self.quota.weight(prompt.len() + MAX_TOKENS),
    )]
    async fn generate(
        &self,
        prompt: &str,
    ) -> Result<impl Stream<Item = Result<String, Error>>, Error> {
        let token = self.sign_in().await?;
        let body = serde_json::json!({ "prompt": prompt, "max_tokens": MAX_TOKENS });
        let post = self.http.post(format!("{}/generate", self.url));
        let response = post.bearer_auth(&token).json(&body).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.access_token.lock().await.take_if(|it| *it == token);
        }
        let response = response.ensure_success_with_body(1024).await;
        // An error costs no tokens.
        let response = response.inspect_err(|_| self.quota.settle(0))?;
        let events = response.bytes_stream().eventsource();
        Ok(stream::try_unfold(events, async |mut events| {
            let event = events.try_next().await?.ok_or(Error::EndedEarly)?;
            match serde_json::from_str(&event.data)? {
                Event::Text(text) => return Ok(Some((text, events))),
                Event::Done { tokens } => self.quota.settle(tokens),
            }
            Ok(None)
        }))
    }

    /// The access token. If there is none, one caller fetches it while the others wait.
    async fn sign_in(&self) -> Result<String, Error> {
        let mut token = self.access_token.lock().await;
        if let Some(token) = &*token {
            return Ok(token.clone());
        }
        let response = self.http.post(format!("{}/token", self.url)).send().await?;
        let fresh = response.ensure_success()?.text().await?;
        Ok(token.insert(fresh).clone())
    }
}
