//! A deprecated variant warns only where the user names it.

use nresilience::{Classify, Verdict};

#[derive(Classify)]
enum Old {
    #[deprecated]
    #[transient]
    _Gone,
    #[refused]
    Held,
}

#[tokio::test]
async fn runs() {
    assert_eq!(Old::Held.verdict(), Verdict::refused());
}
