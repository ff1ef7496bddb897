//! A gRPC client that waits exactly as long as a rate-limited server tells it to.

use nresilience::server::{AmbientLayer, LimitLayer};
use nresilience::tonic::AmbientInterceptor;
use nresilience::{Limiter, resilient};
use tokio::net::TcpListener;
use tonic::Status;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

type Client = HealthClient<InterceptedService<Channel, AmbientInterceptor>>;

static REQUESTS: Limiter = Limiter::per_second(4).burst(1);

#[resilient(deadline = "5s", breaker, on_retry = announce)]
async fn health(client: &Client) -> Result<ServingStatus, Status> {
    let response = client.clone().check(HealthCheckRequest::default()).await?;
    Ok(response.into_inner().status())
}

fn announce(status: Option<&Status>, delay: std::time::Duration) {
    if let Some(status) = status {
        println!("{:?}: again in {delay:?}", status.code());
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let (_reporter, service) = tonic_health::server::health_reporter();
    let server = Server::builder()
        .layer(AmbientLayer::new())
        .layer(LimitLayer::new(&REQUESTS))
        .add_service(service);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    let channel = Channel::from_shared(url)?.connect_lazy();
    let client = HealthClient::with_interceptor(channel, AmbientInterceptor::new());
    for call in 1..=3 {
        println!("call {call}: {:?}", health(&client).await?);
    }
    Ok(())
}
