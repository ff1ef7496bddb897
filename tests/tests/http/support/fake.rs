//! The layer over a service in memory, for exact times on the paused clock.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, Request, Response};
use nresilience::Failure;
use nresilience::http::Resilience;
use nresilience::tower::{Body, HttpLayer, HttpService, TransportError};
use tokio::time::{Instant, sleep};
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt};

type Inner = BoxCloneSyncService<Request<Body<String>>, Response<String>, io::Error>;
type Outcome = Result<Response<Body<String>>, Failure<TransportError>>;

#[derive(Clone)]
pub(crate) struct Fake {
    service: HttpService<Inner>,
    seen: Arc<Mutex<Vec<(Duration, HeaderMap)>>>,
}

pub(crate) fn get(url: &str) -> http::request::Builder {
    Request::get(url)
}

impl Fake {
    /// Answers at once. `script` is given the number of requests before this one.
    pub(crate) fn new(
        resilience: Resilience,
        script: impl Fn(usize) -> Response<String> + Send + Sync + 'static,
    ) -> Self {
        Self::slow(resilience, move |index, _| (Duration::ZERO, script(index)))
    }

    /// `script` is also given the time, and says how long its response takes.
    pub(crate) fn slow(
        resilience: Resilience,
        script: impl Fn(usize, Duration) -> (Duration, Response<String>) + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, script, began) = (seen.clone(), Arc::new(script), Instant::now());
        let inner = tower::service_fn(move |request: Request<Body<String>>| {
            let mut log = log.lock().unwrap();
            let (latency, response) = script(log.len(), began.elapsed());
            log.push((began.elapsed(), request.headers().clone()));
            async move {
                if !latency.is_zero() {
                    sleep(latency).await;
                }
                Ok(response)
            }
        });
        let service = HttpLayer::new(resilience).layer(Inner::new(inner));
        Self { service, seen }
    }

    pub(crate) fn send(
        &self,
        request: http::request::Builder,
    ) -> impl Future<Output = Outcome> + use<> {
        self.send_whole(request.body(String::new()).unwrap())
    }

    pub(crate) fn send_whole(
        &self,
        request: Request<String>,
    ) -> impl Future<Output = Outcome> + use<> {
        self.service.clone().oneshot(request)
    }

    pub(crate) fn get(&self) -> impl Future<Output = Outcome> + use<> {
        self.send(get("http://api.test/"))
    }

    /// When each request arrived, in milliseconds.
    pub(crate) fn arrivals(&self) -> Vec<u128> {
        let seen = self.seen.lock().unwrap();
        seen.iter().map(|(time, _)| time.as_millis()).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    /// The value of a header in each request, or "-".
    pub(crate) fn header(&self, name: &str) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        let values = seen.iter().map(|(_, headers)| headers.get(name));
        let texts = values.map(|value| value.map_or("-", |value| value.to_str().unwrap()));
        texts.map(str::to_owned).collect()
    }
}
