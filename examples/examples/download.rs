//! A download that resumes, from a server that cuts every connection after a megabyte.
//!
//! `cargo run -p nresilience-examples --example download`

use std::error::Error;
use std::io;

use nresilience::http::ResponseExt;
use nresilience::reqwest::{RequestBuilderExt, build_client};
use reqwest::{Client, redirect};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

const LENGTH: usize = 4_500_000;
const CUT_AFTER: usize = 1_000_000;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let file: Vec<u8> = (0..LENGTH).map(|offset| (offset % 251) as u8).collect();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/file", listener.local_addr()?);
    tokio::spawn(serve(listener, file.clone()));

    let client = build_client(Client::builder().no_proxy(), redirect::Policy::default())?;
    let mut response = client.get(url).download().await?.ensure_success()?;
    let mut received = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        received.extend_from_slice(&chunk);
    }

    assert!(received == file);
    println!("client: all {} bytes, each once", received.len());
    Ok(())
}

/// Serves `file`, or the rest of it from the offset in a `Range` header, but never all the way.
async fn serve(listener: TcpListener, file: Vec<u8>) -> io::Result<()> {
    loop {
        let (mut socket, _) = listener.accept().await?;
        let (mut lines, mut start) = (BufReader::new(&mut socket).lines(), 0);
        while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
            if let Some(range) = line.strip_prefix("range: bytes=") {
                start = range
                    .trim_end_matches('-')
                    .parse()
                    .map_err(io::Error::other)?;
            }
        }
        let status = match start {
            0 => "200 OK".to_owned(),
            _ => format!(
                "206 Partial Content\r\ncontent-range: bytes {start}-{}/{LENGTH}",
                LENGTH - 1
            ),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\netag: \"v1\"\r\ncontent-length: {}\r\n\r\n",
            LENGTH - start
        );
        let end = LENGTH.min(start + CUT_AFTER);
        println!("server: sending bytes {start} to {end} of {LENGTH}, and hanging up");
        socket.write_all(head.as_bytes()).await?;
        socket.write_all(&file[start..end]).await?;
    }
}

#[test]
fn it_runs() {
    main().unwrap();
}
