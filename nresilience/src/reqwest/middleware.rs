//! The client as a `reqwest-middleware` middleware.

use std::io;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::Extensions;
use http_body::{Body, Frame};
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};

use super::classify::failed_to_connect;
use super::held_body::HeldBody;
use super::messages::host;
use super::redirect;
use crate::Classify;
use crate::failure::Fault;
use crate::http::client::{Host, Sent, Transport};
use crate::http::{RequestOptions, Resilience};
use crate::sync::lock;

#[async_trait::async_trait]
impl Middleware for Resilience {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let options: RequestOptions = extensions.get().cloned().unwrap_or_default();
        let rest = Rest {
            next,
            extensions: &Mutex::new(extensions),
            client: self,
        };
        (self.call(rest, request, &options).await).map_err(|failure| match failure.into_fault() {
            Fault::Own(error) => error,
            Fault::Library(error) => Error::middleware(error),
        })
    }
}

/// The rest of the chain.
#[derive(Clone)]
struct Rest<'a, 'e> {
    next: Next<'a>,
    /// Attempts may overlap, so each works on a copy and puts it back.
    extensions: &'a Mutex<&'e mut Extensions>,
    client: &'a Resilience,
}

impl Transport<Request> for Rest<'_, '_> {
    type Response = Response;
    type Error = Error;

    const REMEDY: &'static str =
        "to allow longer, call `.timeout(..)` on the request, or give the policy a `deadline`";

    fn read_extensions<T>(&self, _: &Request, read: impl FnOnce(&Extensions) -> T) -> T {
        read(&lock(self.extensions))
    }

    async fn ready(&mut self) -> Result<(), Error> {
        Ok(())
    }

    async fn send(
        self,
        request: Request,
        is_write: bool,
        is_ours: impl Fn(Host<'_>) -> bool + Send,
    ) -> Sent<Response, Error> {
        let mut extensions = lock(self.extensions).clone();
        let (result, redirected) = match is_write {
            // Boxed, to keep it out of the future of every read.
            true => Box::pin(write(self.client, self.next, request, &mut extensions)).await,
            false => (self.next.run(request, &mut extensions).await, false),
        };
        **lock(self.extensions) = extensions;
        let host = (result.as_ref().ok()).and_then(|response| host(response.url()));
        Sent {
            foreign: !host.is_some_and(is_ours),
            never_connected: is_write
                && !redirected
                && matches!(&result, Err(Error::Reqwest(error)) if failed_to_connect(error)),
            result,
            redirected,
        }
    }

    /// reqwest makes an error of ours its own only as that of a body.
    fn timed_out(request: Option<&Request>, error: crate::Error) -> Fault<Error> {
        let mut body = reqwest::Body::wrap(Failing(error.clone()));
        match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(Err(own))) => Fault::Own(Error::Reqwest(match request {
                Some(request) => own.with_url(request.url().clone()),
                None => own,
            })),
            _ => Fault::Library(error),
        }
    }
}

/// The result of a write, and whether it may have come after a redirect.
async fn write(
    client: &Resilience,
    next: Next<'_>,
    request: Request,
    extensions: &mut Extensions,
) -> (Result<Response, Error>, bool) {
    if client.redirects_are_reported {
        return redirect::watch(next.run(request, extensions)).await;
    }
    if client.ends_the_chain && HeldBody::can_watch(&request) {
        return match HeldBody::install(request) {
            Ok((request, body)) => body.watch(next.run(request, extensions)).await,
            Err(error) => (Err(error.into()), false),
        };
    }
    let result = next.run(request, extensions).await;
    // Only a later middleware's refusal shows that the request never left.
    let refused = |error: &Error| error.is_middleware() && error.__refusal().is_some();
    let redirected = !result.as_ref().is_err_and(refused);
    (result, redirected)
}

struct Failing(crate::Error);

impl Body for Failing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(Some(Err(self.0.clone().into())))
    }
}
