use nresilience::{Failure, resilient};

#[resilient]
async fn fetch() -> Result<(), Failure<String>> {
    Ok(())
}

fn main() {}
