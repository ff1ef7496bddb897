//! reqwest's request and response, as the shared client needs them.

use std::mem;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use http::{Extensions, HeaderMap, Method, StatusCode, Version};
use reqwest::{Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::Error;

use crate::http::client::{Body, Content, Host, Incoming, Outgoing, Upload};
use crate::http::transport::TransportError;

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

    fn set_body(&mut self, content: Content) {
        *self.body_mut() = Some(match content {
            Content::Memory(bytes) => bytes.into(),
            Content::Stream(body) => reqwest::Body::wrap(body),
        });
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
    type Raw = reqwest::Body;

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

    fn open(mut self) -> http::Response<Body<reqwest::Body>> {
        head(&mut self).map(|()| Body::new(self.into()))
    }

    fn close(response: http::Response<Body<reqwest::Body>>) -> Self {
        response.map(reqwest::Body::wrap).into()
    }

    fn body_error(error: TransportError) -> Error {
        match error.into_inner().downcast() {
            Ok(error) => Error::Reqwest(*error),
            Err(other) => Error::middleware(TransportError::new(other)),
        }
    }

    fn with_idle_timeout(mut self, idle_timeout: Duration) -> Self {
        let length = self.content_length();
        let cx = &mut Context::from_waker(Waker::noop());
        // `chunk` passes over trailers. With a known length, HTTP/1 has none.
        let first = match length.is_some() && self.version() <= Version::HTTP_11 {
            true => pin!(self.chunk()).poll(cx),
            false => Poll::Pending,
        };
        match first {
            // A short body has usually come with its head, and then needs no watching.
            Poll::Ready(Ok(Some(all))) if Some(all.len() as u64) == length => {
                head(&mut self).map(|()| all).into()
            }
            first => {
                let head = head(&mut self);
                let mut body = Body::new(reqwest::Body::from(self));
                if let Poll::Ready(first) = first {
                    body.put_back(first);
                }
                body.set_idle_timeout(idle_timeout);
                head.map(|()| reqwest::Body::wrap(body)).into()
            }
        }
    }
}

/// Takes all but the body out of `response`, with its URL where reqwest will look for it.
pub(super) fn head(response: &mut Response) -> http::Response<()> {
    // Only a builder can be given the URL.
    let mut builder = http::Response::builder();
    if let Some(extensions) = builder.extensions_mut() {
        mem::swap(extensions, response.extensions_mut());
    }
    let mut head = (builder.url(response.url().clone()).body(())).unwrap_or_default();
    *head.status_mut() = response.status();
    *head.version_mut() = response.version();
    mem::swap(head.headers_mut(), response.headers_mut());
    head
}
