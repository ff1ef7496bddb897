//! The client as a `reqwest-middleware` middleware.

use std::mem;
use std::sync::Mutex;

use http::{Extensions, HeaderMap, Method};
use reqwest::{Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::{Error, Middleware, Next};

use super::redirect::Lookout;
use crate::failure::Fault;
use crate::http::client::{Host, Outgoing, Sent, Transport};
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
        let extensions = &Mutex::new(extensions);
        match self
            .call(Rest { next, extensions }, request, &options)
            .await
        {
            Ok(response) => Ok(response.map(reqwest::Body::wrap).into()),
            Err(failure) => Err(match failure.into_fault() {
                Fault::Own(error) => error,
                Fault::Library(error) => Error::middleware(error),
            }),
        }
    }
}

/// The rest of the chain.
#[derive(Clone)]
struct Rest<'a, 'e> {
    next: Next<'a>,
    /// Attempts may overlap, so each works on a copy and puts it back.
    extensions: &'a Mutex<&'e mut Extensions>,
}

impl Transport<Request> for Rest<'_, '_> {
    type Body = reqwest::Body;
    type Error = Error;

    fn read_extensions<T>(&self, _: &Request, read: impl FnOnce(&Extensions) -> T) -> T {
        read(&lock(self.extensions))
    }

    async fn ready(&mut self) -> Result<(), Error> {
        Ok(())
    }

    async fn send(
        self,
        mut request: Request,
        repeatable: bool,
        is_ours: impl Fn(Host<'_>) -> bool + Send,
    ) -> Sent<reqwest::Body, Error> {
        let mut extensions = lock(self.extensions).clone();
        let lookout = (!repeatable).then(|| Lookout::post(&mut request));
        let sending = self.next.run(request, &mut extensions);
        let (result, redirected) = match lookout {
            Some(lookout) => lookout.watch(sending).await,
            None => (sending.await, false),
        };
        **lock(self.extensions) = extensions;
        let host = result
            .as_ref()
            .ok()
            .and_then(|response| host(response.url()));
        Sent {
            foreign: !host.is_some_and(is_ours),
            result: result.map(open),
            redirected,
        }
    }

    fn body_error(error: reqwest::Error) -> Error {
        error.into()
    }
}

/// The parts of `response`, with its URL where reqwest will look for it.
fn open(mut response: Response) -> http::Response<reqwest::Body> {
    // Only a builder can be given the URL, so it borrows the extensions.
    let mut builder = http::Response::builder();
    swap_extensions(&mut builder, &mut response);
    swap_extensions(&mut builder.url(response.url().clone()), &mut response);
    response.into()
}

fn swap_extensions(builder: &mut http::response::Builder, response: &mut Response) {
    if let Some(extensions) = builder.extensions_mut() {
        mem::swap(extensions, response.extensions_mut());
    }
}

fn host(url: &Url) -> Option<Host<'_>> {
    Some(Host {
        name: url.host_str()?,
        port: url.port_or_known_default()?,
    })
}

impl Outgoing for Request {
    fn method(&self) -> &Method {
        self.method()
    }

    fn host(&self) -> Option<Host<'_>> {
        host(self.url())
    }

    fn path(&self) -> &str {
        self.url().path()
    }

    fn query(&self) -> Option<&str> {
        self.url().query()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    fn body_in_memory(&self) -> Option<&[u8]> {
        self.body().map_or(Some(&[]), reqwest::Body::as_bytes)
    }

    fn can_replay(&self) -> bool {
        self.body().is_none_or(|body| body.as_bytes().is_some())
    }

    fn replay(&self) -> Option<Self> {
        self.try_clone()
    }
}
