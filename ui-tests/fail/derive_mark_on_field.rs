use std::io;

use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    Io(#[transient] io::Error),
}

fn main() {}
