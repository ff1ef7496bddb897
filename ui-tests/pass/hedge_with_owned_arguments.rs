//! Each copy of a hedged attempt has its own clone.

use std::io;

use nresilience::resilient;

#[resilient(hedge)]
async fn fetch(mut list: Vec<u8>) -> io::Result<usize> {
    list.push(0);
    Ok(list.len())
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(vec![0; 6]).await.unwrap(), 7);
}
