//! Docs, `cfg` and other attributes stay where they were.

use std::io;

use nresilience::resilient;

/// Fetches.
#[inline]
#[cfg_attr(test, resilient(attempts = 2))]
pub(crate) async fn fetch(
    #[cfg(false)] log: &mut String,
    #[cfg(false)] mut extra: u8,
    id: u8,
) -> io::Result<u8> {
    #![expect(unused_variables, reason = "an inner attribute")]
    let unused = 0;
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
