//! A server stream over tonic.

use std::net::SocketAddr;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use nresilience::tonic::{AmbientInterceptor, GrpcLayer, ResilientChannel};
use nresilience::{Policy, resilient};
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};
use tonic::service::Interceptor;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::ms;
use crate::servers::{Client, client, endpoint};

/// `watch` sends the ten numbers after the one in its request, and then stays open.
struct Counter;

#[tonic::async_trait]
impl Health for Counter {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        Err(Status::unimplemented("only `watch`"))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let after: i32 = request.get_ref().service.parse().unwrap();
        let numbers = (after + 1..=after + 10).map(|status| Ok(HealthCheckResponse { status }));
        Ok(Response::new(
            stream::iter(numbers).chain(stream::pending()).boxed(),
        ))
    }
}

pub(crate) fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

/// The server has a runtime of its own, whose end closes every connection as that of a process does.
fn serve(address: SocketAddr) -> Runtime {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    let _entered = runtime.enter();
    let incoming = TcpIncoming::from(bind(address).listen(16).unwrap());
    let router = Server::builder().add_service(HealthServer::new(Counter));
    runtime.spawn(router.serve_with_incoming(incoming));
    runtime
}

pub(crate) async fn stop(server: Runtime) {
    tokio::task::spawn_blocking(|| drop(server)).await.unwrap();
}

#[resilient(policy = "forever", resume(after = |event: &HealthCheckResponse| Some(event.status)))]
async fn watch(
    client: &Client,
    after: i32,
) -> Result<impl Stream<Item = Result<HealthCheckResponse, Status>>, Status> {
    let request = HealthCheckRequest {
        service: after.to_string(),
    };
    Ok(client.clone().watch(request).await?.into_inner())
}

#[tokio::test]
async fn a_server_stream_resumes_when_its_server_is_restarted() {
    // Bound but not listening, so that the port stays ours while the server is down.
    let port = bind("127.0.0.1:0".parse().unwrap());
    let address = port.local_addr().unwrap();
    let (mut server, client) = (serve(address), client(endpoint(address).connect_lazy()));
    let mut events = watch(&client, 0).await.unwrap();
    for (restarts, outage) in (0..).zip([0, 300, 0]) {
        let numbers = events.by_ref().take(10).map_ok(|event| event.status);
        let numbers: Vec<_> = numbers.try_collect().await.unwrap();
        assert_eq!(
            numbers,
            Vec::from_iter(restarts * 10 + 1..=restarts * 10 + 10)
        );
        stop(server).await;
        assert!(
            tokio::time::timeout(ms(outage), events.next())
                .await
                .is_err()
        );
        server = serve(address);
    }
    stop(server).await;
}

#[resilient(resume(after = |event: &HealthCheckResponse| Some(event.status)), attempts = 20)]
async fn watch_through_layer(
    client: &HealthClient<ResilientChannel<Channel>>,
    after: i32,
) -> Result<impl Stream<Item = Result<HealthCheckResponse, Status>>, Status> {
    let service = after.to_string();
    let watch = client.clone().watch(HealthCheckRequest { service }).await;
    Ok(watch?.into_inner())
}

#[tokio::test]
async fn a_stream_resumes_through_a_layer_only_if_its_method_is_marked() {
    const WATCH: [&str; 1] = ["grpc.health.v1.Health/Watch"];
    for (layer, next) in [
        (GrpcLayer::new().repeatable(WATCH), Some(11)),
        (GrpcLayer::new().streaming(WATCH), Some(11)),
        (GrpcLayer::new(), None),
    ] {
        let port = bind("127.0.0.1:0".parse().unwrap());
        let address = port.local_addr().unwrap();
        let server = serve(address);
        let client = HealthClient::new(layer.wrap(endpoint(address).connect_lazy()));
        let mut events = watch_through_layer(&client, 0).await.unwrap();
        assert_eq!(events.by_ref().take(10).count().await, 10);
        stop(server).await;
        let server = serve(address);
        let event = events.next().await.unwrap();
        stop(server).await;
        assert_eq!(event.ok().map(|event| event.status), next);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_opens_a_stream_sends_no_timeout_of_its_own() {
    #[resilient(deadline = "2s")]
    async fn timeout() -> Result<bool, Status> {
        let request = AmbientInterceptor::new().call(Request::new(()))?;
        Ok(request.metadata().contains_key("grpc-timeout"))
    }
    let open = || async { Ok::<_, Status>(stream::iter([Ok(timeout().await?)])) };
    let policy = Policy::http().build();
    assert!(!policy.stream(open).next().await.unwrap().unwrap());
    assert!(timeout().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_stream_sends_only_a_deadline_that_holds_once_it_is_open() {
    let open = || async {
        let request = AmbientInterceptor::new().call(Request::new(()))?;
        let timeout = request.metadata().get("grpc-timeout").cloned();
        Ok::<_, Status>(stream::iter([Ok(timeout)]))
    };
    let (preset, written) = (
        Policy::http().build(),
        Policy::http().deadline(ms(50_000)).build(),
    );
    assert_eq!(preset.stream(open).next().await.unwrap().unwrap(), None);
    assert_eq!(
        written.stream(open).next().await.unwrap().unwrap().unwrap(),
        "50000000u"
    );
}
