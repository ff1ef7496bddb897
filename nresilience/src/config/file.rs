//! From a path to text.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::Error;

const MOST_BYTES: u64 = 1 << 20;

pub(super) fn read(path: &Path) -> Result<String, Error> {
    // Opening a pipe would wait for its writer.
    if !fs::metadata(path).map_err(Error::unreadable)?.is_file() {
        return Err(Error::one(None, "it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        .map_err(Error::unreadable)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(Error::one(
            None,
            "it is larger than 1 MB, so it is probably not a file of overrides",
        ));
    }
    if bytes.is_empty() {
        return Err(Error::one(
            None,
            "it is empty, so it is probably being written; to remove every override, write `[policy]` alone",
        ));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
