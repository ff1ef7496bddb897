//! `GrpcLayer`, against a tonic server on loopback.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nresilience::tonic::GrpcLayer;
use tokio::net::TcpListener;
use tonic::client::Grpc;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::spanned;
use crate::trace::{ALL, Trace, traced};

const COUNT: &str = "/shop.Stock/Count";

fn codec() -> ProstCodec<String, String> {
    ProstCodec::default()
}

/// One call to a server that answers with these codes in turn.
async fn call(codes: &'static [Code]) -> Trace {
    let seen = Arc::new(AtomicUsize::new(0));
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let code = codes[seen.fetch_add(1, Ordering::Relaxed)];
        let handler = service_fn(move |_: Request<String>| async move {
            match code {
                Code::Ok => Ok(Response::new("12".to_owned())),
                code => Err(Status::new(code, "")),
            }
        });
        async move {
            Ok::<_, Infallible>(
                tonic::server::Grpc::new(codec())
                    .unary(handler, request)
                    .await,
            )
        }
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = Channel::from_shared(format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(Server::builder().serve_with_incoming(service, TcpIncoming::from(listener)));

    let layer = GrpcLayer::new().policy(spanned("shop").no_backoff().build());
    let layer = layer.repeatable([COUNT]).unary([COUNT]);
    let mut client = Grpc::new(layer.wrap(endpoint.unwrap().connect_lazy()));
    client.ready().await.unwrap();
    traced(client.unary(
        Request::new("bolts".to_owned()),
        COUNT.parse().unwrap(),
        codec(),
    ))
    .await
}

#[tokio::test]
async fn each_request_on_the_wire_is_a_client_span() {
    let attempt = |number| {
        format!(
            r#"  shop.Stock/Count (Client) nresilience.policy="shop" nresilience.attempt={number} rpc.system.name="grpc" rpc.method="shop.Stock/Count""#
        )
    };
    assert_eq!(
        call(&[Code::Unavailable, Code::Ok]).await.tree(ALL),
        [
            r#"shop nresilience.policy="shop" rpc.method="shop.Stock/Count" nresilience.outcome="succeeded" nresilience.attempts=2"#.into(),
            attempt(1) + r#" nresilience.outcome="transient" rpc.response.status_code="UNAVAILABLE" error.type="UNAVAILABLE" ERROR(gRPC status UNAVAILABLE)"#,
            attempt(2) + r#" nresilience.outcome="ok" rpc.response.status_code="OK""#,
        ]
    );
}

#[tokio::test]
async fn a_permanent_status_fails_both_spans() {
    assert_eq!(
        call(&[Code::NotFound]).await.tree(&["error.type"]),
        [
            "shop permanent ERROR",
            "  shop.Stock/Count (Client) NOT_FOUND ERROR"
        ]
    );
}
