//! A body that only loops or panics draws no warning.

use std::io;

use nresilience::resilient;

#[resilient]
async fn looping(mut id: u8) -> io::Result<u8> {
    loop {
        id += 1;
        if id == 7 {
            return Ok(id);
        }
    }
}

#[resilient]
async fn unfinished() -> io::Result<u8> {
    todo!()
}

#[tokio::test]
async fn runs() {
    assert_eq!(looping(0).await.unwrap(), 7);
    drop(unfinished());
}
