use std::io;

use nresilience::resilient;

trait Store {
    #[resilient]
    async fn fetch(&self) -> io::Result<()>;
}

fn main() {}
