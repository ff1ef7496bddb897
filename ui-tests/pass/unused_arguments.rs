//! Arguments that only the attribute uses, or nothing does.

use std::io;

use nresilience::resilient;

#[resilient(key = tenant, fallback = |_| Ok(*spare))]
async fn fetch(tenant: &str, spare: &mut u8, _log: &mut String, _: &mut u8) -> io::Result<u8> {
    Err(io::ErrorKind::NotFound.into())
}

#[tokio::test]
async fn runs() {
    assert_eq!(
        fetch("a", &mut 7, &mut String::new(), &mut 0)
            .await
            .unwrap(),
        7
    );
}
