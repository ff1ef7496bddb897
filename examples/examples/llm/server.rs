//! A provider on loopback, which can be told to misbehave.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post, serve::ListenerExt};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::sleep;

pub(crate) const TOKENS_A_MINUTE: u32 = 90_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Healthy,
    Down,
    OutOfCredit,
    /// It sends this many words of each answer, and then has the fault.
    After(usize, Fault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The connection is lost.
    Cut,
    /// The response ends as if it were whole.
    #[cfg(test)]
    End,
    /// Nothing more is sent.
    #[cfg(test)]
    Stall,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub(crate) requests: u32,
    pub(crate) sign_ins: u32,
    pub(crate) over_quota: u32,
}

#[derive(Default)]
struct Account {
    mode: Mode,
    counts: Counts,
    /// The one access token that is valid.
    token: u32,
    /// The tokens that were used, and the most that unfinished answers may use. They never
    /// leave the quota, since the example is over within a minute.
    spent: u32,
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) answer: &'static str,
    account: Arc<Mutex<Account>>,
}

impl Server {
    pub(crate) async fn start(answer: &'static str) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let account = Arc::default();
        let server = Self {
            url,
            answer,
            account,
        };
        let routes = Router::new()
            .route("/token", post(sign_in))
            .route("/generate", post(generate))
            .with_state(server.clone());
        // Each word goes out as soon as it is written.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(server)
    }

    pub(crate) fn set(&self, mode: Mode) {
        self.account().mode = mode;
    }

    pub(crate) fn expire_token(&self) {
        self.account().token += 1;
    }

    /// What has happened since this was last called.
    pub(crate) fn take_counts(&self) -> Counts {
        std::mem::take(&mut self.account().counts)
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().expect("no handler panics")
    }
}

async fn sign_in(State(server): State<Server>) -> String {
    let mut account = server.account();
    account.counts.sign_ins += 1;
    account.token.to_string()
}

#[derive(serde::Deserialize)]
struct Generate {
    prompt: String,
    max_tokens: u32,
}

async fn generate(
    State(server): State<Server>,
    headers: HeaderMap,
    Json(request): Json<Generate>,
) -> Response {
    let refuse = |status, code| (status, Json(json!({ "error": code }))).into_response();
    let mut account = server.account();
    account.counts.requests += 1;
    let valid = format!("Bearer {}", account.token);
    if headers
        .get(AUTHORIZATION)
        .is_none_or(|given| *given != valid)
    {
        return refuse(StatusCode::UNAUTHORIZED, "token_expired");
    }
    let (length, fault) = match account.mode {
        Mode::Healthy => (usize::MAX, None),
        Mode::Down => return refuse(StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        Mode::OutOfCredit => return refuse(StatusCode::TOO_MANY_REQUESTS, "out_of_credit"),
        Mode::After(words, fault) => (words, Some(fault)),
    };
    let prompt = request.prompt.split(' ').count() as u32;
    if account.spent + prompt + request.max_tokens > TOKENS_A_MINUTE {
        account.counts.over_quota += 1;
        return refuse(StatusCode::TOO_MANY_REQUESTS, "rate_limited");
    }
    account.spent += prompt + request.max_tokens;
    drop(account);

    let words = server.answer.split_inclusive(' ').take(length);
    let written = words.clone().count() as u32;
    let text = stream::iter(words).map(|word| Ok(json!({ "text": word })));
    let end = stream::once(async move {
        server.account().spent -= request.max_tokens.saturating_sub(written);
        match fault {
            None => Some(Ok(json!({ "done": { "tokens": prompt + written } }))),
            Some(Fault::Cut) => Some(Err(io::Error::other("the model crashed"))),
            #[cfg(test)]
            Some(Fault::End) => None,
            #[cfg(test)]
            Some(Fault::Stall) => std::future::pending().await,
        }
    });
    let events = text.chain(end.filter_map(std::future::ready));
    Sse::new(events.then(async |data| {
        sleep(Duration::from_millis(15)).await;
        data.map(|data| Event::default().data(data.to_string()))
    }))
    .into_response()
}
