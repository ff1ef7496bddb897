//! The standard library, with atomics, locks and thread-locals that loom schedules.
//!
//! loom's types cannot be made in a `const`, and do not outlive one execution of a
//! model. So each execution begins by making a stock of them, and a value of this
//! crate draws one when it is first used.

mod atomic;
mod lock;
mod stock;

pub use std::*;

pub mod sync {
    pub use std::sync::*;

    pub use crate::lock::{Mutex, MutexGuard, RwLock};

    pub mod atomic {
        pub use std::sync::atomic::Ordering;

        pub use loom::sync::atomic::fence;

        pub use crate::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, AtomicUsize};
    }
}

pub mod thread {
    pub use std::thread::*;

    // All the threads of a model run on one real thread, but each has its own id.
    pub use loom::thread::{Thread, ThreadId, current};

    /// The same on every machine, so that a model is too.
    pub fn available_parallelism() -> std::io::Result<std::num::NonZero<usize>> {
        Ok(std::num::NonZero::new(2).unwrap())
    }
}

#[doc(hidden)]
pub use loom as __loom;

#[macro_export]
macro_rules! thread_local {
    ($(static $name:ident: $type:ty = const $value:block;)+) => {
        $crate::__loom::thread_local!($(static $name: $type = $value;)+);
    };
}

/// Runs `body` under each schedule, with at most `LOOM_MAX_PREEMPTIONS` preemptions, or 3.
pub fn model(body: fn()) {
    // Statics are shared by all the models of a process.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(3);
    checker.max_branches = 10_000;
    let first = stock::execution();
    checker.check(move || {
        stock::renew();
        spawn(body).join().unwrap();
    });
    println!("{} executions", stock::execution() - first);
}

/// A thread of the model, with room for unoptimised code.
pub fn spawn<T: Send + 'static>(
    body: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    let thread = loom::thread::Builder::new().stack_size(1 << 16);
    let handle = thread.spawn(|| {
        stock::step();
        body()
    });
    stock::step();
    handle.unwrap()
}
