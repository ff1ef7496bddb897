use nresilience::resilient;

#[resilient]
async fn fetch() {}

fn main() {}
