//! gRPC against an HTTP/2 server that misbehaves frame by frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, SendStream};
use http::{HeaderMap, Response};
use nresilience::tonic::GrpcLayer;
use nresilience::{Classify, Policy, Verdict};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::servers::{Running, check, endpoint};

/// The five bytes that give a message's length, and the message.
const MESSAGE: &[u8] = b"\0\0\0\0\x02\x08\x01";

static READ: Policy = Policy::builder().no_backoff().no_budget().build();
static WRITE: Policy = Policy::builder()
    .repeatable_if_unsent()
    .no_backoff()
    .build();

type Responder = SendResponse<Bytes>;

fn begin(responder: &mut Responder, length: usize) -> SendStream<Bytes> {
    let head = Response::builder().header("content-type", "application/grpc");
    let mut stream = responder
        .send_response(head.body(()).unwrap(), false)
        .unwrap();
    stream.send_data(MESSAGE[..length].into(), false).unwrap();
    stream
}

fn end(mut stream: SendStream<Bytes>, with_trailers: bool) {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", 0.into());
    match with_trailers {
        true => stream.send_trailers(trailers).unwrap(),
        false => stream.send_data(Bytes::new(), true).unwrap(),
    }
}

/// A server that gives its first request to `first`, and answers the rest in full.
async fn once(first: impl FnOnce(Responder) + Send + 'static) -> (Running, Arc<AtomicU32>) {
    let requests = Arc::new(AtomicU32::new(0));
    let counter = requests.clone();
    let server = Running::start(|listener| async move {
        let socket = listener.accept().await.unwrap().0;
        socket.set_nodelay(true).unwrap();
        let mut connection = h2::server::handshake(socket).await.unwrap();
        let mut first = Some(first);
        while let Some(Ok((request, mut responder))) = connection.accept().await {
            counter.fetch_add(1, SeqCst);
            let first = first.take();
            tokio::spawn(async move {
                let mut body = request.into_body();
                while body.data().await.is_some_and(|chunk| chunk.is_ok()) {}
                match first {
                    Some(first) => first(responder),
                    None => end(begin(&mut responder, MESSAGE.len()), true),
                }
            });
        }
    });
    (server.await, requests)
}

/// Whether a call under `policy` succeeds, and how many requests it sends.
async fn outcome(policy: &Policy, first: impl FnOnce(Responder) + Send + 'static) -> (bool, u32) {
    let (server, requests) = once(first).await;
    let client = server.client();
    let result = policy.run(|| check(&client)).await;
    (result.is_ok(), requests.load(SeqCst))
}

#[tokio::test]
async fn an_answer_cut_at_any_byte_is_read_again_and_not_written_again() {
    let cuts = (0..=MESSAGE.len()).flat_map(|length| [(length, false), (length, true)]);
    for (length, trailers) in cuts.filter(|&cut| cut != (MESSAGE.len(), true)) {
        let cut = move |mut responder| end(begin(&mut responder, length), trailers);
        let outcomes = [outcome(&READ, cut).await, outcome(&WRITE, cut).await];
        assert_eq!(outcomes, [(true, 2), (false, 1)], "{length}, {trailers}");
    }
}

#[tokio::test]
async fn of_all_resets_only_a_refused_stream_lets_a_write_go_again() {
    for reason in (0..=13).map(Reason::from) {
        let reset = move |mut responder: Responder| responder.send_reset(reason);
        let expected = match reason {
            Reason::REFUSED_STREAM => (true, 2),
            _ => (false, 1),
        };
        assert_eq!(outcome(&WRITE, reset).await, expected, "{reason:?}");
    }
}

/// As [`outcome`], for a call through a layer, whose method may be `repeatable`.
async fn through_layer(
    repeatable: bool,
    first: impl FnOnce(Responder) + Send + 'static,
) -> (bool, u32) {
    let (server, requests) = once(first).await;
    let layer = GrpcLayer::new().policy(&READ).unary(["*"]);
    let layer = layer.repeatable(repeatable.then_some("*"));
    let mut client = HealthClient::new(layer.wrap(endpoint(server.address).connect_lazy()));
    let result = client.check(HealthCheckRequest::default()).await;
    (result.is_ok(), requests.load(SeqCst))
}

#[tokio::test]
async fn a_layer_repeats_an_answer_that_is_cut_or_reset_as_a_call_would() {
    let cuts = (0..=MESSAGE.len()).flat_map(|length| [(length, false), (length, true)]);
    for (length, trailers) in cuts.filter(|&cut| cut != (MESSAGE.len(), true)) {
        let cut = move |mut responder| end(begin(&mut responder, length), trailers);
        let outcomes = [
            through_layer(true, cut).await,
            through_layer(false, cut).await,
        ];
        assert_eq!(outcomes, [(true, 2), (false, 1)], "{length}, {trailers}");
    }
    for reason in (0..=13).map(Reason::from) {
        let reset = move |mut responder: Responder| responder.send_reset(reason);
        let is_refused = reason == Reason::REFUSED_STREAM;
        let expected = (is_refused, 1 + u32::from(is_refused));
        assert_eq!(through_layer(false, reset).await, expected, "{reason:?}");
    }
}

/// The verdict of a request, which is stream 1, whose server sends `GOAWAY` and closes.
async fn after_goaway(last_stream: u8) -> Verdict {
    let server = Running::start(|listener| async move {
        let mut socket = listener.accept().await.unwrap().0;
        socket.read_exact(&mut [0; 24]).await.unwrap();
        socket
            .write_all(&[0, 0, 0, 4, 0, 0, 0, 0, 0])
            .await
            .unwrap();
        // The type and flags of the DATA frame that ends the request.
        let mut head = [0xff; 9];
        while head[3..5] != [0, 1] {
            socket.read_exact(&mut head).await.unwrap();
            let length = u16::from_be_bytes([head[1], head[2]]);
            socket
                .read_exact(&mut vec![0; length.into()])
                .await
                .unwrap();
        }
        let goaway = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, 0];
        socket.write_all(&goaway).await.unwrap();
        socket.shutdown().await.unwrap();
        socket.read_to_end(&mut Vec::new()).await
    });
    let server = server.await;
    check(&server.client()).await.unwrap_err().verdict()
}

#[tokio::test]
async fn goaway_is_proof_only_for_a_stream_above_its_last() {
    assert!(after_goaway(0).await.proves_unsent());
    let taken = after_goaway(1).await;
    assert_eq!((taken, taken.proves_unsent()), (Verdict::TRANSIENT, false));
}

#[tokio::test]
async fn a_stream_that_is_refused_after_its_answer_began_proves_nothing() {
    let received = Arc::new(Notify::new());
    let waiting = received.clone();
    let (server, _) = once(|mut responder| {
        let mut stream = begin(&mut responder, MESSAGE.len());
        tokio::spawn(async move {
            waiting.notified().await;
            stream.send_reset(Reason::REFUSED_STREAM);
        });
    })
    .await;
    let watch = server.client().watch(HealthCheckRequest::default()).await;
    let mut stream = watch.unwrap().into_inner();
    stream.message().await.unwrap().unwrap();
    received.notify_one();
    let verdict = stream.message().await.unwrap_err().verdict();
    assert_eq!(
        (verdict, verdict.proves_unsent()),
        (Verdict::TRANSIENT, false)
    );
}
