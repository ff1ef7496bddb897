use std::io;

use nresilience::resilient;

struct Reader(String);

impl Reader {
    #[resilient]
    async fn line(&mut self) -> io::Result<&str> {
        Ok(&self.0)
    }
}

fn main() {}
