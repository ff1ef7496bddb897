//! Nothing needs to be `Send` unless the call is spawned.

use std::io;

use nresilience::resilient;

#[resilient]
async fn fetch(cell: std::rc::Rc<std::cell::Cell<u8>>) -> io::Result<u8> {
    tokio::task::yield_now().await;
    Ok(cell.get())
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(std::rc::Rc::new(7.into())).await.unwrap(), 7);
}
