use nresilience::resilient;

struct Client;

#[resilient]
impl Client {}

fn main() {}
