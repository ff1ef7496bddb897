//! Items at the top of a body, with names that the attribute uses too.

use std::io;

use nresilience::{Policy, resilient};

static POLICY: Policy = Policy::http().build();

#[resilient(policy = POLICY)]
async fn fetch(count: &mut u8) -> io::Result<u8> {
    use std::cmp::{self, max};
    const POLICY: u8 = 7;
    Ok(max(cmp::min(*count, 1), POLICY))
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(&mut 0).await.unwrap(), 7);
}
