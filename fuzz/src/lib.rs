//! What the targets share.

pub mod config;

use http::{HeaderMap, HeaderValue};
use tokio::runtime::{Builder, Runtime};

/// Runs `future` on a paused clock.
pub fn paused<T>(future: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(future))
}

/// A header for each line. Its first byte picks one of `names`, from `a`, and the rest is its value.
pub fn headers(names: &[&'static str], lines: &[u8]) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for line in lines.split(|&byte| byte == b'\n') {
        if let [pick, value @ ..] = line
            && let Ok(value) = HeaderValue::from_bytes(value)
        {
            let name = names[usize::from(pick.wrapping_sub(b'a')) % names.len()];
            headers.append(name, value);
        }
    }
    headers
}
