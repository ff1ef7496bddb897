//! A boxed error that is not `Send`.

use nresilience::resilient;

#[resilient]
async fn fetch(text: &str) -> Result<u8, Box<dyn std::error::Error>> {
    Ok(text.parse()?)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch("7").await.unwrap(), 7);
}
