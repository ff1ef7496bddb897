use std::io;

use nresilience::resilient;

struct Response;

#[resilient(policy = "http")]
async fn fetch() -> io::Result<Response> {
    Ok(Response)
}

fn main() {}
