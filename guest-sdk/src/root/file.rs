//! A seekable file, which fetches the ranges that are read.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::{fmt, fs};

use rustix::io::pread;

use super::Root;
use super::buffer::{BLOCK_BYTES, Buffer};
use crate::abi::{call_number, streams};
use crate::streaming::{Body, ByteRange, Part};
use crate::{Error, Metadata, Result};

/// One version of a file, open for reading. [`Root::open`] returns it.
///
/// It fetches blocks of 8 KiB, and up to 512 KiB at once for a reader that goes straight on. It
/// keeps up to 768 KiB, so it needs no `BufReader`.
///
/// Once the file has another version, every fetch fails as "conflict", so the bytes of two versions
/// are never mixed. `?` turns the `io::Error` of a read back into that [`Error`]. A resource with
/// neither an etag nor a modification time shows a change only by its size.
///
/// It holds no handle, so it may be kept between calls. Its first read in each call asks the host
/// whether the file is still the same, and whether that caller may read it.
///
/// A file of [`Root::open_unversioned`] makes none of these checks.
pub struct File {
    root: Root,
    path: String,
    metadata: Metadata,
    size: u64,
    position: u64,
    buffer: Buffer,
    access: Access,
    /// The call in which the host last confirmed the version.
    confirmed_in: u64,
}

/// How the bytes of a file are fetched.
#[derive(Clone)]
pub(super) enum Access {
    /// They are fetched by its path, and must be of the version that was opened.
    Versioned,
    /// They are fetched by its path, whatever is there.
    Unversioned,
    /// They are read from a mounted file that stays open.
    Handle(Arc<fs::File>),
}

impl File {
    pub(super) fn open(root: Root, path: &str, access: Access) -> Result<Self> {
        // The first block comes with the metadata, so a small file costs only this one fetch.
        let Part { metadata, body } = root.open_range(path, ByteRange::new(0, BLOCK_BYTES))?;
        let mut file = Self::new(root, path, access, metadata)?;
        let first_block = read_body(body, file.size.min(BLOCK_BYTES), path)?;
        file.buffer.insert(0, first_block);
        Ok(file)
    }

    pub(super) fn of_handle(
        root: Root,
        path: &str,
        handle: fs::File,
        metadata: Metadata,
    ) -> Result<Self> {
        Self::new(root, path, Access::Handle(Arc::new(handle)), metadata)
    }

    fn new(root: Root, path: &str, access: Access, metadata: Metadata) -> Result<Self> {
        let Some(size) = metadata.size else {
            return Err(Error::unsupported(format!(
                "{path} has no known size, so it cannot be read in parts"
            )));
        };
        Ok(Self {
            root,
            path: path.to_owned(),
            metadata,
            size,
            position: 0,
            buffer: Buffer::default(),
            access,
            confirmed_in: call_number(),
        })
    }

    /// Returns the size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns the metadata of the version that is open.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Returns a range of the file as the answer to a
    /// [`read_range`](crate::streaming::ReadRange::read_range). The host sends it by itself.
    ///
    /// To serve a stretch of the file as a resource, replace the part's `metadata`.
    pub fn part(&self, range: ByteRange) -> Result<Part> {
        let Some(part) = Error::optional(self.root.open_range(&self.path, range))? else {
            return Err(changed_error(&self.path));
        };

        let is_same = part.metadata.etag == self.metadata.etag
            && part.metadata.modified == self.metadata.modified
            && part.metadata.size == self.metadata.size;
        if !is_same && matches!(self.access, Access::Versioned) {
            return Err(changed_error(&self.path));
        }
        Ok(part)
    }

    /// Returns the bytes that are kept from the position on, after fetching about `wanted` of them
    /// if there are none.
    fn fill(&mut self, wanted: usize) -> Result<&[u8]> {
        if self.position >= self.size {
            self.confirm_version()?;
            return Ok(&[]);
        }

        if self.buffer.touch(self.position) {
            self.confirm_version()?;
        } else {
            let range = self.buffer.plan_fetch(self.position, wanted, self.size);
            let data = self.fetch(range.start, range.end - range.start)?;
            self.buffer.insert(range.start, data);
            self.confirmed_in = call_number();
        }
        Ok(self.buffer.bytes_at(self.position))
    }

    fn fetch(&self, start: u64, length: u64) -> Result<Vec<u8>> {
        let Access::Handle(handle) = &self.access else {
            let part = self.part(ByteRange::new(start, length))?;
            return read_body(part.body, length, &self.path);
        };

        // The host answers this from its cache at once, and an ordinary read on another thread.
        let mut data = vec![0; length as usize];
        let mut filled = 0;
        while filled < data.len() {
            let read = pread(handle, &mut data[filled..], start + filled as u64);
            match read.map_err(io::Error::from)? {
                0 => return Err(changed_error(&self.path)),
                count => filled += count,
            }
        }
        Ok(data)
    }

    /// Fails unless what an earlier call has fetched may be used in this one.
    fn confirm_version(&mut self) -> Result<()> {
        if matches!(self.access, Access::Versioned) && self.confirmed_in != call_number() {
            self.part(ByteRange::new(0, 0))?;
            self.confirmed_in = call_number();
        }
        Ok(())
    }
}

/// A clone reads the same version, from a position and with a buffer of its own.
impl Clone for File {
    fn clone(&self) -> Self {
        Self {
            root: self.root.clone(),
            path: self.path.clone(),
            metadata: self.metadata.clone(),
            buffer: Buffer::default(),
            access: self.access.clone(),
            ..*self
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File")
            .field("path", &self.path)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

impl Read for File {
    fn read(&mut self, destination: &mut [u8]) -> io::Result<usize> {
        if destination.is_empty() {
            return Ok(0);
        }
        let count = self.fill(destination.len())?.read(destination)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for File {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.fill(1)?)
    }

    fn consume(&mut self, count: usize) {
        self.position += count as u64;
    }
}

impl Seek for File {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.size.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Returns the bytes of a part of the file at `path`, which must have `length` of them.
fn read_body(body: Body, length: u64, path: &str) -> Result<Vec<u8>> {
    let data = match body {
        Body::Bytes(data) => data,
        // Asking for one byte more reaches the source's end, where the host checks that the file
        // did not change while it was read.
        Body::Source(source) => streams::read(&source, length as u32 + 1)?,
    };
    if data.len() as u64 != length {
        return Err(changed_error(path));
    }
    Ok(data)
}

fn changed_error(path: &str) -> Error {
    Error::conflict(format!("{path} changed while it was read"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::begin_call;
    use crate::files::Home;
    use crate::{Condition, ErrorKind};

    fn first_byte(file: &mut File) -> Result<u8> {
        file.rewind()?;
        Ok(file.fill_buf()?[0])
    }

    #[test]
    fn what_an_earlier_call_fetched_is_used_only_while_the_file_is_the_same() -> Result<()> {
        Home::own().write("f", b"1", Condition::Any)?;
        let mut file = Root::home(Home::own()).open("f")?;

        begin_call();
        assert_eq!(first_byte(&mut file)?, b'1');
        Home::own().write("f", b"2", Condition::Any)?;
        assert_eq!(first_byte(&mut file)?, b'1');

        begin_call();
        let refusal = first_byte(&mut file).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Conflict);
        Ok(())
    }
}
