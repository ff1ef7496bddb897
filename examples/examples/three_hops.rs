//! A deadline and a criticality travel from a client, through an axum shop, to a
//! tonic warehouse. When the warehouse is busy it sheds a backfill, and the
//! checkouts are all served. When its database is down, retry advice travels back,
//! and the database sees 3 requests for a call where it would have seen 27.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::get};
use nresilience::http::Resilience;
use nresilience::reqwest::build_client_with;
use nresilience::server::AmbientLayer;
use nresilience::tonic::AmbientInterceptor;
use nresilience::{
    Classify, Criticality, Deadline, Limiter, Policy, Verdict, VerdictKind, resilient,
};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Request, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

const RESERVE: Duration = Duration::from_millis(50);

// A database that is down: it closes each connection without an answer.

static QUERIES: AtomicU32 = AtomicU32::new(0);

async fn start_database() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok(_connection) = listener.accept().await {
            QUERIES.fetch_add(1, Ordering::Relaxed);
        }
    });
    Ok(address)
}

// The warehouse. It borrows gRPC's health service, whose stubs come ready made.

static PICKERS: Limiter = Limiter::concurrency(8);

fn shed_backfills() -> Verdict {
    if Criticality::current() < Criticality::Critical && PICKERS.in_use() >= 4 {
        Verdict::refused().after(Duration::from_secs(5))
    } else {
        Verdict::OK
    }
}

#[resilient(attempts = 1, ambient_deadline, admit = shed_backfills, limit = PICKERS)]
async fn pick() -> Result<(), Status> {
    sleep(Duration::from_millis(300)).await;
    Ok(())
}

// Without a budget, which would stop the retries too once there had been enough of them.
#[resilient(ambient_deadline, budget = false)]
async fn count_stock(database: SocketAddr) -> io::Result<u32> {
    TcpStream::connect(database).await?.read_u32().await
}

struct Warehouse {
    database: SocketAddr,
}

#[tonic::async_trait]
impl Health for Warehouse {
    type WatchStream = tonic::Streaming<HealthCheckResponse>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> tonic::Result<tonic::Response<HealthCheckResponse>> {
        match request.get_ref().service.as_str() {
            "trace" => show("warehouse"),
            "stocktake" => {
                let count = count_stock(self.database).await;
                count.map_err(|_| Status::unavailable("the database is down"))?;
            }
            _ => {}
        }
        pick().await?;
        Ok(HealthCheckResponse::default().into())
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> tonic::Result<tonic::Response<Self::WatchStream>> {
        Err(Status::unimplemented("the warehouse has no streams"))
    }
}

// The shop.

type WarehouseClient = HealthClient<InterceptedService<Channel, AmbientInterceptor>>;

#[resilient(ambient_deadline, ambient_criticality, breaker)]
async fn reserve_stock(warehouse: &WarehouseClient, job: &str) -> Result<(), Status> {
    warehouse
        .clone()
        .check(HealthCheckRequest {
            service: job.to_owned(),
        })
        .await?;
    Ok(())
}

async fn shop(State(warehouse): State<WarehouseClient>, Path(job): Path<String>) -> Response {
    if job == "trace" {
        show("shop");
    }
    match reserve_stock(&warehouse, &job)
        .await
        .map_err(|status| status.verdict())
    {
        Ok(()) => StatusCode::OK.into_response(),
        Err(verdict) if verdict.kind() == VerdictKind::Throttled => {
            nresilience::Error::refused("the warehouse", verdict.retry_after()).into_response()
        }
        Err(_) => StatusCode::BAD_GATEWAY.into_response(),
    }
}

fn show(hop: &str) {
    let left = Deadline::current().map_or(Duration::MAX, |deadline| deadline.time_left());
    println!(
        "  {hop:<10} {:<12} {} ms left",
        Criticality::current(),
        left.as_millis()
    );
}

/// Starts both servers, and gives the shop's URL.
async fn start(send_advice: bool) -> Result<String, Box<dyn Error>> {
    let ambient = AmbientLayer::new().reserve(RESERVE);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let channel =
        Channel::from_shared(format!("http://{}", listener.local_addr()?))?.connect_lazy();
    let database = start_database().await?;
    let warehouse = HealthServer::new(Warehouse { database });
    let incoming = TcpIncoming::from(listener);
    if send_advice {
        let server = Server::builder().layer(ambient.clone().send_retry_advice());
        tokio::spawn(server.serve_with_incoming(warehouse, incoming));
    } else {
        let server = Server::builder().layer(ambient.clone());
        tokio::spawn(server.serve_with_incoming(warehouse, incoming));
    }

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let client = HealthClient::with_interceptor(channel, AmbientInterceptor::new());
    let app = Router::new().route("/{job}", get(shop)).with_state(client);
    let app = match send_advice {
        true => app.layer(ambient.send_retry_advice()),
        false => app.layer(ambient),
    };
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

// The client.

static SHOP: Policy = Policy::http().ambient_deadline(true).build();

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = start(true).await?;
    let resilience = Resilience::new()
        .policy(&SHOP)
        .send_criticality()
        .send_deadline();
    let builder = reqwest::Client::builder().no_proxy();
    let client = build_client_with(builder, reqwest::redirect::Policy::default(), resilience)?;
    let send = |level: Criticality, job: &'static str| {
        let request = client.get(format!("{url}/{job}"));
        level.scope(Deadline::after(Duration::from_secs(2)).scope(async move {
            if job == "trace" {
                show("client");
            }
            request.send().await.map(|response| response.status())
        }))
    };

    for level in [Criticality::Sheddable, Criticality::CriticalPlus] {
        println!("One {level} request to an idle warehouse:");
        println!("  {}", send(level, "trace").await?);
    }

    println!("A backfill of 20 requests, and then 4 checkouts:");
    let backfill: JoinSet<_> = (0..20)
        .map(|_| send(Criticality::Sheddable, "backfill"))
        .collect();
    sleep(Duration::from_millis(100)).await;
    let checkouts: JoinSet<_> = (0..4)
        .map(|_| send(Criticality::Critical, "checkout"))
        .collect();
    for (job, requests) in [("backfill", backfill), ("checkouts", checkouts)] {
        let statuses = requests
            .join_all()
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
        let (served, shed) = (
            count(StatusCode::OK),
            count(StatusCode::SERVICE_UNAVAILABLE),
        );
        println!("  {job:<10} {served} served, {shed} shed");
    }

    println!("One stocktake while the database is down, with three attempts at each hop:");
    for (label, url) in [("no advice", &start(false).await?), ("advice", &url)] {
        let status = client
            .get(format!("{url}/stocktake"))
            .send()
            .await?
            .status();
        let queries = QUERIES.swap(0, Ordering::Relaxed);
        println!("  {label:<10} {status}, and the database saw {queries} requests");
    }
    Ok(())
}
