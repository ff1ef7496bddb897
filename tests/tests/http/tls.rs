//! A server whose certificate nobody vouches for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use nresilience::{Classify, Verdict};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::support::{client, quick, under};

/// Sends a GET to a server that shakes hands, or else hangs up. Gives the
/// verdict and the number of connections.
async fn connect(shakes_hands: bool) -> (Verdict, u32) {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key.into())
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let connections = AtomicU32::new(0);
    let serve = async {
        while let Ok((stream, _)) = listener.accept().await {
            connections.fetch_add(1, Ordering::Relaxed);
            if shakes_hands {
                acceptor.accept(stream).await.unwrap_err();
            }
        }
    };
    let error = tokio::select! {
        result = client(under(quick())).get(url).send() => result.unwrap_err(),
        () = serve => panic!("the server stopped"),
    };
    assert!(error.is_connect(), "{error:?}");
    (error.verdict(), connections.into_inner())
}

#[tokio::test]
async fn a_self_signed_server_gets_one_attempt() {
    assert_eq!(connect(true).await, (Verdict::PERMANENT, 1));
}

#[tokio::test]
async fn a_handshake_that_is_cut_off_is_retried() {
    assert_eq!(connect(false).await, (Verdict::TRANSIENT, 3));
}
