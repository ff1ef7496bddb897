//! The client as a layer over a service of `http` requests.

use std::any::type_name;
use std::future;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Request, Response, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use super::{Body, ResponseFuture, TransportError};
use crate::http::client::{Content, Host, Incoming, Outgoing, Route, Transport, Upload};
use crate::http::transport::BoxError;
use crate::http::{RequestOptions, Resilience};
use crate::{Classify, Failure};

/// Gives an HTTP client, such as hyper's, what [`Resilience`] describes.
///
/// A request can be retried if its body is empty, or has a known length and is
/// all in memory, as `Full` and `String` are. Any other is sent once, unless
/// [`RequestOptions::body_from`] makes it.
///
/// Put a layer that follows redirects outside this one, so that each hop is a call of its
/// own. Over reqwest or tower-http's `FollowRedirect`, no write that has left is sent again.
///
/// ```
/// use http::{Request, Response};
/// use nresilience::http::{Resilience, ResponseExt};
/// use nresilience::tower::HttpLayer;
/// use nresilience::Attempt;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let client = ServiceBuilder::new()
///     .layer(HttpLayer::new(Resilience::new()))
///     .service_fn(|_request| async {
///         let first = Attempt::current().is_some_and(|attempt| attempt.number() == 1);
///         Response::builder().status(if first { 503 } else { 200 }).body(String::new())
///     });
///
/// let request = Request::get("http://example.com/stock").body(String::new())?;
/// let response = client.oneshot(request).await?.ensure_success()?;
/// assert_eq!(response.attempt_count(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct HttpLayer {
    resilience: Arc<Resilience>,
}

impl HttpLayer {
    /// A layer with these settings.
    pub fn new(resilience: Resilience) -> Self {
        Self {
            resilience: Arc::new(resilience),
        }
    }
}

impl<S> Layer<S> for HttpLayer {
    type Service = HttpService<S>;

    fn layer(&self, inner: S) -> HttpService<S> {
        HttpService {
            inner,
            resilience: self.resilience.clone(),
        }
    }
}

/// The service of an [`HttpLayer`]. A final 503 comes back as a response.
#[derive(Clone, Debug)]
pub struct HttpService<S> {
    inner: S,
    resilience: Arc<Resilience>,
}

impl<S, In, Out> Service<Request<In>> for HttpService<S>
where
    S: Service<Request<Body<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    In: http_body::Body<Data = Bytes> + Send + Unpin + 'static,
    In::Error: Into<BoxError>,
    Out: http_body::Body<Data = Bytes> + Send + Unpin + 'static,
    Out::Error: Into<BoxError>,
{
    type Response = Response<Body<Out>>;
    type Error = Failure<TransportError>;
    type Future = ResponseFuture<Self::Response, TransportError>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (service, resilience) = (self.inner.clone(), self.resilience.clone());
        let inner = Inner {
            service,
            is_write: false,
        };
        ResponseFuture(Box::pin(async move {
            let options: RequestOptions = request.extensions().get().cloned().unwrap_or_default();
            let request = Box::new(request.map(Body::of_request));
            resilience.call(inner, request, &options).await
        }))
    }
}

#[derive(Clone)]
struct Inner<S> {
    service: S,
    is_write: bool,
}

impl<S, In, Out> Transport<Request<In>> for Inner<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
    In: Send,
    Out: http_body::Body<Data = Bytes> + Send + Unpin + 'static,
    Out::Error: Into<BoxError>,
{
    type Response = Response<Body<Out>>;
    type Error = TransportError;

    const REMEDY: &'static str = "to allow longer, give the policy a `deadline`";

    fn read_extensions<T>(&self, request: &Request<In>, read: impl FnOnce(&Extensions) -> T) -> T {
        read(request.extensions())
    }

    fn ready(&mut self) -> impl Future<Output = Result<(), TransportError>> + Send {
        future::poll_fn(|cx| self.service.poll_ready(cx).map_err(TransportError::new))
    }

    fn send(
        &mut self,
        request: Request<In>,
        is_write: bool,
    ) -> impl Future<Output = Result<Self::Response, TransportError>> + Send {
        self.is_write = is_write;
        let sending = self.service.call(request);
        async { Ok(sending.await.map_err(TransportError::new)?.map(Body::new)) }
    }

    fn conclude(&mut self, result: &Result<Self::Response, TransportError>) -> Route {
        let verdict = || (result.as_ref()).map_or_else(Classify::verdict, Classify::verdict);
        match self.is_write
            && verdict().proves_unsent()
            && follows_redirects::<(S, S::Error, Out)>()
        {
            true => Route::MaybeRedirected,
            false => Route::Direct,
        }
    }
}

/// Whether the types of a service show a client that follows redirects out of our sight.
/// A bound cannot say that, since any other service may wrap it.
fn follows_redirects<T>() -> bool {
    let mut names = type_name::<T>().split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    names.any(|name| {
        name.starts_with("reqwest::")
            || name.starts_with("reqwest_middleware::")
            || name.contains("::follow_redirect::")
    })
}

impl<B> Incoming for Response<Body<B>>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    type Error = TransportError;
    type Raw = B;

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
        None
    }

    fn length(&self) -> Option<u64> {
        http_body::Body::size_hint(self.body()).exact()
    }

    fn open(self) -> Self {
        self
    }

    fn close(response: Self) -> Self {
        response
    }

    fn body_error(error: TransportError) -> TransportError {
        error
    }

    fn with_idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.body_mut().set_idle_timeout(idle_timeout);
        self
    }
}

impl<B> Outgoing for Request<Body<B>>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin,
{
    fn method(&self) -> &Method {
        self.method()
    }

    fn host(&self) -> Option<Host<'_>> {
        let uri = self.uri();
        let usual = match uri.scheme_str() {
            Some("https") => 443,
            _ => 80,
        };
        Some(Host {
            name: uri.host()?,
            port: uri.port_u16().unwrap_or(usual),
        })
    }

    fn path(&self) -> &str {
        self.uri().path()
    }

    fn query(&self) -> Option<&str> {
        self.uri().query()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    fn body_in_memory(&self) -> Option<&[u8]> {
        self.body().in_memory()
    }

    fn set_body(&mut self, content: Content) {
        *self.body_mut() = Body::of_content(content);
    }

    fn track(&mut self, upload: Upload) {
        self.body_mut().track(upload);
    }

    fn replay(&self) -> Option<Self> {
        let mut copy = Self::new(self.body().replay()?);
        *copy.method_mut() = self.method().clone();
        *copy.uri_mut() = self.uri().clone();
        *copy.version_mut() = self.version();
        *copy.headers_mut() = self.headers().clone();
        *copy.extensions_mut() = self.extensions().clone();
        Some(copy)
    }
}
