//! Three hops: an HTTP client, an axum server and a tonic server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::response::IntoResponse;
use axum::{Router, routing::get};
use futures_util::future::join_all;
use http::StatusCode;
use nresilience::Criticality::{self, Critical, CriticalPlus, Sheddable};
use nresilience::http::Resilience;
use nresilience::reqwest::{ClientWithMiddleware, client_with};
use nresilience::server::AmbientLayer;
use nresilience::{
    Breaker, BreakerState, Classify, Deadline, Error, Limiter, Policy, Verdict, resilient,
};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::Status;

use crate::ms;
use crate::servers::{Running, check, handler, http_client};

// Long, so that a loaded machine reaches neither. No test waits for them.
const PATIENCE: Duration = ms(60_000);
const RESERVE: Duration = ms(5000);
/// Longer than any caller waits, so that a shed request is not retried.
const PUSHBACK: Duration = ms(120_200);

static FIRST: Policy = Policy::http()
    .attempt_timeout(Duration::MAX)
    .ambient_deadline(true)
    .build();

struct Hops {
    client: ClientWithMiddleware,
    middle: Running,
    middle_policy: Arc<Policy>,
    _last: Running,
}

impl Hops {
    async fn start<F>(
        in_middle: impl Fn() + Clone + Send + Sync + 'static,
        in_last: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let ambient = AmbientLayer::new().reserve(RESERVE);
        let last = Running::grpc(ambient.clone(), handler(in_last)).await;

        let policy = Policy::builder()
            .deadline(Duration::MAX)
            .ambient_deadline(true);
        let middle_policy = Arc::new(
            policy
                .breaker(Breaker::new().consecutive_failures(1))
                .build(),
        );
        let (policy, grpc) = (middle_policy.clone(), last.client());
        let forward = move || async move {
            in_middle();
            match policy.run(|| check(&grpc)).await {
                Ok(()) => StatusCode::OK.into_response(),
                Err(failure) => {
                    Error::refused("the last hop", failure.verdict().retry_after()).into_response()
                }
            }
        };
        let middle = Running::axum(Router::new().route("/", get(forward)).layer(ambient)).await;

        let resilience = Resilience::new()
            .policy(&FIRST)
            .send_criticality()
            .send_deadline();
        let client = client_with(http_client(), resilience);
        Self {
            client,
            middle,
            middle_policy,
            _last: last,
        }
    }

    fn send(&self, level: Criticality) -> impl Future<Output = reqwest::Response> + use<> {
        let request = self.client.get(self.middle.url());
        level.scope(Deadline::after(PATIENCE).scope(async { request.send().await.unwrap() }))
    }
}

#[tokio::test]
async fn the_criticality_and_a_shrinking_deadline_reach_the_last_hop() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let note = {
        let log = log.clone();
        move || {
            log.lock().unwrap().push((
                Criticality::current(),
                Deadline::current().unwrap().time_left(),
            ))
        }
    };
    let hops = Hops::start(note.clone(), move || {
        note();
        async { Ok(()) }
    })
    .await;

    for (sent, arrives) in [(Sheddable, Sheddable), (CriticalPlus, Critical)] {
        let began = tokio::time::Instant::now();
        assert_eq!(hops.send(sent).await.status(), 200);
        // A millisecond for rounding on the wire.
        let spent = began.elapsed() + ms(1);
        let [middle, last] = std::mem::take(&mut *log.lock().unwrap())
            .try_into()
            .unwrap();
        assert_eq!((middle.0, last.0), (arrives, arrives));
        for (left, most) in [(middle.1, PATIENCE - RESERVE), (last.1, middle.1 - RESERVE)] {
            assert!(
                left <= most + ms(1) && left >= most - spent,
                "{left:?} of {most:?}"
            );
        }
    }
}

#[tokio::test]
async fn under_overload_the_last_hop_sheds_the_backfill_and_serves_the_checkouts() {
    static WORKERS: Limiter = Limiter::concurrency(8);
    static STARTED: Semaphore = Semaphore::const_new(0);
    static MAY_FINISH: Semaphore = Semaphore::const_new(0);

    fn shed_backfills() -> Verdict {
        if Criticality::current() < Critical && WORKERS.in_use() >= 4 {
            Verdict::refused().after(PUSHBACK)
        } else {
            Verdict::OK
        }
    }

    #[resilient(attempts = 1, deadline = "none", ambient_deadline, admit = shed_backfills, limit = WORKERS)]
    async fn work() -> Result<(), Status> {
        STARTED.add_permits(1);
        MAY_FINISH.acquire().await.unwrap().forget();
        Ok(())
    }

    let hops = Hops::start(|| (), work).await;
    let start_four = async |level| {
        let requests: JoinSet<_> = (0..4).map(|_| hops.send(level)).collect();
        timeout(PATIENCE, STARTED.acquire_many(4))
            .await
            .unwrap()
            .unwrap()
            .forget();
        requests
    };

    let early_backfill = start_four(Sheddable).await;
    for response in join_all((0..20).map(|_| hops.send(Sheddable))).await {
        assert_eq!(response.status(), 503);
        assert_eq!(response.headers()["retry-after"], "121");
    }
    let checkouts = start_four(Critical).await;

    MAY_FINISH.add_permits(8);
    for requests in [early_backfill, checkouts] {
        let statuses: Vec<_> = requests
            .join_all()
            .await
            .iter()
            .map(reqwest::Response::status)
            .collect();
        assert_eq!(statuses, [200; 4]);
    }
    assert_eq!(STARTED.available_permits(), 0);
    assert_eq!(
        hops.middle_policy.status().breaker(),
        Some(BreakerState::Closed)
    );
}
