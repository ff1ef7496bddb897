//! Ruling out a redirect in a client whose redirect policy is not ours.
//!
//! What shows is the body. reqwest holds it until the request ends, unless a 301, 302
//! or 303 has turned a POST into a GET. After a 307 or 308 it still does, but those say
//! that the request was not carried out.
//!
//! hyper holds the body too while it writes it, which can be long after an early answer.
//! So only a body that is let go in the request's last poll shows anything.
//!
//! That leaves out every other method, which keeps its body at a 301 or 302, and an empty
//! body, which reqwest never holds.

use std::future;
use std::mem;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::task::{Context, Poll, Waker};
use std::thread::{self, ThreadId};

use bytes::Bytes;
use http::Method;
use http_body::Body as _;
use reqwest::{Request, Response, Url};
use reqwest_middleware::Error;

pub(super) struct HeldBody {
    url: Url,
    /// Set when the last holder of the body lets it go.
    dropped_by: Arc<OnceLock<ThreadId>>,
    is_copied: Arc<AtomicBool>,
}

struct Owner(Bytes, Arc<OnceLock<ThreadId>>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.1.get_or_init(|| thread::current().id());
    }
}

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// An extension that notes when its request is copied. `ClientBuilder::from_client` can add
/// a middleware after ours, and a copy that it keeps would hold the body in reqwest's place.
struct CopyAlarm(Arc<AtomicBool>);

impl Clone for CopyAlarm {
    fn clone(&self) -> Self {
        self.0.store(true, Ordering::Relaxed);
        Self(self.0.clone())
    }
}

impl HeldBody {
    /// Whether the body of `request` would show a redirect.
    pub(super) fn can_watch(request: &Request) -> bool {
        let bytes = request.body().and_then(reqwest::Body::as_bytes);
        request.method() == Method::POST && bytes.is_some_and(|bytes| !bytes.is_empty())
    }

    /// Gives `request` the same body under an owner that can be watched.
    pub(super) fn install(mut request: Request) -> reqwest::Result<(Request, Self)> {
        let bytes = take_bytes(&mut request).unwrap_or_default();
        let this = Self {
            url: request.url().clone(),
            dropped_by: Arc::default(),
            is_copied: Arc::default(),
        };
        *request.body_mut() = Some(Bytes::from_owner(Owner(bytes, this.dropped_by.clone())).into());
        let request = with_extension(request, CopyAlarm(this.is_copied.clone()))?;
        Ok((request, this))
    }

    /// The result of `sending`, and whether it may have come after a redirect.
    pub(super) async fn watch(
        self,
        mut sending: impl Future<Output = Result<Response, Error>> + Unpin,
    ) -> (Result<Response, Error>, bool) {
        // reqwest yields after each redirect, and lets go of everything in its last poll.
        let mut is_held = true;
        let result = future::poll_fn(|cx| {
            is_held = self.dropped_by.get().is_none();
            Pin::new(&mut sending).poll(cx)
        })
        .await;
        drop(sending);
        is_held &= self.dropped_by.get() == Some(&thread::current().id());
        let moved = (result.as_ref()).is_ok_and(|response| !same_target(response.url(), &self.url));
        (
            result,
            moved || !is_held || self.is_copied.load(Ordering::Relaxed),
        )
    }
}

/// Takes out a body that is in memory, without copying it.
fn take_bytes(request: &mut Request) -> Option<Bytes> {
    let body = request.body_mut().as_mut()?;
    match Pin::new(body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Ok(frame))) => frame.into_data().ok(),
        _ => None,
    }
}

/// Only an `http::Request` shows its extensions. The conversion would parse the URL
/// twice and drop its fragment, so a short one stands in for it.
fn with_extension(mut request: Request, extension: CopyAlarm) -> reqwest::Result<Request> {
    static SHORT: LazyLock<Url> = LazyLock::new(|| Url::parse("a://b").expect("it is a URL"));
    let url = mem::replace(request.url_mut(), SHORT.clone());
    let mut open = http::Request::try_from(request)?;
    open.extensions_mut().insert(extension);
    let mut request = Request::try_from(open)?;
    *request.url_mut() = url;
    Ok(request)
}

fn same_target(a: &Url, b: &Url) -> bool {
    a.authority() == b.authority() && a.path() == b.path() && a.query() == b.query()
}
