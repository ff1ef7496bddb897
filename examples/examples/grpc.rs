//! A gRPC client that waits exactly as long as a rate-limited server tells it to.
//!
//! `cargo run -p nresilience-examples --features server --example grpc`

use nresilience::server::{AmbientLayer, LimitLayer};
use nresilience::tonic::GrpcLayer;
use nresilience::{EventKind, Limiter, Policy};
use tokio::net::TcpListener;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

const CHECK: [&str; 1] = ["grpc.health.v1.Health/Check"];

static REQUESTS: Limiter = Limiter::per_second(4).burst(1);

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

    let policy = Policy::http().build().with_listener(|event| {
        if let EventKind::Retrying { verdict, delay, .. } = event.kind() {
            println!("{verdict}: again in {delay:?}");
        }
    });
    let layer = GrpcLayer::new()
        .policy(policy)
        .repeatable(CHECK)
        .unary(CHECK);
    let channel = Channel::from_shared(url)?.connect_lazy();
    let mut client = HealthClient::new(layer.wrap(channel));
    for call in 1..=3 {
        let response = client.check(HealthCheckRequest::default()).await?;
        println!("call {call}: {:?}", response.into_inner().status());
    }
    Ok(())
}
