//! A streamed request that may be a write, as the calls around it see it.

use tonic::Status;

use crate::attempt::nesting;
use crate::error::Cause;
use crate::machine::{Activity, Effect, Footprint, Retries};
use crate::{Classify, Error};

/// Awaits `sending` as work that no enclosing call repeats, unless it fails with proof that
/// it was not carried out.
pub(super) async fn once<T>(sending: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    if !nesting::claim(Activity::Writing) {
        return Err(Error::new(Cause::AlreadyStarted).into());
    }
    let mut write = Write(Effect::Once);
    let result = sending.await;
    if matches!(&result, Err(status) if status.verdict().proves_unsent()) {
        write.0 = Effect::None;
    }
    result
}

/// A write in flight, with what it leaves behind when it ends or is dropped.
struct Write(Effect);

impl Drop for Write {
    fn drop(&mut self) {
        let footprint = Footprint::of(self.0, Retries::Left);
        nesting::report(Some(Activity::Writing), footprint);
    }
}
