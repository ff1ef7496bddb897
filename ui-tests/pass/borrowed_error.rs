//! An error that borrows from an argument.

use nresilience::{Classify, Failure, resilient};

#[derive(Classify, Debug)]
struct Invalid<'a>(&'a str);

#[resilient]
async fn fetch(text: &str) -> Result<u8, Failure<Invalid<'_>>> {
    Ok(text.parse().map_err(|_| Invalid(text))?)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch("x").await.unwrap_err().error().unwrap().0, "x");
}
