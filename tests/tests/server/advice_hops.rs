//! Three hops on loopback with three attempts each, and the last service down.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::{Router, routing::get};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use http::{Request, StatusCode};
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::server::AmbientLayer;
use nresilience::tonic::GrpcLayer;
use nresilience::tower::HttpLayer;
use nresilience::{Policy, resilient};
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::{Layer, ServiceExt};

use crate::servers::{Running, endpoint, http_client};

/// It calls the next service, and says whether that succeeded.
type Call = Arc<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>;

fn call<F>(call: impl Fn() -> F + Send + Sync + 'static) -> Call
where
    F: Future<Output = bool> + Send + 'static,
{
    Arc::new(move || call().boxed())
}

#[derive(Clone, Copy, Debug)]
enum Hop {
    Middleware,
    Attribute,
    Tower,
    #[cfg(feature = "errors")]
    Ureq,
    GrpcLayer,
    GrpcAttribute,
    /// A server stream, whose status comes in trailers after its headers.
    GrpcStream,
    /// The same stream, through a layer that waits for that status.
    GrpcLayerStream,
}

fn policy() -> Policy {
    Policy::http().no_backoff().no_budget().no_breaker().build()
}

#[resilient(backoff = false, budget = false)]
async fn fetch(client: &reqwest::Client, url: &str) -> anyhow::Result<()> {
    client.get(url).send().await?.ensure_success()?;
    Ok(())
}

#[cfg(feature = "errors")]
#[resilient(backoff = false, budget = false)]
fn fetch_blocking(url: &str) -> anyhow::Result<()> {
    let config = ureq::Agent::config_builder().proxy(None);
    let agent = ureq::Agent::from(config.http_status_as_error(false).build());
    agent.get(url).call()?.ensure_success()?;
    Ok(())
}

#[resilient(backoff = false, budget = false)]
async fn check(channel: Channel) -> Result<(), Status> {
    let mut client = HealthClient::new(channel);
    client.check(HealthCheckRequest::default()).await.map(drop)
}

#[resilient(backoff = false, budget = false)]
async fn watch(channel: Channel) -> Result<(), Status> {
    let mut client = HealthClient::new(channel);
    let response = client.watch(HealthCheckRequest::default()).await?;
    response.into_inner().message().await.map(drop)
}

impl Hop {
    fn client(self, server: &Running) -> Call {
        let (url, channel) = (server.url(), endpoint(server.address).connect_lazy());
        match self {
            Self::Middleware => {
                let resilience = Resilience::new().policy(policy());
                let client = nresilience::reqwest::client_with(http_client(), resilience);
                call(move || (client.get(&url).send()).map(|it| it.unwrap().status() == 200))
            }
            Self::Attribute => {
                let client = http_client();
                call(move || {
                    let (client, url) = (client.clone(), url.clone());
                    async move { fetch(&client, &url).await.is_ok() }
                })
            }
            Self::Tower => {
                let hyper = Client::builder(TokioExecutor::new()).build_http();
                let client = HttpLayer::new(Resilience::new().policy(policy())).layer(hyper);
                call(move || {
                    let request = Request::get(&url).body(Empty::<bytes::Bytes>::new());
                    let sending = client.clone().oneshot(request.unwrap());
                    sending.map(|it| it.unwrap().status() == 200)
                })
            }
            #[cfg(feature = "errors")]
            Self::Ureq => call(move || {
                let url = url.clone();
                let work = nresilience::inherit_blocking(move || fetch_blocking(&url).is_ok());
                tokio::task::spawn_blocking(work).map(Result::unwrap)
            }),
            Self::GrpcLayer => {
                let layer = GrpcLayer::new().policy(policy()).repeatable(["*"]);
                let client = HealthClient::new(layer.unary(["*"]).wrap(channel));
                call(move || {
                    let mut client = client.clone();
                    async move { client.check(HealthCheckRequest::default()).await.is_ok() }
                })
            }
            Self::GrpcLayerStream => {
                let layer = GrpcLayer::new().policy(policy()).repeatable(["*"]);
                let client = HealthClient::new(layer.unary(["*"]).wrap(channel));
                call(move || {
                    let mut client = client.clone();
                    async move {
                        match client.watch(HealthCheckRequest::default()).await {
                            Ok(response) => response.into_inner().message().await.is_ok(),
                            Err(_) => false,
                        }
                    }
                })
            }
            Self::GrpcAttribute => call(move || check(channel.clone()).map(|it| it.is_ok())),
            Self::GrpcStream => call(move || watch(channel.clone()).map(|it| it.is_ok())),
        }
    }

    /// A server for this client. It makes an error of its own, and passes on no header.
    async fn server(self, next: Call, advises: bool) -> Running {
        let advice = AmbientLayer::new().send_retry_advice();
        if !matches!(
            self,
            Self::GrpcLayer | Self::GrpcAttribute | Self::GrpcStream | Self::GrpcLayerStream
        ) {
            let handler = move || async move {
                match next().await {
                    true => StatusCode::OK,
                    false => StatusCode::BAD_GATEWAY,
                }
            };
            let app = Router::new().route("/", get(handler));
            return Running::axum(if advises { app.layer(advice) } else { app }).await;
        }
        let service = HealthServer::new(Forward(next));
        let router = match advises {
            true => Server::builder().add_service(advice.layer(service)),
            false => Server::builder().add_service(service),
        };
        Running::start(|listener| router.serve_with_incoming(TcpIncoming::from(listener))).await
    }
}

struct Forward(Call);

async fn forward(next: Call) -> Result<HealthCheckResponse, Status> {
    let answer = next().await.then(HealthCheckResponse::default);
    answer.ok_or_else(|| Status::unavailable("the next service is down"))
}

#[tonic::async_trait]
impl Health for Forward {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        _: tonic::Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        forward(self.0.clone()).await.map(Response::new)
    }

    async fn watch(
        &self,
        _: tonic::Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        Ok(Response::new(stream::once(forward(self.0.clone())).boxed()))
    }
}

/// Makes one call, to a last service that fails so many times. Gives whether it succeeded,
/// and how many requests that service saw.
async fn one_call(hops: [Hop; 3], advises: bool, failures: u32) -> (bool, u32) {
    let requests = Arc::new(AtomicU32::new(0));
    let count = requests.clone();
    let mut next =
        call(move || std::future::ready(count.fetch_add(1, Ordering::Relaxed) >= failures));
    let mut servers = Vec::new();
    for hop in hops.into_iter().rev() {
        let server = hop.server(next, advises).await;
        next = hop.client(&server);
        servers.push(server);
    }
    (next().await, requests.load(Ordering::Relaxed))
}

async fn sees_3_requests_and_not_27(hops: [Hop; 3]) {
    assert_eq!(
        one_call(hops, false, u32::MAX).await,
        (false, 27),
        "{hops:?}"
    );
    assert_eq!(one_call(hops, true, u32::MAX).await, (false, 3), "{hops:?}");
    assert_eq!(one_call(hops, true, 2).await, (true, 3), "{hops:?}");
}

#[tokio::test]
async fn over_http() {
    for hop in [Hop::Middleware, Hop::Attribute, Hop::Tower] {
        sees_3_requests_and_not_27([hop; 3]).await;
    }
}

#[cfg(feature = "errors")]
#[tokio::test]
async fn over_ureq() {
    sees_3_requests_and_not_27([Hop::Ureq; 3]).await;
}

#[tokio::test]
async fn over_grpc() {
    for hop in [
        Hop::GrpcLayer,
        Hop::GrpcAttribute,
        Hop::GrpcStream,
        Hop::GrpcLayerStream,
    ] {
        sees_3_requests_and_not_27([hop; 3]).await;
    }
}

#[tokio::test]
async fn from_one_protocol_to_the_other() {
    sees_3_requests_and_not_27([Hop::Middleware, Hop::GrpcLayer, Hop::Tower]).await;
    sees_3_requests_and_not_27([Hop::GrpcLayer, Hop::Attribute, Hop::GrpcStream]).await;
}

#[tokio::test]
async fn a_failover_leaves_a_replica_whose_own_dependency_is_down() {
    let hops = [
        Hop::Middleware,
        Hop::Attribute,
        Hop::Tower,
        Hop::GrpcLayer,
        Hop::GrpcStream,
    ];
    for hop in hops {
        let (mut servers, mut replicas) = (Vec::new(), Vec::new());
        for is_up in [false, true] {
            let database = hop
                .server(call(move || std::future::ready(is_up)), true)
                .await;
            let replica = hop.server(hop.client(&database), true).await;
            replicas.push((replica.url(), endpoint(replica.address).connect_lazy()));
            servers.extend([database, replica]);
        }
        let (policy, client) = (policy(), http_client());
        let ask = async |replica: usize| match (hop, &replicas[replica]) {
            (Hop::GrpcLayer, (_, channel)) => Ok(check(channel.clone()).await?),
            (Hop::GrpcStream, (_, channel)) => Ok(watch(channel.clone()).await?),
            (_, (url, _)) => fetch(&client, url).await,
        };
        let report = policy.failover([0, 1], ask).report().await;
        assert_eq!(report.unwrap().attempts().len(), 2, "{hop:?}");
    }
}
