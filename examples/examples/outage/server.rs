//! An order service that has a bad quarter of a minute.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::get};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, sleep_until};

/// The requests that it serves in each second while it throttles.
const QUOTA: u32 = 50;
const DOWN: std::ops::Range<u64> = 9..11;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Healthy,
    Brownout,
    Throttling,
    Down,
    Recovered,
}

impl Phase {
    pub(crate) const ALL: [Self; 5] = [
        Self::Healthy,
        Self::Brownout,
        Self::Throttling,
        Self::Down,
        Self::Recovered,
    ];

    pub(crate) fn at(second: u64) -> Self {
        match second {
            0 => Self::Healthy,
            1..=4 => Self::Brownout,
            _ if second < DOWN.start => Self::Throttling,
            _ if second < DOWN.end => Self::Down,
            _ => Self::Recovered,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Brownout => "25% get 503",
            Self::Throttling => "429 above 50/s",
            Self::Down => "down",
            Self::Recovered => "recovered",
        }
    }
}

struct Service {
    began: Instant,
    /// A second, and the requests that arrived in it.
    arrivals: Mutex<(u64, u32)>,
}

/// Starts a server on loopback whose bad times count from `began`.
pub(crate) async fn start(began: Instant) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let service = Arc::new(Service {
        began,
        arrivals: Mutex::default(),
    });
    let app = Router::new()
        .route("/order", get(order))
        .with_state(service);
    let at = move |second| sleep_until(began + Duration::from_secs(second));
    let life = async move {
        axum::serve(listener, app.clone())
            .with_graceful_shutdown(at(DOWN.start))
            .await?;
        at(DOWN.end).await;
        axum::serve(TcpListener::bind(address).await?, app).await
    };
    tokio::spawn(async {
        life.await
            .inspect_err(|error| eprintln!("the server stopped: {error}"))
    });
    Ok(address)
}

async fn order(State(service): State<Arc<Service>>) -> Response {
    let second = service.began.elapsed().as_secs();
    let arrived = {
        let mut arrivals = service.arrivals.lock().expect("no handler panics");
        *arrivals = (
            second,
            if arrivals.0 == second {
                arrivals.1 + 1
            } else {
                1
            },
        );
        arrivals.1
    };
    match Phase::at(second) {
        Phase::Throttling if arrived > QUOTA => {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response();
        }
        Phase::Brownout if fastrand::f64() < 0.25 => {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        Phase::Brownout => sleep(Duration::from_millis(150)).await,
        _ => {}
    }
    "an order".into_response()
}
