//! From a path to text, however the file was saved.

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
    let text = decode(bytes)?;
    match text.find('\0') {
        None => Ok(text),
        Some(at) => Err(not_text(&text[..at])),
    }
}

fn decode(bytes: Vec<u8>) -> Result<String, Error> {
    match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        // A Windows code page agrees with Latin-1 on the accents of western
        // Europe. Any other letter is in a comment, or makes a name unknown.
        _ => Ok(String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect())),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| not_text(&text))?);
    }
    match odd {
        [] => Ok(text),
        _ => Err(not_text(&text)),
    }
}

fn not_text(before: &str) -> Error {
    Error::one(
        Some(before.matches('\n').count() + 1),
        "this is not text in UTF-8 or UTF-16: save the file as UTF-8",
    )
}
