//! Many processes, and many tasks in each, on the one thread of a simulation.

use std::cell::RefCell;
use std::sync::Arc;

use super::SandboxState;

thread_local! {
    static CURRENT: RefCell<Option<SimulatedTask>> = const { RefCell::new(None) };
}

/// A task of a simulated process. The runtime must have a sandbox too, or nothing looks here.
#[derive(Clone)]
pub(crate) struct SimulatedTask {
    pub(crate) process: Arc<SandboxState>,
    pub(crate) id: u64,
}

impl SimulatedTask {
    /// Runs `work` as this task, with the state of its process.
    pub(crate) fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }
}

struct Restore(Option<SimulatedTask>);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// A thread that is exiting runs no simulation.
fn read<R>(read: impl FnOnce(&SimulatedTask) -> R) -> Option<R> {
    let found = CURRENT.try_with(|current| current.borrow().as_ref().map(read));
    found.ok().flatten()
}

/// The sandbox of the simulated process that the caller is in.
pub(super) fn current() -> Option<Arc<SandboxState>> {
    read(|task| task.process.clone())
}

/// The id of the simulated task that the caller is in.
pub(crate) fn simulated_task() -> Option<u64> {
    read(|task| task.id)
}
