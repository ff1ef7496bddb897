//! An HTTP server that does as it is told, and needs no socket.

mod body;
#[cfg(feature = "reqwest")]
mod reqwest;
#[cfg(feature = "tower")]
mod tower;

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use bytes::{BufMut, Bytes};
use http::header::CONTENT_LENGTH;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;

use super::pieces::Piece;
use super::steps::Steps;
use crate::http::transport::BoxError;
use crate::sync::lock;
pub use body::ScriptedBody;

/// A list of what a server does, one step for each request. The last repeats for ever.
/// Clones share their place in the list.
///
/// It opens no socket, so it works on a paused clock. With the `reqwest` feature it is the last
/// middleware of a client, and `client` makes one. With `tower` it is a service.
///
/// ```
/// # #[cfg(feature = "reqwest")]
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use nresilience::testing::HttpScript;
/// use std::time::Duration;
///
/// let server = HttpScript::new()
///     .respond(429).header("retry-after", "2")
///     .respond(200).body("three bolts");
///
/// let response = server.client().get("https://shop.test/orders/7").send().await?;
/// assert_eq!(response.text().await?, "three bolts");
/// assert_eq!(server.starts(), [0, 2].map(Duration::from_secs));
/// assert_eq!(server.requests()[1].uri().path(), "/orders/7");
/// # Ok(()) }
/// # #[cfg(not(feature = "reqwest"))] fn main() {}
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpScript {
    steps: Steps<Reply>,
    requests: Arc<Mutex<Vec<Request<Vec<u8>>>>>,
}

#[derive(Clone)]
enum Reply {
    Response(Response<Vec<Piece<Bytes, io::Error>>>),
    NoConnection,
    Disconnect,
}

/// Why there is no response.
enum Failed {
    ToConnect,
    /// The connection was lost, or the body of the request failed.
    Midway(BoxError),
}

impl HttpScript {
    /// A script with no steps yet.
    pub fn new() -> Self {
        Self {
            steps: Steps::new(),
            requests: Arc::default(),
        }
    }

    /// Adds a step that answers with `status`. Its headers and its body follow, if it has any.
    ///
    /// # Panics
    ///
    /// If `status` does not have three digits.
    #[track_caller]
    pub fn respond(mut self, status: u16) -> Self {
        let Ok(status) = StatusCode::from_u16(status) else {
            panic!("{status} is not an HTTP status: it must be from 100 to 999");
        };
        let mut response = Response::new(Vec::new());
        *response.status_mut() = status;
        self.steps.push(Some(Reply::Response(response)));
        self
    }

    /// Adds a step in which no connection is made, so that the request never arrives.
    pub fn fail_to_connect(mut self) -> Self {
        self.steps.push(Some(Reply::NoConnection));
        self
    }

    /// Adds a step in which the request arrives, and the connection is lost before any response.
    pub fn disconnect(mut self) -> Self {
        self.steps.push(Some(Reply::Disconnect));
        self
    }

    /// Adds a step in which the request arrives and is never answered.
    pub fn hang(mut self) -> Self {
        self.steps.push(None);
        self
    }

    /// Plays the step that was added last `times` times. Zero leaves it out.
    ///
    /// # Panics
    ///
    /// If there is no step yet.
    #[track_caller]
    pub fn times(mut self, times: usize) -> Self {
        self.steps.last("times").times = times;
        self
    }

    /// Makes the step that was added last take this long to give its status or its error,
    /// on tokio's clock.
    ///
    /// # Panics
    ///
    /// If there is no step yet.
    #[track_caller]
    pub fn taking(mut self, duration: Duration) -> Self {
        self.steps.last("taking").takes = duration;
        self
    }

    /// Adds a header to the response.
    ///
    /// # Panics
    ///
    /// If the last step is not [`respond`](Self::respond), or the name or the value is not valid.
    /// That of `Content-Length` must be a number.
    #[track_caller]
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        let Ok(key) = HeaderName::try_from(name) else {
            panic!("{name:?} is not the name of a header");
        };
        let Ok(value) = HeaderValue::from_bytes(value.as_ref()) else {
            panic!("the value of the header {name:?} has a control character");
        };
        assert!(
            key != CONTENT_LENGTH || body::length(&value).is_some(),
            "the value of the header {name:?} must be a number of bytes, and is {value:?}"
        );
        self.response("header").headers_mut().append(key, value);
        self
    }

    /// Adds a chunk to the body of the response.
    ///
    /// A body that is neither paused, cut nor stalled gets a `Content-Length`, unless it has one.
    /// As on a socket, a body ends at that length, and fails if it is shorter. A 204, a 304 and
    /// the response to a HEAD have none.
    ///
    /// # Panics
    ///
    /// If the last step is not [`respond`](Self::respond), or its body has been cut or stalled.
    #[track_caller]
    pub fn body(self, chunk: impl Into<Bytes>) -> Self {
        let chunk = chunk.into();
        self.then("body", Piece::Item(Arc::new(move || chunk.clone())))
    }

    /// The body gives nothing for this long, from when it is next read.
    ///
    /// # Panics
    ///
    /// As [`body`](Self::body).
    #[track_caller]
    pub fn pause(self, duration: Duration) -> Self {
        self.then("pause", Piece::Pause(duration))
    }

    /// The connection is lost at this point of the body.
    ///
    /// # Panics
    ///
    /// As [`body`](Self::body).
    #[track_caller]
    pub fn cut(self) -> Self {
        self.then("cut", Piece::Cut(Arc::new(lost_connection)))
    }

    /// The body gives nothing more, and never ends.
    ///
    /// # Panics
    ///
    /// As [`body`](Self::body).
    #[track_caller]
    pub fn stall(self) -> Self {
        self.then("stall", Piece::Stall)
    }

    /// The requests that have arrived, in order, each with as much of its body as has.
    pub fn requests(&self) -> Vec<Request<Bytes>> {
        let requests = lock(&self.requests);
        let copies = requests.iter().map(|it| it.clone().map(Bytes::from));
        copies.collect()
    }

    /// How many requests the client has tried to send, those that failed to connect included.
    pub fn calls(&self) -> usize {
        self.steps.calls()
    }

    /// When the client began to send each of them, counted from the first.
    pub fn starts(&self) -> Vec<Duration> {
        self.steps.starts()
    }

    async fn play<B>(&self, request: Request<B>) -> Result<Response<ScriptedBody>, Failed>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let step = (self.steps).next("`respond`, `fail_to_connect`, `disconnect` or `hang`");
        let method = request.method().clone();
        if !matches!(step.outcome, Some(Reply::NoConnection)) {
            self.receive(request).await.map_err(Failed::Midway)?;
        }
        match step.play().await {
            Reply::Response(response) => Ok(ScriptedBody::of(response.clone(), &method)),
            Reply::NoConnection => Err(Failed::ToConnect),
            Reply::Disconnect => Err(Failed::Midway(lost_connection().into())),
        }
    }

    async fn receive<B>(&self, request: Request<B>) -> Result<(), BoxError>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let (mut head, body) = request.into_parts();
        // They are not sent, and to keep them could keep a permit.
        head.extensions.clear();
        let index = {
            let mut requests = lock(&self.requests);
            requests.push(Request::from_parts(head, Vec::new()));
            requests.len() - 1
        };
        let mut body = std::pin::pin!(body);
        while let Some(frame) = body.frame().await {
            if let Ok(data) = frame.map_err(Into::into)?.into_data() {
                lock(&self.requests)[index].body_mut().put(data);
            }
        }
        Ok(())
    }

    #[track_caller]
    fn response(&mut self, method: &str) -> &mut Response<Vec<Piece<Bytes, io::Error>>> {
        match &mut self.steps.last(method).outcome {
            Some(Reply::Response(response)) => response,
            _ => panic!("`{method}` is for a response: call `respond` first"),
        }
    }

    #[track_caller]
    fn then(mut self, method: &str, piece: Piece<Bytes, io::Error>) -> Self {
        piece.add_to(self.response(method).body_mut(), method);
        self
    }
}

fn lost_connection() -> io::Error {
    let text = "a scripted loss of the connection";
    io::Error::new(io::ErrorKind::ConnectionReset, text)
}

impl Default for HttpScript {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for HttpScript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.debug("HttpScript", f)
    }
}
