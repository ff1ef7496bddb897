//! A vendor's server in memory, in place of the network, so that the clock can be paused.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::Extensions;
use nresilience::ErrorKind;
use nresilience::http::Resilience;
use nresilience::reqwest::{ClientWithMiddleware, ErrorExt};
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tokio::time::{Instant, sleep, sleep_until};

use crate::meters::{Count, Meters};
use crate::models::{Vendor, time_of_day};
use crate::support::{bare, ms};

/// What a program asks for, and how the server will answer if it allows that.
#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    pub(crate) id: usize,
    pub(crate) start: Duration,
    pub(crate) user: u8,
    pub(crate) method: &'static str,
    pub(crate) path: String,
    /// What the body of a write is about. The body also holds the id, so that no two are alike.
    pub(crate) subject: &'static str,
    pub(crate) tokens: u32,
    /// The request's own `timeout`.
    pub(crate) timeout: Option<Duration>,
    /// The time on the way to the server, and again on the way back.
    pub(crate) transit: Duration,
    /// The time until the head of a response that is served.
    pub(crate) work: Duration,
    /// The silence before each byte of its body.
    pub(crate) gaps: Vec<Duration>,
    pub(crate) has_length: bool,
}

impl Call {
    pub(crate) fn get(path: impl Into<String>) -> Self {
        Self {
            method: "GET",
            path: path.into(),
            transit: ms(10),
            ..Self::default()
        }
    }

    pub(crate) fn post(path: impl Into<String>, subject: &'static str) -> Self {
        let call = Self::get(path).method("POST");
        Self { subject, ..call }
    }

    pub(crate) fn method(self, method: &'static str) -> Self {
        Self { method, ..self }
    }

    pub(crate) fn is_write(&self) -> bool {
        self.method != "GET"
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Reply(pub(crate) http::Response<()>);

impl Reply {
    pub(crate) fn new(status: u16) -> Self {
        Self(http::Response::builder().status(status).body(()).unwrap())
    }

    pub(crate) fn with(mut self, name: &str, value: impl ToString) -> Self {
        let name = http::HeaderName::try_from(name).unwrap();
        (self.0.headers_mut()).append(name, value.to_string().parse().unwrap());
        self
    }

    /// With a `Retry-After`, if `count` has refused the request.
    pub(crate) fn retry_after(self, count: Count) -> Self {
        match count.allowed {
            true => self,
            false => self.with("retry-after", count.wait.ceil()),
        }
    }

    pub(crate) fn is_served(&self) -> bool {
        self.0.status() == 200
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        Some(self.0.headers().get(name)?.to_str().unwrap())
    }
}

/// A request that reached the server.
#[derive(Clone, Debug)]
pub(crate) struct Arrival {
    pub(crate) call: Call,
    pub(crate) reply: Reply,
    /// When the client has the reply.
    pub(crate) answered: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Ending {
    pub(crate) call: Call,
    pub(crate) at: Duration,
    pub(crate) result: Result<(), Problem>,
    /// Whether the server would have served it just then.
    pub(crate) had_room: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Problem {
    Throttled,
    Library(ErrorKind),
    Other(String),
}

/// A client, and the server that only it calls.
pub(crate) struct Run {
    client: ClientWithMiddleware,
    server: Arc<Server>,
    endings: Mutex<Vec<Ending>>,
}

struct Server {
    serve: fn(&mut Meters, &Call) -> Reply,
    began: Instant,
    state: Mutex<(Meters, Vec<Arrival>)>,
}

impl Run {
    pub(crate) fn bare(vendor: &Vendor) -> Self {
        Self::new(vendor, ClientBuilder::new(bare()))
    }

    /// Nothing here redirects, so there is none to report.
    pub(crate) fn ours(vendor: &Vendor) -> Self {
        Self::new(
            vendor,
            ClientBuilder::new(bare()).with(Resilience::new().redirects_are_reported()),
        )
    }

    fn new(vendor: &Vendor, client: ClientBuilder) -> Self {
        let server = Arc::new(Server {
            serve: vendor.serve,
            began: Instant::now(),
            state: Mutex::default(),
        });
        Self {
            client: client.with_arc(server.clone()).build(),
            server,
            endings: Mutex::default(),
        }
    }

    /// Makes each call at its time.
    pub(crate) async fn make_all(self, calls: &[Call]) -> Self {
        join_all(calls.iter().map(|call| self.make(call.clone()))).await;
        self
    }

    pub(crate) async fn make(&self, call: Call) {
        sleep_until(self.server.began + call.start).await;
        let result = self.send(&call).await;
        let at = self.server.began.elapsed();
        let had_room = result.is_ok() || {
            let mut meters = self.server.state.lock().unwrap().0.clone();
            meters.now = at.as_secs_f64();
            (self.server.serve)(&mut meters, &call).is_served()
        };
        self.endings.lock().unwrap().push(Ending {
            call,
            at,
            result,
            had_room,
        });
    }

    async fn send(&self, call: &Call) -> Result<(), Problem> {
        let url = format!("http://api.test{}", call.path);
        let mut request = self.client.request(call.method.parse().unwrap(), url);
        if call.is_write() {
            request = request.body(format!("{} {}", call.subject, call.id));
        }
        if let Some(timeout) = call.timeout {
            request = request.timeout(timeout);
        }
        let sent = request.bearer_auth(call.user).with_extension(call.clone());
        let response = sent
            .send()
            .await
            .map_err(|error| match error.library_error() {
                Some(error) => Problem::Library(error.kind()),
                None => Problem::Other(error.to_string()),
            })?;
        if response.status() != 200 {
            return Err(Problem::Throttled);
        }
        let body = response.bytes().await;
        let body = body.map_err(|error| Problem::Other(format!("{error:?}")))?;
        assert_eq!(body.len(), call.gaps.len());
        Ok(())
    }

    /// In the order of their ids.
    pub(crate) fn endings(&self) -> Vec<Ending> {
        let mut endings = self.endings.lock().unwrap().clone();
        endings.sort_by_key(|ending| ending.call.id);
        endings
    }

    pub(crate) fn arrivals(&self) -> Vec<Arrival> {
        self.server.state.lock().unwrap().1.clone()
    }

    pub(crate) fn completed(&self) -> usize {
        self.endings().iter().filter(|it| it.result.is_ok()).count()
    }

    pub(crate) fn throttled(&self) -> usize {
        (self.arrivals().iter())
            .filter(|it| !it.reply.is_served())
            .count()
    }
}

#[async_trait::async_trait]
impl Middleware for Server {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let call: Call = extensions.get().cloned().unwrap();
        sleep(call.transit).await;
        let (reply, answered) = {
            let (now, (meters, arrivals)) =
                (self.began.elapsed(), &mut *self.state.lock().unwrap());
            meters.now = now.as_secs_f64();
            let date = format!("Tue, 26 Mar 2024 {} GMT", time_of_day(meters.now));
            let reply = (self.serve)(meters, &call).with("date", date);
            let answered = now + call.transit + call.work * u32::from(reply.is_served());
            arrivals.push(Arrival {
                call: call.clone(),
                reply: reply.clone(),
                answered,
            });
            (reply, answered)
        };
        sleep_until(self.began + answered).await;

        let mut response = http::Response::builder().url(request.url().clone());
        *response.headers_mut().unwrap() = reply.0.headers().clone();
        if call.has_length {
            response = response.header("content-length", call.gaps.len());
        }
        let bytes = stream::iter(call.gaps).then(|gap| async move {
            sleep(gap).await;
            std::io::Result::Ok("x")
        });
        let response = response.status(reply.0.status());
        Ok(response.body(Body::wrap_stream(bytes)).unwrap().into())
    }
}
