//! The crate under another path, given by the user or by a macro.

pub(crate) mod platform {
    pub(crate) use nresilience as retries;
}

#[platform::retries::resilient(crate = platform::retries, deadline = "1s")]
async fn direct() -> std::io::Result<u8> {
    Ok(7)
}

macro_rules! endpoint {
    ($name:ident, $deadline:literal) => {
        #[$crate::renamed_crate::platform::retries::resilient(crate = $crate::renamed_crate::platform::retries, deadline = $deadline)]
        async fn $name() -> std::io::Result<u8> { direct().await }
    };
}

endpoint!(written, "2s");

#[tokio::test]
async fn runs() {
    assert_eq!(written().await.unwrap(), 7);
}
