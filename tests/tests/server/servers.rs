//! Servers on loopback, which stop when they are dropped.

use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, stream};
use nresilience::server::AmbientLayer;
use nresilience::tonic::AmbientInterceptor;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

pub(crate) type Client = HealthClient<InterceptedService<Channel, AmbientInterceptor>>;

pub(crate) struct Running {
    pub(crate) address: SocketAddr,
    task: JoinHandle<()>,
}

impl Running {
    pub(crate) async fn start<F>(serve: impl FnOnce(TcpListener) -> F) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let task = tokio::spawn(serve(listener).map(drop));
        Self { address, task }
    }

    pub(crate) async fn axum(app: axum::Router) -> Self {
        Self::start(|listener| axum::serve(listener, app).into_future()).await
    }

    pub(crate) async fn grpc(layer: AmbientLayer, service: HealthServer<Handler>) -> Self {
        let router = Server::builder().layer(layer).add_service(service);
        Self::start(|listener| router.serve_with_incoming(TcpIncoming::from(listener))).await
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn client(&self) -> Client {
        client(endpoint(self.address).connect_lazy())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) fn endpoint(address: SocketAddr) -> Endpoint {
    Endpoint::from_shared(format!("http://{address}")).unwrap()
}

pub(crate) fn client(channel: Channel) -> Client {
    HealthClient::with_interceptor(channel, AmbientInterceptor::new())
}

pub(crate) async fn check(client: &Client) -> Result<(), Status> {
    client
        .clone()
        .check(HealthCheckRequest::default())
        .await
        .map(drop)
}

/// A plain HTTP client that takes no proxy from the environment.
pub(crate) fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Answers `check` with a function. `watch` sends one message and then stays open.
pub(crate) struct Handler(Box<dyn Fn() -> BoxFuture<'static, Result<(), Status>> + Send + Sync>);

pub(crate) fn handler<F>(answer: impl Fn() -> F + Send + Sync + 'static) -> HealthServer<Handler>
where
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    HealthServer::new(Handler(Box::new(move || answer().boxed())))
}

#[tonic::async_trait]
impl Health for Handler {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        self.0().await?;
        Ok(Response::new(HealthCheckResponse::default()))
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let first = stream::iter([Ok(HealthCheckResponse::default())]);
        Ok(Response::new(first.chain(stream::pending()).boxed()))
    }
}
