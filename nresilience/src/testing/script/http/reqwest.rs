//! A scripted server as the last middleware of a reqwest client.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{future, io, iter};

use bytes::Bytes;
use http::Extensions;
use http_body::{Body, Frame, SizeHint};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use tokio::time::{Sleep, sleep};

use super::{Failed, HttpScript, ScriptedBody};
use crate::http::Resilience;
use crate::reqwest::{client_with, error_of};

/// A client that finds no address for any host. Nothing else makes an error of which
/// `is_connect` is true.
static OFFLINE: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy();
    let client = builder.dns_resolver(Arc::new(NoAddresses)).build();
    client.expect("reqwest cannot build a client")
});

struct NoAddresses;

impl Resolve for NoAddresses {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(future::ready(Ok(Box::new(iter::empty()) as Addrs)))
    }
}

impl HttpScript {
    /// A client like that of [`build_client`](crate::reqwest::build_client), whose requests
    /// all come here, whatever their URL.
    ///
    /// # Panics
    ///
    /// If reqwest cannot build a client, as `reqwest::Client::new` does.
    pub fn client(&self) -> ClientWithMiddleware {
        self.client_with(Resilience::new())
    }

    /// As [`client`](Self::client), with settings of your own.
    ///
    /// # Panics
    ///
    /// As [`client`](Self::client).
    pub fn client_with(&self, resilience: Resilience) -> ClientWithMiddleware {
        // A script follows no redirect, so there is none to report.
        self.behind(client_with(
            OFFLINE.clone(),
            resilience.redirects_are_reported(),
        ))
    }

    /// `client`, with this in place of the network, after all of its middleware.
    ///
    /// What the `reqwest::Client` inside would do is left out: its default headers, its
    /// timeouts and the following of redirects. A request's own timeout holds.
    pub fn behind(&self, client: ClientWithMiddleware) -> ClientWithMiddleware {
        let builder = ClientBuilder::from_client(client);
        builder.with(self.clone()).build()
    }

    async fn answer(&self, request: Request) -> reqwest::Result<Response> {
        let url = request.url().clone();
        let timeout = request.timeout().copied().unwrap_or(Duration::MAX);
        let mut timeout = (timeout < Duration::MAX).then(|| Box::pin(sleep(timeout)));
        let mut playing = std::pin::pin!(self.play(request.try_into()?));
        let played = future::poll_fn(|cx| match playing.as_mut().poll(cx) {
            Poll::Pending => timed_out(&mut timeout, cx).map(|it| Err(Failed::Midway(it.into()))),
            played => played,
        });
        let (head, body) = match played.await {
            Ok(response) => response.into_parts(),
            Err(Failed::Midway(error)) => return Err(error_of(error).with_url(url)),
            Err(Failed::ToConnect) => {
                let sent = OFFLINE.get("http://script.invalid/").send().await;
                return sent.map_err(|error| error.with_url(url));
            }
        };
        // Only a builder can be given the URL.
        let builder = http::Response::builder().url(url);
        let mut response = builder.body(()).unwrap_or_default();
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        let body = reqwest::Body::wrap(Timed { body, timeout });
        Ok(response.map(|()| body).into())
    }
}

/// It answers each request, and runs nothing that comes after it.
impl Middleware for HttpScript {
    fn handle<'script, 'extensions, 'next, 'all>(
        &'script self,
        request: Request,
        _: &'extensions mut Extensions,
        _: Next<'next>,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'all>>
    where
        'script: 'all,
        'extensions: 'all,
        'next: 'all,
        Self: 'all,
    {
        Box::pin(async { Ok(self.answer(request).await?) })
    }
}

type Timeout = Option<Pin<Box<Sleep>>>;

fn timed_out(timeout: &mut Timeout, cx: &mut Context<'_>) -> Poll<io::Error> {
    let expiry = (timeout.as_mut()).map_or(Poll::Pending, |sleep| sleep.as_mut().poll(cx));
    expiry.map(|()| io::ErrorKind::TimedOut.into())
}

/// A request's timeout runs until the end of the response's body.
struct Timed {
    body: ScriptedBody,
    timeout: Timeout,
}

impl Body for Timed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match timed_out(&mut self.timeout, cx) {
            Poll::Ready(error) => Poll::Ready(Some(Err(error))),
            Poll::Pending => Pin::new(&mut self.body).poll_frame(cx),
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
