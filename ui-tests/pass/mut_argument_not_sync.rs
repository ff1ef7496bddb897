//! A `mut` argument is each attempt's own, so it need not be `Sync` to be spawned.

use std::cell::RefCell;
use std::io;

use nresilience::resilient;

#[resilient]
async fn fetch(mut cell: RefCell<u8>) -> io::Result<u8> {
    tokio::task::yield_now().await;
    Ok(*cell.get_mut())
}

#[tokio::test]
async fn runs() {
    let call = tokio::spawn(fetch(RefCell::new(7)));
    assert_eq!(call.await.unwrap().unwrap(), 7);
}
