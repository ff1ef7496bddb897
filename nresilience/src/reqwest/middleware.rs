//! The client as a `reqwest-middleware` middleware.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use bytes::Bytes;
use http::Extensions;
use http_body::{Body, Frame};
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};

use super::classify::failed_to_connect;
use super::held_body::HeldBody;
use super::redirect;
use crate::Classify;
use crate::failure::Fault;
use crate::http::client::{Route, Transport};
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
            copy: Extensions::new(),
            route: Route::Direct,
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
    /// The attempt's copy of `extensions`.
    copy: Extensions,
    route: Route,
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

    fn send(
        &mut self,
        request: Request,
        is_write: bool,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        self.copy = lock(self.extensions).clone();
        let (client, next) = (self.client, self.next.clone());
        match is_write {
            true => write(client, next, request, &mut self.copy, &mut self.route),
            false => next.run(request, &mut self.copy),
        }
    }

    fn conclude(&mut self, _: &Result<Response, Error>) -> Route {
        **lock(self.extensions) = mem::take(&mut self.copy);
        self.route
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

type Sending<'a> = Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'a>>;

/// Sends a write, and sets `route` when it has its result.
fn write<'a>(
    client: &Resilience,
    next: Next<'a>,
    request: Request,
    extensions: &'a mut Extensions,
    route: &'a mut Route,
) -> Sending<'a> {
    if client.redirects_are_reported {
        let sending = next.run(request, extensions);
        return Box::pin(async { note(route, redirect::watch(sending).await) });
    }
    if client.ends_the_chain && HeldBody::can_watch(&request) {
        let watched = HeldBody::install(request)
            .map(|(request, body)| body.watch(next.run(request, extensions)));
        return Box::pin(async { note(route, watched?.await) });
    }
    let sending = next.run(request, extensions);
    Box::pin(async {
        let result = sending.await;
        // Only a later middleware's refusal shows that the request never left.
        let refused = |error: &Error| error.is_middleware() && error.__refusal().is_some();
        let redirected = !result.as_ref().is_err_and(refused);
        note(route, (result, redirected))
    })
}

fn note(
    route: &mut Route,
    (result, maybe_redirected): (Result<Response, Error>, bool),
) -> Result<Response, Error> {
    *route = match &result {
        _ if maybe_redirected => Route::MaybeRedirected,
        Err(Error::Reqwest(error)) if failed_to_connect(error) => Route::NeverConnected,
        _ => Route::Direct,
    };
    result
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
