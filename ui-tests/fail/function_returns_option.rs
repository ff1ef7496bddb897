use nresilience::resilient;

#[resilient]
async fn fetch() -> Option<u8> {
    None
}

fn main() {}
