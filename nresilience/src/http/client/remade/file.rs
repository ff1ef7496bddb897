//! A file as a body. reqwest's own has no length, which object stores insist on.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{BufMut, Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::http::client::BoxBody;

const CHUNK: usize = 64 << 10;

struct FileBody {
    file: File,
    buffer: BytesMut,
    left: Option<u64>,
}

pub(super) async fn body(mut file: File) -> io::Result<BoxBody> {
    let metadata = file.metadata().await?;
    // A pipe has no length, and a file that the kernel generates says that it has none.
    let left = match metadata.is_file() && metadata.len() > 0 {
        true => Some(metadata.len().saturating_sub(file.stream_position().await?)),
        false => None,
    };
    let buffer = BytesMut::new();
    Ok(BoxBody::new(FileBody { file, buffer, left }))
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        let most = this
            .left
            .map_or(CHUNK, |left| left.min(CHUNK as u64) as usize);
        this.buffer.reserve(most);
        let mut room = (&mut this.buffer).limit(most);
        let read = ready!(pin!(this.file.read_buf(&mut room)).poll(cx))?;
        Poll::Ready(match (read, this.left) {
            (0, None | Some(0)) => None,
            (0, Some(left)) => {
                let message = format!("the file shrank by {left} bytes while it was being sent");
                Some(Err(io::Error::other(message)))
            }
            (_, left) => {
                this.left = left.map(|left| left - read as u64);
                Some(Ok(Frame::data(this.buffer.split().freeze())))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.left == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
