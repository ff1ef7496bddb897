use std::io;

use nresilience::resilient;

use std::cell::Cell;

#[resilient]
async fn fetch(count: Cell<u8>) -> io::Result<u8> {
    Ok(count.get())
}

fn spawn(_: impl Send) {}

fn main() {
    spawn(fetch(Cell::new(0)));
}
