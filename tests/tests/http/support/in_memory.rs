//! The reqwest middleware over a server in memory, for exact times on the paused clock.

use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Extensions;
use nresilience::http::Resilience;
use reqwest::{Body, Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use tokio::time::sleep;

use super::{bare, secs};

struct Answering<F>(F);

#[async_trait::async_trait]
impl<F, Fut> Middleware for Answering<F>
where
    F: Fn(Request) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = http::Response<Body>> + Send,
{
    async fn handle(
        &self,
        request: Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        Ok(self.0(request).await.into())
    }
}

pub(crate) fn in_memory<Fut>(
    resilience: Resilience,
    server: impl Fn(Request) -> Fut + Send + Sync + 'static,
) -> ClientWithMiddleware
where
    Fut: Future<Output = http::Response<Body>> + Send + 'static,
{
    let chain = ClientBuilder::new(bare()).with(resilience);
    chain.with(Answering(server)).build()
}

/// A stream that pauses for the seconds of each pair, and then yields its kibibytes.
pub(crate) fn paced(chunks: impl Into<Vec<(u64, usize)>>) -> Body {
    Body::wrap_stream(
        stream::iter(chunks.into()).then(|(pause, size)| async move {
            sleep(secs(pause)).await;
            io::Result::Ok(Bytes::from(vec![b'x'; size << 10]))
        }),
    )
}
