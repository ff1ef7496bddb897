//! reqwest's request and response, as the shared client needs them.

use std::mem;
use std::time::Duration;

use http::{Extensions, HeaderMap, Method, StatusCode};
use reqwest::{Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::Error;

use crate::http::client::{Body, Host, Incoming, Outgoing, Upload};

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

    fn replay(&self) -> Option<Self> {
        self.try_clone()
    }

    fn track(&mut self, upload: Upload) {
        let body = self.body_mut();
        *body = body.take().map(|stream| {
            let mut stream = Body::new(stream);
            stream.track(upload);
            reqwest::Body::wrap(stream)
        });
    }

    fn timeout(&self) -> Option<Duration> {
        self.timeout().copied()
    }

    fn set_timeout(&mut self, timeout: Duration) {
        *self.timeout_mut() = Some(timeout);
    }
}

impl Incoming for Response {
    type Error = Error;

    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn host(&self) -> Option<Host<'_>> {
        host(self.url())
    }

    fn length(&self) -> Option<u64> {
        self.content_length()
    }

    async fn buffer(self, most: usize) -> Result<Self, Error> {
        let mut response = open(self).map(Body::new);
        response.body_mut().fill(most).await?;
        Ok(response.map(reqwest::Body::wrap).into())
    }

    fn with_idle_timeout(self, idle_timeout: Duration) -> Self {
        let watched = open(self).map(|body| {
            let mut body = Body::new(body);
            body.set_idle_timeout(idle_timeout);
            reqwest::Body::wrap(body)
        });
        watched.into()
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
