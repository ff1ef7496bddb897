use nresilience::resilient;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct ApiError(#[from] nresilience::Error);

#[resilient]
async fn fetch() -> Result<(), ApiError> {
    Ok(())
}

fn main() {}
