//! Reads part of an open file as a stream, without blocking the runtime.
//!
//! What the kernel has cached is read on the task that polls the stream, since a hop to another
//! thread would cost as much as the copy. Anything else is read on a blocking thread, one chunk at
//! a time, so a slow reader holds no thread. A slow close goes to such a thread too.

use std::fs::File;
use std::io::IoSliceMut;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::task::coop::consume_budget;

use super::close_by_size;
use crate::resource::{ByteStream, CHUNK_BYTES, Error, Result};
use crate::sync::{blocking, drop_on_thread};

/// A check that a file is still the version that was opened. It may block.
type Verify = dyn Fn(&File) -> Result<()> + Send + Sync;

/// The read of a range of an open file.
pub struct FileStream {
    source: Source,
    /// The bytes that are still to be read.
    range: Range<u64>,
    verify: Option<Arc<Verify>>,
    spare: Arc<Mutex<Option<Vec<u8>>>>,
}

/// The file of a stream, which is closed without blocking the runtime.
struct Source {
    /// A thread shares it during a read, which may outlast the stream. Only the drop takes it.
    file: Option<Arc<File>>,
    is_local: bool,
}

impl Source {
    fn file(&self) -> &Arc<File> {
        self.file.as_ref().expect("only the drop takes the file")
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        match self.file.take() {
            Some(file) if self.is_local => close_by_size(file),
            // On a network filesystem, any close may wait for the server.
            file => drop_on_thread(file),
        }
    }
}

impl FileStream {
    /// Prepares to read `range`, which must lie within the file.
    pub fn new(file: File, range: Range<u64>) -> Self {
        Self {
            source: Source {
                file: Some(Arc::new(file)),
                is_local: false,
            },
            range,
            verify: None,
            spare: Arc::default(),
        }
    }

    /// Says whether the file is on a local disk. Only there does a cached read never wait.
    pub fn local(mut self, is_local: bool) -> Self {
        self.source.is_local = is_local;
        self
    }

    /// Has `verify` check the file once the last byte has been read, and before the last chunk is
    /// handed on. A file that can be changed in place needs this.
    pub fn verified_by(self, verify: impl Fn(&File) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            verify: Some(Arc::new(verify)),
            ..self
        }
    }

    pub fn into_stream(self) -> ByteStream {
        stream::try_unfold(self, |mut this| async move {
            let chunk = this.next_chunk().await?;
            Ok(chunk.map(|chunk| (chunk, this)))
        })
        .boxed()
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let wanted = (self.range.end - self.range.start).min(CHUNK_BYTES as u64) as usize;
        let mut buffer = self.spare.lock().take().unwrap_or_default();
        buffer.resize(wanted, 0);

        // A cached read never yields by itself, and a fast reader would then keep the thread.
        consume_budget().await;
        if !self.read_cached(&mut buffer) {
            buffer = self.read_on_thread(buffer).await?;
        }
        self.range.start += wanted as u64;

        if self.range.is_empty()
            && let Some(verify) = self.verify.take()
        {
            let file = self.source.file().clone();
            blocking(move || verify(&file)).await?;
        }
        Ok(Some(Bytes::from_owner(Chunk {
            buffer,
            spare: self.spare.clone(),
        })))
    }

    /// Returns whether the kernel's cache had enough to fill `buffer`.
    fn read_cached(&self, buffer: &mut [u8]) -> bool {
        if !self.source.is_local {
            return false;
        }
        let wanted = buffer.len();
        let buffers = &mut [IoSliceMut::new(buffer)];
        let read = preadv2(
            self.source.file(),
            buffers,
            self.range.start,
            ReadWriteFlags::NOWAIT,
        );
        read == Ok(wanted)
    }

    async fn read_on_thread(&self, mut buffer: Vec<u8>) -> Result<Vec<u8>> {
        let file = self.source.file().clone();
        let offset = self.range.start;
        blocking(move || match file.read_exact_at(&mut buffer, offset) {
            Ok(()) => Ok(buffer),
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                Err(Error::conflict("the file was cut short while it was read"))
            }
            Err(error) => Err(Error::io("the file cannot be read", error)),
        })
        .await
    }
}

/// A chunk's bytes. Its buffer goes back to the stream, where it is still in the processor's cache
/// and need not be cleared again.
struct Chunk {
    buffer: Vec<u8>,
    spare: Arc<Mutex<Option<Vec<u8>>>>,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        *self.spare.lock() = Some(std::mem::take(&mut self.buffer));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::mpsc;

    use futures_util::TryStreamExt;

    use super::*;

    fn file_of(data: &[u8]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(data).unwrap();
        file
    }

    async fn collect(stream: FileStream) -> Result<Vec<u8>> {
        let chunks: Vec<Bytes> = stream.into_stream().try_collect().await?;
        Ok(chunks.concat())
    }

    #[tokio::test]
    async fn a_range_of_several_chunks_is_read_from_the_cache_or_on_a_thread() {
        let data: Vec<u8> = (0..3 * CHUNK_BYTES).map(|at| (at % 251) as u8).collect();
        let end = data.len() - 7;
        for is_local in [true, false] {
            let stream = FileStream::new(file_of(&data), 5..end as u64).local(is_local);
            assert!(collect(stream).await.unwrap() == data[5..end]);
        }
    }

    #[tokio::test]
    async fn a_file_that_is_cut_short_ends_with_an_error() {
        let stream = FileStream::new(file_of(b"abc"), 0..4).local(true);
        let error = collect(stream).await.unwrap_err();
        assert!(error.to_string().contains("cut short"), "{error}");
    }

    /// Drops a stream while the only blocking thread is busy, and returns whether that closed its
    /// file. Either way, the file must be closed in the end.
    fn is_closed_on_the_runtime(size: u64, is_local: bool) -> bool {
        let file = tempfile::tempfile().unwrap();
        file.set_len(size).unwrap();
        let stream = FileStream::new(file, 0..1).local(is_local);
        let file = Arc::downgrade(stream.source.file());

        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.max_blocking_threads(1).build().unwrap();
        runtime.block_on(async {
            let (release, released) = mpsc::channel::<()>();
            tokio::task::spawn_blocking(move || released.recv());
            drop(stream.into_stream());
            let is_closed = file.strong_count() == 0;

            drop(release);
            blocking(|| Ok(())).await.unwrap();
            assert_eq!(file.strong_count(), 0);
            is_closed
        })
    }

    #[test]
    fn only_a_small_local_file_is_closed_on_the_runtime() {
        assert!(is_closed_on_the_runtime(1, true));
        assert!(!is_closed_on_the_runtime(1 << 30, true));
        assert!(!is_closed_on_the_runtime(1, false));
    }

    #[tokio::test]
    async fn the_last_chunk_is_withheld_if_the_check_fails() {
        let stream = FileStream::new(file_of(b"abc"), 0..3);
        let stream = stream.verified_by(|_| Err(Error::conflict("changed")));
        assert!(stream.into_stream().next().await.unwrap().is_err());
    }
}
