//! Each way to write `repeatable`.

use std::io;

use nresilience::{Policy, resilient};

const IS_READ: bool = true;
static ORDERS: Policy = Policy::database().build();

#[resilient(repeatable = "if_unsent")]
async fn charge() -> io::Result<u32> {
    Ok(1)
}

#[resilient(policy = ORDERS, repeatable = !IS_READ)]
async fn write() -> io::Result<u32> {
    Ok(2)
}

#[resilient(policy = ORDERS, repeatable)]
async fn count() -> io::Result<u32> {
    Ok(3)
}

#[resilient(policy = "database", hedge)]
async fn read() -> io::Result<u32> {
    Ok(4)
}

#[tokio::test]
async fn runs() {
    let results = tokio::try_join!(charge(), write(), count(), read());
    assert_eq!(results.unwrap(), (1, 2, 3, 4));
}
