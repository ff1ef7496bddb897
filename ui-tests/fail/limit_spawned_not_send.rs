use std::io;

use nresilience::resilient;

use std::rc::Rc;

#[resilient]
async fn fetch() -> io::Result<Rc<u8>> {
    Ok(Rc::new(0))
}

fn spawn(_: impl Send) {}

fn main() {
    spawn(fetch());
}
