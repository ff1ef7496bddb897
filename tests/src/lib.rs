//! What the test binaries share.

#[cfg(doctest)]
mod manual {
    include!(concat!(env!("OUT_DIR"), "/pages.rs"));
}
