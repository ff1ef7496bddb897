//! A gigabyte from nginx, which is restarted on the way.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::SystemTime;

use nresilience::http::{Resilience, ResponseExt};
use nresilience::reqwest::RequestBuilderExt;

use crate::support::*;

const GIB: u64 = 1 << 30;

/// A sparse file with a random marker about every megabyte.
fn write_file(path: &Path, seed: u64) -> File {
    let (mut file, mut random) = (File::create(path).unwrap(), fastrand::Rng::with_seed(seed));
    for offset in (0..GIB - 8).step_by(999_983).chain([GIB - 8]) {
        file.seek(SeekFrom::Start(offset)).unwrap();
        file.write_all(&random.u64(..).to_le_bytes()).unwrap();
    }
    file
}

/// A hash of each byte that is not zero, with its offset. It passes quickly over the rest.
#[derive(Debug, Default, PartialEq)]
struct Checksum {
    length: u64,
    hash: u64,
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        static ZEROS: [u8; 4096] = [0; 4096];
        for block in bytes.chunks(ZEROS.len()) {
            if *block != ZEROS[..block.len()] {
                for (offset, &byte) in (self.length..).zip(block).filter(|(_, byte)| **byte != 0) {
                    self.hash =
                        (self.hash ^ (offset << 8 | u64::from(byte))).wrapping_mul(0x100_0000_01b3);
                }
            }
            self.length += block.len() as u64;
        }
    }

    fn of(path: &Path) -> Self {
        let (mut file, mut buffer, mut sum) =
            (File::open(path).unwrap(), vec![0; 1 << 20], Self::default());
        while let length @ 1.. = file.read(&mut buffer).unwrap() {
            sum.add(&buffer[..length]);
        }
        sum
    }
}

async fn serve(directory: &Path) -> Nginx {
    Nginx::serving(
        "",
        &format!("sendfile on; root {};", directory.display()),
        &[],
    )
    .await
}

#[test]
#[ignore = "needs nginx"]
fn five_restarts_give_the_right_checksum_in_flat_memory() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    write_file(&path, 1);
    let (mut sum, mut restarts) = (Checksum::default(), 0);
    let download = async {
        let mut nginx = serve(directory.path()).await;
        let request = client(Resilience::new()).get(format!("{}/file", nginx.url));
        let mut response = request.download().await.unwrap().ensure_success().unwrap();
        assert_eq!(response.content_length(), Some(GIB));
        while let Some(chunk) = response.chunk().await.unwrap() {
            sum.add(&chunk);
            if restarts < 5 && sum.length > (restarts + 1) * GIB / 6 {
                restarts += 1;
                // The download goes on while nginx is down.
                let mut restart = std::pin::pin!(nginx.restart());
                loop {
                    tokio::select! {
                        biased;
                        () = &mut restart => break,
                        chunk = response.chunk() => sum.add(&chunk.unwrap().unwrap()),
                    }
                }
            }
        }
    };
    // The counter sees one thread.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let memory = allocation_counter::measure(|| runtime.block_on(download));

    println!("at most {} KiB allocated at once", memory.bytes_max >> 10);
    assert_eq!((sum, restarts), (Checksum::of(&path), 5));
    assert!(memory.bytes_max < 4 << 20);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_file_that_is_replaced_midway_gives_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let (path, new) = (directory.path().join("file"), directory.path().join("new"));
    // nginx makes its tag from the length and the second of modification.
    write_file(&path, 1)
        .set_modified(SystemTime::now() - secs(3600))
        .unwrap();
    write_file(&new, 2);
    let mut nginx = serve(directory.path()).await;
    let request = client(Resilience::new()).get(format!("{}/file", nginx.url));
    let (mut response, mut read) = (request.download().await.unwrap(), 0);
    while read < GIB / 2 {
        read += response.chunk().await.unwrap().unwrap().len() as u64;
    }
    fs::rename(new, path).unwrap();
    nginx.restart().await;

    let error = response.bytes().await.unwrap_err();
    assert!(format!("{:#}", anyhow::Error::from(error)).contains("the resource has changed"));
}
