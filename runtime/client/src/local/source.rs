//! The content that a command sends, and how it is read from a local file or a pipe.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use alcove_core::fs::mode::PERMISSION_BITS;
use alcove_core::fs::{FileEnds, FileStream};
use alcove_core::resource::{
    Attributes, ByteStream, CHUNK_BYTES, Condition, Download, Error, Result, Upload, stream_of,
};
use bytes::BytesMut;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::open_regular;
use crate::remote::{MAX_SMALL_BYTES, Symlinks};

/// How long a pipe may be silent before one of the bytes that were held back is sent.
const TRICKLE_PERIOD: Duration = Duration::from_millis(500);

/// How many of a pipe's bytes are held back. They last through a silence of 18 hours.
const TRICKLE_BYTES: usize = 128 * 1024;

/// Some content that is open to be read.
pub(crate) struct Source {
    /// It ends with an error unless it has given all of one version.
    pub body: ByteStream,
    pub size: Option<u64>,
    /// The permissions of a local file.
    pub mode: Option<u32>,
}

impl Source {
    /// Opens a regular file.
    pub fn open(path: &Path, symlinks: Symlinks) -> Result<Self> {
        let (file, metadata) = open_regular(path, symlinks)?;
        Self::from_regular(file, metadata, path)
    }

    /// Opens anything that can be read, or stdin if there is no `path` or it is `-`.
    pub fn open_input(path: Option<&Path>) -> Result<Self> {
        let (opened, name) = match path {
            Some(path) if path != "-" => (File::open(path), path),
            _ => {
                let stdin = io::stdin().as_fd().try_clone_to_owned();
                (stdin.map(File::from), Path::new("stdin"))
            }
        };
        let mut file = opened.map_err(Error::at(name))?;
        let metadata = file.metadata().map_err(Error::at(name))?;

        if metadata.is_file() && matches!(file.stream_position(), Ok(0)) {
            return Self::from_regular(file, metadata, name);
        }
        let start = read_start(&file, 0).map_err(Error::at(name))?;
        Ok(Self::from_start(start, file, name))
    }

    fn from_regular(file: File, mut opened: Metadata, name: &Path) -> Result<Self> {
        let size = opened.len();
        let mode = Some(opened.mode() & PERMISSION_BITS);

        // A small file is read on this thread, since a hop to another would cost more. It is read
        // to its end, since the size of a file in `/proc` or `/sys` means nothing.
        if size <= MAX_SMALL_BYTES {
            let start = read_start(&file, size).map_err(Error::at(name))?;
            if is_same_version(&file.metadata().map_err(Error::at(name))?, &opened) {
                let source = Self::from_start(start, file, name);
                return Ok(Self { mode, ..source });
            }
            // Another program is writing. A stream can tell whether it only appends.
            opened = file.metadata().map_err(Error::at(name))?;
        }

        let size = opened.len();
        let ends = FileEnds::read(&file, size).map_err(Error::at(name))?;
        let name = name.to_owned();
        let body = FileStream::new(file, 0..size)
            .local(true)
            .verified_by(move |file| check_unchanged(file, &opened, &ends))
            .into_stream()
            .map_err(move |error| error.context(name.display()));
        Ok(Self {
            body: body.boxed(),
            size: Some(size),
            mode,
        })
    }

    /// Returns the content that begins with what [`read_start`] gave, and goes on in `file`.
    fn from_start(start: Vec<u8>, file: File, name: &Path) -> Self {
        let size = start.len() as u64;
        let start = stream_of(start.into());
        if size <= MAX_SMALL_BYTES {
            return Self {
                body: start,
                size: Some(size),
                mode: None,
            };
        }

        let name = name.to_owned();
        let rest = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES)
            .map_err(move |error| Error::io(name.display(), error));
        Self {
            body: trickling(start.chain(rest).boxed()),
            size: None,
            mode: None,
        }
    }

    /// Has the bytes counted in `progress` as they are read.
    pub fn counted_in(self, progress: &ProgressBar) -> Self {
        if progress.is_hidden() {
            return self;
        }
        let progress = progress.clone();
        let count = move |chunk: &bytes::Bytes| progress.inc(chunk.len() as u64);
        Self {
            body: self.body.inspect_ok(count).boxed(),
            ..self
        }
    }

    /// Writes all of the content to `file`, which errors call `name`. It blocks.
    pub(super) fn write_to(mut self, file: &mut File, name: &Path, runtime: &Handle) -> Result<()> {
        while let Some(chunk) = runtime.block_on(self.body.try_next())? {
            file.write_all(&chunk).map_err(Error::at(name))?;
        }
        Ok(())
    }

    pub fn into_upload(self, condition: Condition, attributes: Attributes) -> Upload {
        Upload {
            body: self.body,
            size: self.size,
            content_type: None,
            condition,
            attributes,
        }
    }
}

impl From<Download> for Source {
    fn from(download: Download) -> Self {
        Self {
            body: download.body,
            size: download.metadata.size,
            mode: None,
        }
    }
}

/// Reads all of a small content, or enough of any other to show that it is not small.
fn read_start(file: &File, expected_size: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(expected_size as usize + 1);
    file.take(MAX_SMALL_BYTES + 1).read_to_end(&mut start)?;
    Ok(start)
}

fn is_same_version(now: &Metadata, opened: &Metadata) -> bool {
    now.len() == opened.len() && now.modified().ok() == opened.modified().ok()
}

/// Fails unless `file` still begins with the content that it had. A log may have grown.
fn check_unchanged(file: &File, opened: &Metadata, ends: &FileEnds) -> Result<()> {
    let now = file.metadata().map_err(Error::from_source)?;
    if is_same_version(&now, opened) {
        return Ok(());
    }
    if now.len() > opened.len() && ends.are_in(file).map_err(Error::from_source)? {
        return Ok(());
    }
    Err(Error::conflict("the file changed while it was read"))
}

/// Returns `body` with its latest bytes held back, to be sent one by one while it is silent.
///
/// A host ends an upload that makes no progress, but a program such as a database's dump may
/// think for minutes between two writes to its pipe.
fn trickling(body: ByteStream) -> ByteStream {
    let state = (body.fuse(), BytesMut::new());
    let chunks = stream::try_unfold(state, |(mut body, mut held)| async move {
        loop {
            let count = match timeout(TRICKLE_PERIOD, body.next()).await {
                Ok(Some(chunk)) => {
                    held.extend_from_slice(&chunk?);
                    held.len().saturating_sub(TRICKLE_BYTES)
                }
                Ok(None) if held.is_empty() => return Ok(None),
                Ok(None) => held.len(),
                Err(_) => held.len().min(1),
            };
            if count > 0 {
                return Ok(Some((held.split_to(count).freeze(), (body, held))));
            }
        }
    });
    chunks.boxed()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::time::UNIX_EPOCH;

    use super::*;

    /// Opens a large file, lets `change` have it, and returns the error that its content ends with.
    async fn error_after(change: impl FnOnce(&File)) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(4 * MAX_SMALL_BYTES).unwrap();
        file.as_file().set_modified(UNIX_EPOCH).unwrap();
        let source = Source::open(file.path(), Symlinks::Follow).unwrap();

        change(file.as_file());
        let chunks: Result<Vec<_>> = source.body.try_collect().await;
        chunks.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn a_log_that_grows_is_read_as_it_was_when_it_was_opened() {
        let size = 4 * MAX_SMALL_BYTES;
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(size).unwrap();
        let source = Source::open(file.path(), Symlinks::Follow).unwrap();

        file.as_file().write_all_at(b"more", size).unwrap();
        let chunks: Vec<_> = source.body.try_collect().await.unwrap();
        assert_eq!(chunks.concat().len() as u64, size);
    }

    #[tokio::test]
    async fn a_file_that_is_rewritten_longer_ends_with_an_error() {
        let longer = vec![1; 5 * MAX_SMALL_BYTES as usize];
        let error = error_after(|file| file.write_all_at(&longer, 0).unwrap()).await;
        assert!(error.contains("changed while it was read"), "{error}");
    }

    #[tokio::test]
    async fn a_file_that_shrinks_ends_with_an_error() {
        let error = error_after(|file| file.set_len(10).unwrap()).await;
        assert!(error.contains("cut short"), "{error}");
    }

    #[tokio::test]
    async fn a_file_that_is_written_in_place_ends_with_an_error() {
        let error = error_after(|file| file.write_all_at(b"x", 0).unwrap()).await;
        assert!(error.contains("changed while it was read"), "{error}");
    }
}
