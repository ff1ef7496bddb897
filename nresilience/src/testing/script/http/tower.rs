//! A scripted server as a tower service.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::{Failed, HttpScript, ScriptedBody};
use crate::http::transport::BoxError;

/// It stands where an HTTP client would, under an [`HttpLayer`](crate::tower::HttpLayer) or alone.
impl<B> Service<Request<B>> for HttpScript
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ScriptedBody>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let script = self.clone();
        Box::pin(async move {
            script.play(request).await.map_err(|failed| match failed {
                Failed::ToConnect => {
                    let text = "a scripted failure to connect";
                    io::Error::new(io::ErrorKind::ConnectionRefused, text)
                }
                Failed::Midway(error) => error.downcast().map_or_else(io::Error::other, |io| *io),
            })
        })
    }
}
