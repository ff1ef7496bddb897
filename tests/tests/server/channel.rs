//! `GrpcLayer` against a tonic server.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use nresilience::tonic::{GrpcLayer, ResilientChannel};
use nresilience::{BreakerState, Error, ErrorKind, Policy, resilient};
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::sync::{Notify, mpsc};
use tokio::time::{self, Instant};
use tonic::client::Grpc;
use tonic::metadata::MetadataMap;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::ms;
use crate::servers::{Running, endpoint};
use crate::streams::{bind, stop};

type Replies = BoxStream<'static, Result<String, Status>>;
type Client = Grpc<ResilientChannel<Channel>>;

const READ: &str = "/shop.Stock/Count";
const WRITE: &str = "/shop.Stock/Take";

/// A request as its handler sees it.
struct Arrival {
    /// From 1, over all methods.
    number: usize,
    path: String,
    messages: Streaming<String>,
}

/// A server that takes any method, of any kind.
struct Shop {
    running: Running,
    seen: Arc<Mutex<Vec<MetadataMap>>>,
}

impl Shop {
    async fn start<F>(answer: impl Fn(Arrival) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Replies, Status>> + Send + 'static,
    {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let serve = |listener| serve(listener, seen.clone(), answer);
        let running = Running::start(serve).await;
        Self { running, seen }
    }

    fn channel(&self) -> Channel {
        endpoint(self.running.address).connect_lazy()
    }

    fn client(&self, layer: &GrpcLayer) -> Client {
        Grpc::new(layer.wrap(self.channel()))
    }

    fn arrivals(&self) -> usize {
        self.seen.lock().unwrap().len()
    }
}

async fn serve<F>(
    listener: TcpListener,
    seen: Arc<Mutex<Vec<MetadataMap>>>,
    answer: impl Fn(Arrival) -> F + Clone + Send + Sync + 'static,
) where
    F: Future<Output = Result<Replies, Status>> + Send + 'static,
{
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let (seen, answer) = (seen.clone(), answer.clone());
        let path = request.uri().path().to_owned();
        let handler = service_fn(move |request: Request<Streaming<String>>| {
            let (metadata, _, messages) = request.into_parts();
            let mut seen = seen.lock().unwrap();
            seen.push(metadata);
            let (number, path) = (seen.len(), path.clone());
            let replies = answer(Arrival {
                number,
                path,
                messages,
            });
            async { replies.await.map(Response::new) }
        });
        let mut grpc = tonic::server::Grpc::new(codec()).max_decoding_message_size(usize::MAX);
        async move { Ok::<_, Infallible>(grpc.streaming(handler, request).await) }
    });
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let serving = Server::builder().serve_with_incoming(service, incoming);
    serving.await.unwrap();
}

fn codec() -> ProstCodec<String, String> {
    ProstCodec::default()
}

async fn echo(arrival: Arrival) -> Result<Replies, Status> {
    Ok(arrival.messages.boxed())
}

async fn fails_once(arrival: Arrival) -> Result<Replies, Status> {
    match arrival.number {
        1 => Err(Status::unavailable("restarting")),
        _ => echo(arrival).await,
    }
}

fn quick() -> GrpcLayer {
    let policy = Policy::http().no_backoff().build();
    GrpcLayer::new().policy(policy).repeatable([READ])
}

async fn send(client: &Client, path: &str, request: Request<String>) -> Result<String, Status> {
    let mut client = client.clone();
    client.ready().await?;
    let response = client.unary(request, path.parse().unwrap(), codec()).await;
    Ok(response?.into_inner())
}

async fn call(client: &Client, path: &str) -> Result<String, Status> {
    send(client, path, Request::new("bolts".into())).await
}

async fn open(client: &Client, path: &str) -> Result<Streaming<String>, Status> {
    let (mut client, request) = (client.clone(), Request::new("bolts".to_owned()));
    client.ready().await?;
    let response = client.server_streaming(request, path.parse().unwrap(), codec());
    Ok(response.await?.into_inner())
}

async fn hours_pass() {
    time::pause();
    time::sleep(Duration::from_secs(3 * 3600)).await;
    time::resume();
}

#[tokio::test]
async fn unavailable_repeats_only_a_marked_method() {
    let shop = Shop::start(fails_once).await;
    assert_eq!(call(&shop.client(&quick()), READ).await.unwrap(), "bolts");
    assert_eq!(shop.arrivals(), 2);

    let shop = Shop::start(fails_once).await;
    let status = call(&shop.client(&quick()), WRITE).await.unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::Unavailable, "restarting")
    );
    assert_eq!(shop.arrivals(), 1);
}

#[tokio::test]
async fn a_generated_client_takes_the_channel_with_or_without_an_interceptor() {
    let shop = Shop::start(|arrival| async move {
        match arrival.number % 2 {
            1 => Err(Status::unavailable("restarting")),
            _ => Ok(stream::iter([Ok(String::new())]).boxed()),
        }
    })
    .await;
    let channel = quick()
        .repeatable(["grpc.health.v1.Health"])
        .wrap(shop.channel());
    let mut plain = HealthClient::new(channel.clone());
    let mut intercepted = HealthClient::with_interceptor(channel, Ok);
    let both = tokio::spawn(async move {
        plain.check(HealthCheckRequest::default()).await?;
        intercepted.check(HealthCheckRequest::default()).await
    });
    both.await.unwrap().unwrap();
    assert_eq!(shop.arrivals(), 4);
}

#[tokio::test]
async fn a_write_outlasts_a_failed_connect_and_arrives_once() {
    // Bound but not listening, so that the port stays ours while the server is down.
    let port = bind("127.0.0.1:0".parse().unwrap());
    let (address, retried) = (port.local_addr().unwrap(), Arc::new(Notify::new()));
    let listener = retried.clone();
    let policy = Policy::http()
        .attempts(10)
        .build()
        .with_listener(move |event| {
            if matches!(event.kind(), nresilience::EventKind::Retrying { .. }) {
                listener.notify_one();
            }
        });
    let layer = GrpcLayer::new().policy(policy);
    let client = Grpc::new(layer.wrap(endpoint(address).connect_lazy()));
    let seen = Arc::default();
    let start_late = async {
        retried.notified().await;
        serve(port.listen(16).unwrap(), Arc::clone(&seen), echo).await;
    };
    tokio::select! {
        answer = call(&client, WRITE) => assert_eq!(answer.unwrap(), "bolts"),
        () = start_late => unreachable!(),
    }
    assert_eq!(seen.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_restart_in_the_middle_of_a_call_repeats_a_read_and_not_a_write() {
    for (path, arrivals) in [(READ, 2), (WRITE, 1)] {
        let port = bind("127.0.0.1:0".parse().unwrap());
        let address = port.local_addr().unwrap();
        let (seen, arrived) = (Arc::default(), Arc::new(Notify::new()));
        let signal = arrived.clone();
        let hang = move |_| {
            signal.notify_one();
            std::future::pending()
        };
        // The end of its runtime closes every connection, as that of a process does.
        let old = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = {
            let _entered = old.enter();
            bind(address).listen(16).unwrap()
        };
        old.spawn(serve(listener, Arc::clone(&seen), hang));
        let restart = async {
            arrived.notified().await;
            stop(old).await;
            tokio::spawn(serve(port.listen(16).unwrap(), Arc::clone(&seen), echo)).abort_handle()
        };
        let policy = Policy::http().attempts(10).build();
        let client = Grpc::new(
            quick()
                .policy(policy)
                .wrap(endpoint(address).connect_lazy()),
        );
        let (result, new) = tokio::join!(call(&client, path), restart);
        assert_eq!(
            (result.is_ok(), seen.lock().unwrap().len()),
            (path == READ, arrivals)
        );
        assert_eq!(call(&client, WRITE).await.unwrap(), "bolts");
        new.abort();
    }
}

#[tokio::test]
async fn a_status_in_trailers_after_headers_is_retried_and_the_last_comes_back() {
    let shop = Shop::start(|arrival| async move {
        let status = Status::unavailable(arrival.number.to_string());
        Ok(stream::iter([Err(status)]).boxed())
    })
    .await;
    let client = shop.client(&quick().unary(["shop.Stock"]));
    assert_eq!(call(&client, READ).await.unwrap_err().message(), "3");
    assert_eq!(call(&client, WRITE).await.unwrap_err().message(), "4");
}

#[tokio::test]
async fn a_pushback_is_served_and_a_negative_one_ends_the_call() {
    for (pushback, arrivals, least) in [("150", 2, ms(150)), ("-1", 1, ms(0))] {
        let shop = Shop::start(move |arrival| async move {
            let mut status = Status::unavailable("busy");
            (status.metadata_mut()).insert("grpc-retry-pushback-ms", pushback.parse().unwrap());
            match arrival.number {
                1 => Err(status),
                _ => echo(arrival).await,
            }
        })
        .await;
        let start = Instant::now();
        let result = call(&shop.client(&quick()), READ).await;
        assert_eq!((result.is_ok(), shop.arrivals()), (arrivals == 2, arrivals));
        assert!(start.elapsed() >= least);
    }
}

#[tokio::test]
async fn one_service_that_is_down_leaves_another_alone() {
    let shop = Shop::start(|arrival| async move {
        match arrival.path.starts_with("/shop.Stock/") {
            true => Err(Status::unavailable("down")),
            false => echo(arrival).await,
        }
    })
    .await;
    let layer = GrpcLayer::new();
    let (channel, other) = (layer.wrap(shop.channel()), layer.wrap(shop.channel()));
    let client = Grpc::new(channel.clone());
    for _ in 0..20 {
        call(&client, WRITE).await.unwrap_err();
        call(&client, "/shop.Prices/Get").await.unwrap();
        time::pause();
        time::advance(ms(100)).await;
        time::resume();
    }
    let breaker = |service| channel.policy().status_of(service).unwrap().breaker();
    assert_eq!(breaker("shop.Stock"), Some(BreakerState::Open));
    assert_eq!(breaker("shop.Prices"), Some(BreakerState::Closed));
    assert_eq!(other.policy().key_count(), 0);

    let rejected = call(&client, READ).await.unwrap_err();
    assert_eq!(rejected.code(), Code::Unavailable);
    assert_eq!(
        Error::find(&rejected).unwrap().kind(),
        ErrorKind::BreakerOpen
    );
    assert_eq!(shop.arrivals(), 40);
    call(&client, "/shop.Prices/Get").await.unwrap();
}

#[tokio::test]
async fn an_enclosing_call_neither_multiplies_retries_nor_repeats_a_write() {
    #[resilient]
    async fn outer(client: &Client, path: &str) -> Result<String, Status> {
        call(client, path).await
    }
    for (path, arrivals) in [(READ, 3), (WRITE, 1)] {
        let shop = Shop::start(|_| async { Err(Status::unavailable("down")) }).await;
        outer(&shop.client(&quick()), path).await.unwrap_err();
        assert_eq!(shop.arrivals(), arrivals);
    }
}

#[tokio::test]
async fn a_retry_has_the_metadata_and_all_of_a_large_message() {
    let shop = Shop::start(fails_once).await;
    let client = shop.client(&quick()).max_decoding_message_size(usize::MAX);
    let message = "bolt".repeat(3 << 19);
    let mut request = Request::new(message.clone());
    request.metadata_mut().insert("tenant", 7.into());
    assert!(send(&client, READ, request).await.unwrap() == message);
    assert_eq!(shop.seen.lock().unwrap()[1].get("tenant").unwrap(), "7");
}

#[tokio::test]
async fn a_request_that_cannot_be_encoded_is_not_retried() {
    let shop = Shop::start(echo).await;
    let channel = quick().wrap(shop.channel());
    let client = Grpc::new(channel.clone()).max_encoding_message_size(1);
    call(&client, READ).await.unwrap_err();
    assert_eq!(channel.policy().key_count(), 0);
}

#[tokio::test]
async fn a_slow_call_and_a_stream_with_late_headers_are_not_cut() {
    for path in [READ, WRITE] {
        let signals = Arc::new((Notify::new(), Notify::new()));
        let shared = signals.clone();
        let shop = Shop::start(move |arrival| {
            let signals = shared.clone();
            async move {
                signals.0.notify_one();
                signals.1.notified().await;
                echo(arrival).await
            }
        })
        .await;
        let wait = || async {
            signals.0.notified().await;
            hours_pass().await;
            signals.1.notify_one();
        };
        let client = shop.client(&GrpcLayer::new().repeatable([READ]));
        assert_eq!(
            tokio::join!(call(&client, path), wait()).0.unwrap(),
            "bolts"
        );
        let mut stream = tokio::join!(open(&client, path), wait()).0.unwrap();
        assert_eq!(stream.message().await.unwrap().unwrap(), "bolts");
        assert_eq!(shop.arrivals(), 2);
    }
}

#[tokio::test]
async fn a_silent_server_stream_opens_and_gives_each_message_as_it_comes() {
    let (sender, receiver) = mpsc::unbounded_channel();
    let receiver = Arc::new(Mutex::new(receiver));
    let shop = Shop::start(move |_| {
        let receiver = receiver.clone();
        async { Ok(stream::poll_fn(move |cx| receiver.lock().unwrap().poll_recv(cx)).boxed()) }
    })
    .await;
    let policy = Policy::http().deadline(ms(20_000)).build();
    let client = shop.client(&quick().policy(policy));
    let mut stream = open(&client, READ).await.unwrap();
    for message in ["one", "two"] {
        hours_pass().await;
        sender.send(Ok(message.to_owned())).unwrap();
        assert_eq!(stream.message().await.unwrap().unwrap(), message);
    }
    sender.send(Err(Status::unavailable("gone"))).unwrap();
    assert_eq!(stream.message().await.unwrap_err().message(), "gone");
    let seen = shop.seen.lock().unwrap();
    assert_eq!((seen.len(), seen[0].get("grpc-timeout")), (1, None));
}

#[tokio::test]
async fn a_bidirectional_call_takes_turns_whether_or_not_it_begins_with_a_message() {
    for ready in [0, 1, 2] {
        let shop = Shop::start(echo).await;
        let channel = quick().wrap(shop.channel());
        let (sender, mut receiver) = mpsc::unbounded_channel();
        (0..ready).for_each(|number: i32| sender.send(number.to_string()).unwrap());
        let request = Request::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
        let mut client = Grpc::new(channel.clone());
        let replies = client.streaming(request, READ.parse().unwrap(), codec());
        let mut replies = replies.await.unwrap().into_inner();
        for number in 0..4 {
            if number >= ready {
                sender.send(number.to_string()).unwrap();
            }
            assert_eq!(replies.message().await.unwrap(), Some(number.to_string()));
        }
        drop(sender);
        assert_eq!(replies.message().await.unwrap(), None);
        assert_eq!(channel.policy().key_count(), 0);
    }
}

#[tokio::test]
async fn a_client_stream_arrives_whole_and_is_sent_once() {
    for (count, size) in [(0, 1), (2, 1), (3, 100_000), (5_000, 100)] {
        let shop = Shop::start(|arrival: Arrival| async {
            let all: String = arrival.messages.try_collect().await?;
            Err(Status::unavailable(all.len().to_string()))
        })
        .await;
        let request = Request::new(stream::repeat("x".repeat(size)).take(count));
        let mut client = shop.client(&quick());
        let result = client.client_streaming(request, READ.parse().unwrap(), codec());
        assert_eq!(
            result.await.unwrap_err().message(),
            (count * size).to_string()
        );
        assert_eq!(shop.arrivals(), 1);
    }
}

async fn upload(client: &Client, path: &str) -> Result<String, Status> {
    let request = Request::new(stream::repeat("bolt".to_owned()).take(2));
    let mut client = client.clone();
    let response = client.client_streaming(request, path.parse().unwrap(), codec());
    Ok(response.await?.into_inner())
}

#[tokio::test]
async fn an_enclosing_call_repeats_a_client_stream_only_if_it_is_marked() {
    const MARKED: &str = "/shop.Stock/Load";
    let (policy, layer) = (Policy::builder().no_backoff(), quick().streaming([MARKED]));
    let policy = policy.build();
    for (path, arrivals) in [(WRITE, 1), (READ, 3), (MARKED, 3)] {
        let shop = Shop::start(|_| async { Err(Status::unavailable("down")) }).await;
        let client = shop.client(&layer);
        policy.run(|| upload(&client, path)).await.unwrap_err();
        assert_eq!(shop.arrivals(), arrivals);
    }
}

#[tokio::test]
async fn an_enclosing_call_repeats_no_client_stream_that_succeeded_or_was_dropped() {
    let policy = Policy::builder().no_backoff().build();
    for is_dropped in [false, true] {
        let arrived = Arc::new(Notify::new());
        let signal = arrived.clone();
        let shop = Shop::start(move |arrival| {
            let signal = signal.clone();
            async move {
                if is_dropped {
                    signal.notify_one();
                    std::future::pending::<()>().await;
                }
                echo(arrival).await
            }
        })
        .await;
        let client = shop.client(&quick());
        let steps = || async {
            tokio::select! {
                result = upload(&client, WRITE) => drop(result.unwrap()),
                () = arrived.notified() => {}
            }
            Err::<(), _>(Status::unavailable("the next step"))
        };
        let failure = policy.run(steps).await.unwrap_err();
        assert_eq!(
            (failure.safeguard(), shop.arrivals()),
            (Some(nresilience::Safeguard::NestedWork), 1)
        );
    }
}

#[tokio::test]
async fn an_enclosing_call_repeats_a_client_stream_that_could_not_connect() {
    let port = bind("127.0.0.1:0".parse().unwrap());
    let down = Grpc::new(quick().wrap(endpoint(port.local_addr().unwrap()).connect_lazy()));
    let shop = Shop::start(echo).await;
    let up = shop.client(&quick());
    let clients = Mutex::new([&down, &up].into_iter());
    let next = || clients.lock().unwrap().next().unwrap();
    let policy = Policy::builder().no_backoff().build();
    let result = policy.run(|| upload(next(), WRITE)).await;
    assert_eq!((&*result.unwrap(), shop.arrivals()), ("bolt", 1));
}

#[test]
#[should_panic = "\"Stock::count\" names no gRPC method or service"]
fn a_malformed_name_is_refused() {
    drop(GrpcLayer::new().repeatable(["Stock::count"]));
}

#[test]
#[should_panic = "GrpcLayer::limit"]
fn a_limit_outside_the_layer_is_refused() {
    static ONE: nresilience::Limiter = nresilience::Limiter::concurrency(1);
    let limit = nresilience::server::LimitLayer::new(&ONE);
    drop(tower::Layer::layer(&limit, GrpcLayer::new().wrap(())));
}
