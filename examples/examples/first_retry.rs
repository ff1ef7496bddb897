//! A function that asks a server for its stock. The server is restarting for the first two
//! requests, which are retried. It has never heard of the second item, which is not retried.
//!
//! `cargo run --example first_retry`

use std::io;
use std::net::SocketAddr;

use nresilience::{Classify, resilient};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Debug, thiserror::Error, Classify)]
enum StockError {
    #[error("the replica is restarting")]
    #[transient]
    Restarting,

    // Unmarked, so permanent: it is never retried.
    #[error("the server says: {0}")]
    Other(String),

    // This has the verdict of its source, so a reset connection is retried.
    #[error(transparent)]
    Io(#[from] io::Error),

    // Timeouts and rejections arrive here.
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

#[resilient]
async fn stock(server: SocketAddr, item: &str) -> Result<u32, StockError> {
    let mut socket = TcpStream::connect(server).await?;
    socket.write_all(format!("{item}\n").as_bytes()).await?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await?;
    match answer.as_str() {
        "restarting" => Err(StockError::Restarting),
        _ => answer.parse().map_err(|_| StockError::Other(answer)),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let server = listener.local_addr()?;
    tokio::spawn(serve(listener));
    for item in ["bolts", "unobtainium"] {
        println!("client: {item}: {:?}", stock(server, item).await);
    }
    Ok(())
}

/// Reads the name of an item from each connection, and answers with its count.
async fn serve(listener: TcpListener) -> io::Result<()> {
    let mut requests = 0;
    loop {
        let mut socket = BufReader::new(listener.accept().await?.0);
        let mut item = String::new();
        socket.read_line(&mut item).await?;
        requests += 1;
        let answer = match item.trim() {
            _ if requests <= 2 => "restarting",
            "bolts" => "12",
            _ => "no such item",
        };
        println!("server: {}: {answer}", item.trim());
        socket.write_all(answer.as_bytes()).await?;
    }
}
