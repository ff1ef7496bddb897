//! A server that answers as a test tells it to, and a load to put on it.

use std::future::pending;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Method};
use nresilience::testing::Sandbox;
pub(crate) use nresilience_tests::{ms, secs, timed};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

/// Gives the test its own policies, and a client.
///
/// A paused clock jumps to the next timer even while bytes are on their way. This keeps one
/// near, so that a request takes a few `tick`s.
pub(crate) fn start(tick: Duration) -> reqwest::Client {
    Sandbox::start().seed(1);
    tokio::spawn(async move {
        loop {
            sleep(tick).await;
        }
    });
    builder().build().unwrap()
}

pub(crate) fn builder() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().no_proxy();
    // Loading the system's roots is slow, and fails where it has none.
    #[cfg(feature = "tls")]
    let builder = builder.tls_certs_only([]);
    builder
}

#[derive(Clone)]
pub(crate) struct Seen {
    /// How many requests came before it.
    pub(crate) index: usize,
    /// The time since the server started.
    pub(crate) at: Duration,
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) body: String,
    headers: HeaderMap,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |it| it.to_str().unwrap())
    }

    pub(crate) fn is_within(&self, seconds: Range<u64>) -> bool {
        seconds.contains(&self.at.as_secs())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Text(String),
    Status(u16),
    /// A 429 with a pushback of this many milliseconds.
    Throttle(u64),
    Hang,
    Partial {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: Bytes,
        then: End,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum End {
    Close,
    Cut,
    Stall,
}

pub(crate) fn text(text: impl ToString) -> Reply {
    Reply::Text(text.to_string())
}

impl Reply {
    async fn send(self) -> Response {
        let head = Response::builder();
        let response = match self {
            Self::Text(text) => head.body(text.into()),
            Self::Status(status) => head.status(status).body(Body::empty()),
            Self::Throttle(wait) => {
                (head.status(429).header("retry-after-ms", wait)).body(Body::empty())
            }
            Self::Hang => pending().await,
            Self::Partial {
                status,
                headers,
                body,
                then,
            } => {
                let end = stream::once(async move {
                    // So that the body is sent first.
                    sleep(ms(1)).await;
                    match then {
                        End::Close => Ok(Bytes::new()),
                        End::Cut => Err(io::Error::other("cut")),
                        End::Stall => pending().await,
                    }
                });
                let head = (headers.into_iter())
                    .fold(head, |head, (name, value)| head.header(name, value));
                (head.status(status)).body(Body::from_stream(stream::iter([Ok(body)]).chain(end)))
            }
        };
        response.unwrap()
    }
}

pub(crate) struct Server {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub(crate) async fn start(answer: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (began, answer) = (Instant::now(), Arc::new(Mutex::new(answer)));
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let handle = async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            let request = Seen {
                index: log.lock().unwrap().len(),
                at: began.elapsed(),
                method: head.method,
                path: head.uri.path().to_owned(),
                body: String::from_utf8(body.into()).unwrap(),
                headers: head.headers,
            };
            let reply = answer.lock().unwrap()(&request);
            log.lock().unwrap().push(request);
            reply.send().await
        };
        // A small write that waited for an acknowledgement would do so on the real clock.
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |it| it.set_nodelay(true).unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, seen }
    }

    /// Gives `replies` in turn, and then the last one again.
    pub(crate) async fn script<const N: usize>(replies: [Reply; N]) -> Self {
        Self::start(move |request| replies[request.index.min(N - 1)].clone()).await
    }

    pub(crate) fn requests(&self) -> usize {
        self.seen.lock().unwrap().len()
    }
}

/// An address that refuses connections for as long as the socket is kept.
pub(crate) fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// Starts `rate` calls a second for `seconds`. Gives each one's result and how long it took,
/// in the order of their starts.
pub(crate) async fn load<T>(
    rate: u32,
    seconds: u32,
    call: impl AsyncFn() -> T,
) -> Vec<(T, Duration)> {
    let nth = async |index| {
        sleep(secs(1) * index / rate).await;
        (index, timed(call()).await)
    };
    let calls: FuturesUnordered<_> = (0..rate * seconds).map(nth).collect();
    let mut results: Vec<_> = calls.collect().await;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
