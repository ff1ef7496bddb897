//! A client of two language model providers, with streamed answers, a token quota, error
//! bodies, token refresh and failover. The client is all in `client.rs`. This file puts it
//! through one failure after another, and checks what comes of each.
//!
//! `cargo run -p nresilience-examples --features llm --example llm`

mod client;
mod server;
#[cfg(test)]
mod tests;

use std::io::{Write, stdout};
use std::pin::pin;

use client::{Error, Provider, ask};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use nresilience::{Classify, Verdict};
use server::{Fault, Mode, Server, TOKENS_A_MINUTE};
use tokio::time::Instant;

const PROMPT: &str = "Why is the sky blue?";

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Outcome {
    let ([first, second], providers) = start().await?;

    println!("200 questions each reserve 4,000 tokens of 90,000 a minute, and use a few.");
    let began = Instant::now();
    assert_eq!(ask_many(&providers, 200).await?, [first.answer; 200]);
    assert_eq!(first.take_counts().over_quota, 0);
    println!("  All are answered in {:.1?}.", began.elapsed());

    println!("The access token expires.");
    first.expire_token();
    assert_eq!(show(&providers).await?, first.answer);
    assert_eq!(first.take_counts().sign_ins, 1);

    println!("The first provider is down.");
    first.set(Mode::Down);
    assert_eq!(show(&providers).await?, second.answer);

    println!("It hangs up before its first word.");
    first.set(Mode::After(0, Fault::Cut));
    assert_eq!(show(&providers).await?, second.answer);

    println!("It hangs up after three words, so no other answer may follow them.");
    first.set(Mode::After(3, Fault::Cut));
    let _ = (first.take_counts(), second.take_counts());
    assert!(matches!(show(&providers).await, Err(Error::BrokeOff(_))));
    assert_eq!(first.take_counts().requests, 1);

    println!("The account is out of credit, which no retry can mend.");
    first.set(Mode::OutOfCredit);
    let verdict = show(&providers).await.map_err(|error| error.verdict());
    assert_eq!(verdict, Err(Verdict::PERMANENT));
    assert_eq!(first.take_counts().requests, 1);
    assert_eq!(second.take_counts().requests, 0);
    Ok(())
}

/// Starts two servers, and makes a client of each.
async fn start() -> Outcome<([Server; 2], [Provider; 2])> {
    let servers = [
        Server::start("Air scatters blue light more than red.").await?,
        Server::start("Short waves are scattered the most.").await?,
    ];
    let http = reqwest::Client::builder().no_proxy().build()?;
    let provider =
        |server: &Server| Provider::new(http.clone(), server.url.clone(), TOKENS_A_MINUTE);
    let providers = servers.each_ref().map(provider);
    Ok((servers, providers))
}

/// Prints an answer as it arrives, and then any error.
async fn show(providers: &[Provider]) -> Result<String, Error> {
    print!("  ");
    let answer = async {
        let (mut words, mut shown) = (pin!(ask(providers, PROMPT).await?), String::new());
        while let Some(word) = words.try_next().await? {
            print!("{word}");
            stdout().flush().expect("stdout is open");
            shown += &word;
        }
        Ok(shown)
    };
    let answer = answer.await.inspect_err(|error| print!("[{error}]"));
    println!();
    answer
}

/// Asks `count` questions at once.
async fn ask_many(providers: &[Provider], count: usize) -> Result<Vec<String>, Error> {
    let answer = async |_| ask(providers, PROMPT).await?.try_collect().await;
    try_join_all((0..count).map(answer)).await
}
