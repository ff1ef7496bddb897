//! Under `"http"`, a `Response` is `Classify` or the call has `classify`.

use std::io;

use nresilience::{Verdict, resilient};

mod own {
    #[derive(nresilience::Classify)]
    pub(super) struct Response;
}

struct Response;

#[resilient(policy = "http")]
async fn derived() -> io::Result<own::Response> {
    Ok(own::Response)
}

#[resilient(policy = "http", classify = |_| Verdict::OK)]
async fn by_function() -> io::Result<Response> {
    Ok(Response)
}

#[tokio::test]
async fn runs() {
    assert!(derived().await.is_ok() && by_function().await.is_ok());
}
