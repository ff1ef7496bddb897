//! The client as a `reqwest-middleware` middleware.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::{future, io, mem};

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
use crate::http::transport::BoxError;
use crate::http::{RequestOptions, Resilience};
use crate::sync::lock;

impl Middleware for Resilience {
    // Written without `async_trait`, whose future would hold the request twice.
    fn handle<'client, 'extensions, 'next, 'all>(
        &'client self,
        request: Request,
        extensions: &'extensions mut Extensions,
        next: Next<'next>,
    ) -> Sending<'all>
    where
        'client: 'all,
        'extensions: 'all,
        'next: 'all,
        Self: 'all,
    {
        static NO_OPTIONS: RequestOptions = RequestOptions::new();
        let options: Option<Box<RequestOptions>> = extensions.get().cloned().map(Box::new);
        let (request, extensions) = (Box::new(request), Mutex::new(extensions));
        let chain = Chain {
            client: self,
            next,
            extensions,
        };
        Box::pin(async move {
            let rest = Rest {
                chain: &chain,
                extensions: Extensions::new(),
                is_write: false,
                maybe_redirected: false,
            };
            let options = options.as_deref().unwrap_or(&NO_OPTIONS);
            let result = chain.client.call(rest, request, options).await;
            result.map_err(|failure| match failure.into_fault() {
                Fault::Own(error) => error,
                Fault::Library(error) => Error::middleware(error),
            })
        })
    }
}

type Sending<'a> = Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'a>>;

/// What the attempts of a request share.
struct Chain<'a> {
    client: &'a Resilience,
    next: Next<'a>,
    extensions: Mutex<&'a mut Extensions>,
}

/// The rest of the chain, for one attempt.
#[derive(Clone)]
struct Rest<'a, 'c> {
    chain: &'a Chain<'c>,
    /// Attempts may overlap, so each works on a copy and puts it back.
    extensions: Extensions,
    is_write: bool,
    maybe_redirected: bool,
}

impl Transport<Request> for Rest<'_, '_> {
    type Response = Response;
    type Error = Error;

    const REMEDY: &'static str =
        "to allow longer, call `.timeout(..)` on the request, or give the policy a `deadline`";

    fn read_extensions<T>(&self, _: &Request, read: impl FnOnce(&Extensions) -> T) -> T {
        read(&lock(&self.chain.extensions))
    }

    async fn ready(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn send(
        &mut self,
        request: Request,
        is_write: bool,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        (self.extensions, self.is_write) = (lock(&self.chain.extensions).clone(), is_write);
        let (client, next) = (self.chain.client, self.chain.next.clone());
        let (extensions, redirected) = (&mut self.extensions, &mut self.maybe_redirected);
        let (mut sending, mut watched) = match is_write && !client.redirects_are_reported {
            true => (
                write_unwatched(client, next, request, extensions, redirected),
                None,
            ),
            false => (
                next.run(request, extensions),
                is_write.then_some(redirected),
            ),
        };
        future::poll_fn(move |cx| match &mut watched {
            Some(redirected) => redirect::watch(redirected, || sending.as_mut().poll(cx)),
            None => sending.as_mut().poll(cx),
        })
    }

    fn conclude(&mut self, result: &Result<Response, Error>) -> Route {
        **lock(&self.chain.extensions) = mem::take(&mut self.extensions);
        match result {
            _ if self.maybe_redirected => Route::MaybeRedirected,
            Err(Error::Reqwest(error)) if self.is_write && failed_to_connect(error) => {
                Route::NeverConnected
            }
            _ => Route::Direct,
        }
    }

    fn timed_out(request: Option<&Request>, error: crate::Error) -> Fault<Error> {
        let own = error_of(io::Error::from(error).into());
        Fault::Own(Error::Reqwest(match request {
            Some(request) => own.with_url(request.url().clone()),
            None => own,
        }))
    }
}

/// Sends a write through a client that does not report its redirects.
fn write_unwatched<'a>(
    client: &Resilience,
    next: Next<'a>,
    request: Request,
    extensions: &'a mut Extensions,
    maybe_redirected: &'a mut bool,
) -> Sending<'a> {
    if client.ends_the_chain && HeldBody::can_watch(&request) {
        let watched = HeldBody::install(request)
            .map(|(request, body)| body.watch(next.run(request, extensions)));
        return Box::pin(async {
            let result;
            (result, *maybe_redirected) = watched?.await;
            result
        });
    }
    let sending = next.run(request, extensions);
    Box::pin(async {
        let result = sending.await;
        // Only a later middleware's refusal shows that the request never left.
        let refused = |error: &Error| error.is_middleware() && error.__refusal().is_some();
        *maybe_redirected = !result.as_ref().is_err_and(refused);
        result
    })
}

/// reqwest makes another's error its own only as that of a body.
pub(crate) fn error_of(cause: BoxError) -> reqwest::Error {
    let mut body = reqwest::Body::wrap(Failing(Some(cause)));
    match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Err(own))) => own,
        _ => unreachable!("the body fails when it is first polled"),
    }
}

struct Failing(Option<BoxError>);

impl Body for Failing {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Poll::Ready(self.0.take().map(Err))
    }
}
