//! An HTTP/1.1 server that can also misbehave.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use http::{HeaderName, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::{Headers, ms, secs};

#[derive(Clone)]
pub(crate) enum Reply {
    /// Writes this, and closes.
    Close(String),
    /// Writes this, and nothing more.
    Stall(String),
    /// Resets the connection.
    #[allow(dead_code, reason = "only the `vendors` tests use it")]
    Reset,
}

const TEN_OF_A_HUNDRED: &str = "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n0123456789";

impl Reply {
    pub(crate) fn status(status: u16) -> Self {
        Self::with(status, &[], "")
    }

    pub(crate) fn with(status: u16, headers: Headers<'_>, body: &str) -> Self {
        let mut text = format!("HTTP/1.1 {status} \r\nconnection: close\r\n");
        for (name, value) in headers {
            text += &format!("{name}: {value}\r\n");
        }
        Self::Close(format!(
            "{text}content-length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    pub(crate) fn hang_up() -> Self {
        Self::Close(String::new())
    }

    pub(crate) fn silence() -> Self {
        Self::Stall(String::new())
    }

    pub(crate) fn cut_body() -> Self {
        Self::Close(TEN_OF_A_HUNDRED.into())
    }

    pub(crate) fn stalled_body() -> Self {
        Self::Stall(TEN_OF_A_HUNDRED.into())
    }
}

type Script = dyn Fn(usize, &Request<String>) -> Reply + Send + Sync;
type Seen = Mutex<Vec<Request<String>>>;

pub(crate) struct Server {
    pub(crate) url: String,
    seen: Arc<Seen>,
    task: JoinHandle<()>,
}

impl Server {
    /// Gives these replies in order, and then repeats the last.
    pub(crate) async fn replying(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::start(move |index, _| replies[index.min(replies.len() - 1)].clone()).await
    }

    pub(crate) async fn start(
        script: impl Fn(usize, &Request<String>) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, script): (Arc<Seen>, Arc<Script>) = (Arc::default(), Arc::new(script));
        let log = seen.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, script.clone(), log.clone()));
            }
        });
        Self { url, seen, task }
    }

    pub(crate) fn seen(&self) -> Vec<Request<String>> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    /// The count, once a request that the client gave up on has had time to arrive.
    pub(crate) async fn final_count(&self) -> usize {
        let began = std::time::Instant::now();
        while self.count() == 0 && began.elapsed() < secs(10) {
            tokio::time::sleep(ms(10)).await;
        }
        self.count()
    }

    /// The bodies of the POSTs that it has seen, none of them twice.
    pub(crate) fn orders(&self) -> HashSet<String> {
        let posts = self
            .seen()
            .into_iter()
            .filter(|seen| seen.method() == "POST");
        let mut orders = HashSet::new();
        for order in posts.map(Request::into_body) {
            assert!(orders.insert(order.clone()), "order {order} arrived twice");
        }
        orders
    }

    /// The value of a header in each request.
    pub(crate) fn header(&self, name: &str) -> Vec<Option<String>> {
        let value = |request: &Request<String>| {
            Some(request.headers().get(name)?.to_str().unwrap().to_owned())
        };
        self.seen().iter().map(value).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(stream: TcpStream, script: Arc<Script>, seen: Arc<Seen>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let request = read(&mut stream).await?;
    let reply = {
        let mut seen = seen.lock().unwrap();
        let reply = script(seen.len(), &request);
        seen.push(request);
        reply
    };
    let (Reply::Close(text) | Reply::Stall(text)) = &reply else {
        return stream.get_ref().set_zero_linger().ok();
    };
    stream.write_all(text.as_bytes()).await.ok()?;
    if matches!(reply, Reply::Stall(_)) {
        std::future::pending::<()>().await;
    }
    stream.shutdown().await.ok()
}

async fn read(stream: &mut BufReader<TcpStream>) -> Option<Request<String>> {
    let first = line(stream).await?;
    let mut words = first.split(' ');
    let request = Request::builder().method(words.next()?).uri(words.next()?);
    let mut request = request.body(String::new()).ok()?;
    while let Some((name, value)) = line(stream).await?.split_once(": ") {
        let name: HeaderName = name.parse().ok()?;
        request.headers_mut().append(name, value.parse().ok()?);
    }
    if let Some(length) = request.headers().get("content-length") {
        *request.body_mut() = exactly(stream, length.to_str().ok()?.parse().ok()?).await?;
    } else if request.headers().contains_key("transfer-encoding") {
        loop {
            let length = usize::from_str_radix(&line(stream).await?, 16).ok()?;
            *request.body_mut() += &exactly(stream, length + 2).await?[..length];
            if length == 0 {
                break;
            }
        }
    }
    Some(request)
}

async fn line(stream: &mut BufReader<TcpStream>) -> Option<String> {
    let mut line = String::new();
    stream.read_line(&mut line).await.ok()?;
    Some(line.strip_suffix("\r\n")?.to_owned())
}

async fn exactly(stream: &mut BufReader<TcpStream>, length: usize) -> Option<String> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).await.ok()?;
    String::from_utf8(bytes).ok()
}

/// A port that refuses connections. It stays bound, so that nothing else takes it.
pub(crate) struct Closed {
    pub(crate) url: String,
    _socket: TcpSocket,
}

impl Closed {
    pub(crate) fn port() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            url: format!("http://{}", socket.local_addr().unwrap()),
            _socket: socket,
        }
    }
}
