//! The thread that talks to the stores.
//!
//! On a caller's runtime, a backlog of its own tasks would pass for the silence of a
//! store, and a blocking caller may have no runtime, or be blocking the one it has.

use std::future::pending;
use std::sync::Mutex;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};

use crate::sync::lock;

/// The runtime of that thread, which starts when it is first needed.
pub(super) fn handle() -> io::Result<Handle> {
    static STARTED: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = lock(&STARTED);
    match &*started {
        Some(handle) => Ok(handle.clone()),
        None => Ok(started.insert(start()?).clone()),
    }
}

/// The runtime is made on its thread: dropped on a caller's, it could panic.
fn start() -> io::Result<Handle> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let run = move || match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            drop(sender.send(Ok(runtime.handle().clone())));
            runtime.block_on(pending())
        }
        Err(error) => drop(sender.send(Err(error))),
    };
    let thread = thread::Builder::new().name("nresilience-redis".into());
    thread.spawn(run)?;
    receiver.recv().map_err(io::Error::other)?
}
