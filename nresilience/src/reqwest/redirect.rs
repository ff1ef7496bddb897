//! Noticing that reqwest followed a redirect.
//!
//! A POST that is served and redirected to a page that then refuses the connect,
//! or answers 429, looks like one that was never carried out: reqwest gives the
//! error the first URL, and a redirect may lead back to the same one.
//!
//! What does show is the body. reqwest holds it until the request ends, unless
//! the server has taken it and a redirect has turned the request into a GET.

use std::future;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::Body as _;
use reqwest::{Request, Response, Url};
use reqwest_middleware::Error;

pub(super) struct Lookout {
    url: Url,
    /// Alive for as long as reqwest holds the body. `None` for a stream.
    body: Option<Weak<Bytes>>,
    is_empty: bool,
}

struct Owner(Arc<Bytes>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Lookout {
    /// Gives `request` the same body under an owner that can be watched.
    pub(super) fn post(request: &mut Request) -> Self {
        let bytes = take_bytes(request).map(Arc::new);
        let lookout = Self {
            url: request.url().clone(),
            body: bytes.as_ref().map(Arc::downgrade),
            is_empty: bytes.as_ref().is_some_and(|bytes| bytes.is_empty()),
        };
        if let Some(bytes) = bytes {
            *request.body_mut() = Some(Bytes::from_owner(Owner(bytes)).into());
        }
        lookout
    }

    /// The result of `sending`, and whether it may have come after a redirect.
    pub(super) async fn watch(
        self,
        mut sending: impl Future<Output = Result<Response, Error>> + Unpin,
    ) -> (Result<Response, Error>, bool) {
        // reqwest yields after each redirect, and lets go of everything in its last poll.
        let mut let_go = false;
        let result = future::poll_fn(|cx| {
            let_go = self.body.as_ref().is_some_and(|b| b.strong_count() == 0);
            Pin::new(&mut sending).poll(cx)
        })
        .await;
        let redirected = match &result {
            // An empty body is let go as soon as it is sent.
            Ok(response) => (let_go && !self.is_empty) || !same_target(response.url(), &self.url),
            Err(_) => let_go || self.body.is_none(),
        };
        (result, redirected)
    }
}

/// Takes out a body that is in memory, without copying it.
fn take_bytes(request: &mut Request) -> Option<Bytes> {
    let Some(body) = request.body_mut() else {
        return Some(Bytes::new());
    };
    body.as_bytes()?;
    match Pin::new(body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Ok(frame))) => frame.into_data().ok(),
        _ => Some(Bytes::new()),
    }
}

fn same_target(a: &Url, b: &Url) -> bool {
    a.authority() == b.authority() && a.path() == b.path() && a.query() == b.query()
}
