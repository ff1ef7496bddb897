//! The braces of a short body are not unused.

use std::io;

use nresilience::resilient;

#[rustfmt::skip]
#[resilient]
async fn fetch() -> io::Result<u8> { Ok(7) }

#[tokio::test]
async fn runs() {
    assert_eq!(fetch().await.unwrap(), 7);
}
