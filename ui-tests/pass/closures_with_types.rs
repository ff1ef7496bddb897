//! Closures with types, `move` and `return`.

use std::io;
use std::time::Duration;

use nresilience::{Attempt, Failure, Verdict, resilient};

#[resilient(
    admit = move |attempt: &Attempt| -> io::Result<Verdict> { if attempt.number() > id { return Ok(Verdict::refused()); } Ok(Verdict::OK) },
    before_attempt = async || -> io::Result<()> { u8::try_from(id).map_err(io::Error::other)?; Ok(()) },
    classify = |result: &io::Result<u32>| if result.is_ok() { Verdict::OK } else { Verdict::TRANSIENT },
    on_retry = |_: Option<&io::Error>, _: Duration| {},
    fallback = async |failure: Failure<io::Error>| Err(failure.flatten()),
)]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
