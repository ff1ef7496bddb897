//! A function that calls itself through a box.

use std::io;

use nresilience::resilient;

#[resilient]
async fn depth(levels: u8) -> io::Result<u8> {
    if levels == 0 {
        return Ok(0);
    }
    Ok(Box::pin(depth(levels - 1)).await? + 1)
}

#[tokio::test]
async fn runs() {
    assert_eq!(depth(7).await.unwrap(), 7);
}
