use nresilience::{Classify, resilient};

#[derive(Classify)]
struct ApiError;

#[resilient]
async fn fetch() -> Result<(), ApiError> {
    Ok(())
}

fn main() {}
