//! Local items with the names of the prelude's.

use std::io;
use std::time::Duration;

use nresilience::{Classify, Verdict, resilient};

struct Result(u8);
struct Box;
struct Option;
struct Some;
struct None;
struct Ok;
struct Err;

#[derive(Classify)]
enum Kind {
    #[throttled(retry_after = "1s")]
    Busy(Box, Option, Some, None, Ok, Err),
}

#[resilient(admit = || Verdict::OK, before_attempt = || (), on_retry = |_, _| (), fallback = |failure| io::Result::Err(failure.flatten()))]
async fn fetch(count: &mut u8) -> io::Result<Result> {
    io::Result::Ok(Result(*count))
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(&mut 7).await.unwrap().0, 7);
    assert_eq!(
        Kind::Busy(Box, Option, Some, None, Ok, Err)
            .verdict()
            .retry_after(),
        Duration::from_secs(1).into()
    );
}
