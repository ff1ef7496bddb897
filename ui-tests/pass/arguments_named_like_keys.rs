//! No name of the expansion hides an argument.

use std::io;

use nresilience::{Verdict, resilient};

#[resilient(key = key, admit = |_| if attempt > 0 { Verdict::OK } else { Verdict::PERMANENT })]
async fn fetch(
    policy: u8,
    attempt: u8,
    key: u8,
    result: &mut u8,
    plan: u8,
    lease: u8,
    failure: u8,
) -> io::Result<u8> {
    Ok(policy + attempt + key + *result + plan + lease + failure)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(1, 1, 1, &mut 1, 1, 1, 1).await.unwrap(), 7);
}
