use std::io;

use nresilience::resilient;

struct Client;

impl Client {
    const ATTEMPTS: u32 = 4;

    #[resilient(attempts = Self::ATTEMPTS)]
    async fn fetch(&self) -> io::Result<()> {
        Ok(())
    }
}

fn main() {}
