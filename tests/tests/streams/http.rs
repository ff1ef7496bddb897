//! The bodies of real responses, as streams.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use nresilience::{Classify, Policy, Verdict, resilient};
use reqwest::Client;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::source::read;

const HEAD: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";

/// Answers each request with the head and the next of `bodies`, and then closes the connection.
async fn serve(bodies: &'static [&'static str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for body in bodies {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            while !lines.next_line().await.unwrap().unwrap().is_empty() {}
            let answer = format!("{HEAD}{body}");
            lines.get_mut().write_all(answer.as_bytes()).await.unwrap();
        }
    });
    url
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

#[tokio::test]
async fn a_body_that_is_cut_is_asked_for_again_only_before_its_first_chunk() {
    static PROVIDERS: Policy = Policy::http().build();

    #[resilient(policy = "http", stream)]
    async fn answer(
        client: &Client,
        urls: &[String],
    ) -> anyhow::Result<impl Stream<Item = anyhow::Result<Bytes>> + use<>> {
        let send = async |url| client.post(url).send().await?.error_for_status();
        Ok(PROVIDERS
            .failover(urls, send)
            .await?
            .bytes_stream()
            .err_into())
    }

    let urls = [serve(&["", "3\r\nHel\r\n", "5\r\nHello\r\n0\r\n\r\n"]).await];
    let opened = tokio::spawn(async move { answer(&client(), &urls).await });
    let (chunks, error) = read(opened.await.unwrap().unwrap()).await;
    assert_eq!(
        (chunks.concat(), error.unwrap().verdict()),
        (b"Hel".to_vec(), Verdict::TRANSIENT)
    );
}

#[tokio::test]
async fn a_body_is_resumed_through_the_resilient_client() {
    #[resilient(policy = "http", resume(after = |chunk: &Bytes| chunk.last().copied()))]
    async fn letters(
        client: &reqwest_middleware::ClientWithMiddleware,
        url: &str,
        after: Option<u8>,
    ) -> anyhow::Result<impl Stream<Item = anyhow::Result<Bytes>>> {
        let response = client
            .get(format!("{url}/{}", after.unwrap_or(0)))
            .send()
            .await?;
        Ok(response.bytes_stream().err_into())
    }

    let url = serve(&[
        "1\r\na\r\n",
        "1\r\nb\r\n",
        "1\r\nc\r\n",
        "1\r\nd\r\n0\r\n\r\n",
    ])
    .await;
    let client = nresilience::reqwest::client(client());
    let (chunks, error) = read(letters(&client, &url, None).await.unwrap()).await;
    assert_eq!(chunks.concat(), b"abcd", "{error:?}");
}
