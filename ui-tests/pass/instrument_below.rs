//! `#[instrument]` below the attribute covers the whole call.

use std::io;

use nresilience::resilient;

#[derive(Debug)]
struct Token(u8);

#[resilient]
#[tracing::instrument(skip(count), err)]
async fn fetch(token: Token, count: &mut u8) -> io::Result<u8> {
    Ok(token.0 + *count)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(Token(3), &mut 4).await.unwrap(), 7);
}
