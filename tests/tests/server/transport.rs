//! What tonic really reports, against servers on loopback.

use std::error::Error as _;
use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use nresilience::server::AmbientLayer;
use nresilience::{Breaker, BreakerState, Classify, Deadline, Policy, Verdict};
use tokio::io::{AsyncReadExt, copy_bidirectional};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Notify;
use tonic::transport::{Server, server::TcpIncoming};
use tonic::{Code, Request, Status};
use tonic_health::pb::HealthCheckRequest;

use crate::servers::{Running, check, client, endpoint, handler};
use crate::{errors, ms};

static ONCE_ONLY: Policy = Policy::builder()
    .repeatable_if_unsent()
    .no_backoff()
    .build();

/// A server whose handler says that it has started, and never ends.
async fn hanging() -> (Running, Arc<Notify>) {
    let started = Arc::new(Notify::new());
    let notify = started.clone();
    let service = handler(move || {
        notify.notify_one();
        pending()
    });
    (Running::grpc(AmbientLayer::new(), service).await, started)
}

/// Relays one connection to `server`, and closes or resets it when told to `cut`.
async fn relay(server: &Running, cut: Arc<Notify>, reset: bool) -> Running {
    let address = server.address;
    Running::start(|listener| async move {
        let mut near = listener.accept().await.unwrap().0;
        let mut far = TcpStream::connect(address).await.unwrap();
        tokio::select! {
            _ = copy_bidirectional(&mut near, &mut far) => {}
            () = cut.notified() => {}
        }
        if reset {
            near.set_zero_linger().unwrap();
        }
    })
    .await
}

#[tokio::test]
async fn a_refused_connect_is_retried_even_for_work_that_must_not_happen_twice() {
    // Bound but not listening, so that nobody else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = endpoint(socket.local_addr().unwrap());

    let client = client(endpoint.connect_lazy());
    let failure = ONCE_ONLY.run(|| check(&client)).await.unwrap_err();
    assert_eq!(
        (failure.attempt_count(), failure.may_have_run()),
        (3, false)
    );
    assert_eq!(failure.verdict(), Verdict::TRANSIENT);
    assert_eq!(failure.flatten().code(), Code::Unavailable);

    let eager = || async { endpoint.connect().await.unwrap_err() };
    assert_eq!(
        anyhow::Error::new(eager().await).verdict(),
        Verdict::TRANSIENT
    );
    assert_eq!(
        Status::from_error(eager().await.into()).verdict(),
        Verdict::TRANSIENT
    );
}

#[tokio::test]
async fn unavailable_from_a_server_may_have_run() {
    let server = Running::grpc(
        AmbientLayer::new(),
        handler(|| ready(Err(Status::unavailable("")))),
    )
    .await;
    let client = server.client();
    let failure = ONCE_ONLY.run(|| check(&client)).await.unwrap_err();
    assert_eq!((failure.attempt_count(), failure.may_have_run()), (1, true));
}

#[tokio::test]
async fn the_channels_timeout_is_transient() {
    let (server, _) = hanging().await;
    let client = client(endpoint(server.address).timeout(ms(20)).connect_lazy());
    let status = check(&client).await.unwrap_err();
    assert_eq!(
        (status.code(), status.source().is_some()),
        (Code::Cancelled, true)
    );
    assert_eq!(status.verdict(), Verdict::TRANSIENT);
}

#[tokio::test]
async fn the_servers_timeout_is_transient() {
    let router = Server::builder()
        .timeout(ms(20))
        .add_service(handler(pending));
    let server =
        Running::start(|listener| router.serve_with_incoming(TcpIncoming::from(listener))).await;
    let status = check(&server.client()).await.unwrap_err();
    assert_eq!(
        (status.code(), status.source().is_some()),
        (Code::Cancelled, false)
    );
    assert_eq!(status.verdict(), Verdict::TRANSIENT);
}

#[tokio::test]
async fn a_connection_lost_during_a_call_is_transient_and_may_have_run() {
    for reset in [false, true] {
        let (server, started) = hanging().await;
        let relay = relay(&server, started, reset).await;
        let client = relay.client();
        let failure = ONCE_ONLY.run(|| check(&client)).await.unwrap_err();
        assert_eq!(failure.verdict(), Verdict::TRANSIENT, "{failure:?}");
        assert_eq!((failure.attempt_count(), failure.may_have_run()), (1, true));
        assert_eq!(failure.flatten().code(), Code::Unknown);
    }
}

#[tokio::test]
async fn a_connection_lost_during_a_stream_is_transient() {
    let (server, _) = hanging().await;
    let cut = Arc::new(Notify::new());
    let relay = relay(&server, cut.clone(), false).await;
    let mut client = relay.client();
    let mut stream = client
        .watch(HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner();
    stream.message().await.unwrap().unwrap();
    cut.notify_one();
    let status = stream.message().await.unwrap_err();
    assert_eq!(
        (status.code(), status.verdict()),
        (Code::Unknown, Verdict::TRANSIENT),
        "{status:?}"
    );
}

#[tokio::test]
async fn a_server_that_closes_at_once_is_transient() {
    let server = Running::start(|listener| async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            drop(socket.read_u8().await);
        }
    })
    .await;
    let status = check(&server.client()).await.unwrap_err();
    assert_eq!(status.verdict(), Verdict::TRANSIENT, "{status:?}");
}

#[tokio::test]
async fn a_stream_that_the_server_resets_is_transient() {
    let server = Running::grpc(
        AmbientLayer::new(),
        handler(|| async { panic!("the handler broke") }),
    )
    .await;
    let status = check(&server.client()).await.unwrap_err();
    assert_eq!(
        (status.code(), status.verdict()),
        (Code::Cancelled, Verdict::TRANSIENT),
        "{status:?}"
    );
}

#[tokio::test]
async fn a_request_too_large_to_send_is_permanent() {
    let (server, _) = hanging().await;
    let mut client = server.client().max_encoding_message_size(4);
    let status = client
        .check(HealthCheckRequest {
            service: "too long".into(),
        })
        .await
        .unwrap_err();
    assert_eq!(status.verdict(), Verdict::PERMANENT, "{status:?}");
}

#[tokio::test]
async fn a_call_that_its_caller_cancels_is_permanent() {
    let (server, _) = hanging().await;
    let mut request = Request::new(HealthCheckRequest::default());
    request.cancellation_handle().cancel();
    let status = server.client().check(request).await.unwrap_err();
    assert_eq!(
        (status.code(), status.verdict()),
        (Code::Cancelled, Verdict::PERMANENT),
        "{status:?}"
    );
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn a_bad_certificate_is_tried_once() {
    use hyper_util::rt::TokioIo;
    use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, crypto::aws_lc_rs};
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    let provider = || Arc::new(aws_lc_rs::default_provider());
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let server = Running::start(|listener| async move {
        while let Ok((socket, _)) = listener.accept().await {
            drop(acceptor.accept(socket).await);
        }
    })
    .await;

    let address = server.address;
    let connector = tower::service_fn(move |_| async move {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        let socket = TcpStream::connect(address).await?;
        let handshake =
            TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), socket);
        handshake.await.map(TokioIo::new)
    });
    let client = client(endpoint(address).connect_with_connector_lazy(connector));
    let failure = ONCE_ONLY.run(|| check(&client)).await.unwrap_err();
    assert_eq!(
        (failure.verdict(), failure.attempt_count()),
        (Verdict::PERMANENT, 1)
    );
    assert_eq!(failure.flatten().code(), Code::Unavailable);
}

#[tokio::test]
async fn a_servers_refusal_is_the_clients_throttle_and_its_pushback_is_kept() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let service = handler(|| async {
        match CALLS.fetch_add(1, SeqCst) {
            0 => Err(errors::refused(Some(ms(30))).into()),
            _ => Ok(()),
        }
    });
    let server = Running::grpc(AmbientLayer::new(), service).await;
    let (client, policy) = (server.client(), Policy::builder().build());
    let report = policy.run(|| check(&client)).report().await.unwrap();
    let log: Vec<_> = report
        .attempts()
        .iter()
        .map(|attempt| (attempt.verdict(), attempt.delay()))
        .collect();
    assert_eq!(
        log,
        [
            (Verdict::throttled().after(ms(30)), ms(0)),
            (Verdict::OK, ms(30))
        ]
    );
}

/// Three timers race here: the call's, the channel's and the server's.
#[tokio::test]
async fn impatient_callers_leave_the_breaker_closed() {
    let (server, _) = hanging().await;
    let client = server.client();
    let policy = Policy::builder()
        .ambient_deadline(true)
        .breaker(Breaker::new().consecutive_failures(1))
        .build();
    for _ in 0..30 {
        let failure = Deadline::after(ms(5))
            .scope(policy.run(|| check(&client)))
            .await
            .unwrap_err();
        assert_eq!(
            policy.status().breaker(),
            Some(BreakerState::Closed),
            "{failure:?}"
        );
    }
}
