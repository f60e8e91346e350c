//! What a ranged read asks for, and the ways to answer it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use crate::abi::{HAS_HOST, streams};
use crate::{Error, Metadata, Result};

/// The part of a resource that a read asks for. What lies past the resource's end is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ByteRange {
    /// The position of the first byte.
    pub offset: u64,
    /// The number of bytes, or `None` for all that follow the offset.
    pub length: Option<u64>,
}

impl ByteRange {
    /// All of a resource.
    pub const ALL: Self = Self {
        offset: 0,
        length: None,
    };

    /// Creates the range of `length` bytes from `offset` on.
    pub fn new(offset: u64, length: u64) -> Self {
        Self {
            offset,
            length: Some(length),
        }
    }

    /// Returns the positions that this covers in a resource of `size` bytes.
    pub fn within(self, size: u64) -> Range<u64> {
        let start = self.offset.min(size);
        let end = match self.length {
            Some(length) => start.saturating_add(length).min(size),
            None => size,
        };
        start..end
    }

    /// Returns the start of [`within`](Self::within), as much of it as one [`Part::bytes`] should
    /// hold.
    pub fn first_part(self, size: u64) -> Range<u64> {
        let Range { start, end } = self.within(size);
        start..end.min(start.saturating_add(Part::MAX_BYTES))
    }
}

/// The answer to a ranged read.
///
/// It holds either bytes or a [`Source`], which the host reads by itself.
#[derive(Debug)]
pub struct Part {
    /// The metadata of the whole resource. The host uses its size, modification time, media type,
    /// etag and executable bit.
    pub metadata: Metadata,
    pub(crate) body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Bytes(Vec<u8>),
    Source(streams::Source),
}

impl Part {
    /// The most bytes that a part should hold. The host keeps a part in memory until the client has
    /// taken it, and a call for each MiB costs little.
    pub const MAX_BYTES: u64 = 1024 * 1024;

    /// Cuts the answer to `range` out of a resource's complete `content`, and sets the size in
    /// `metadata`.
    pub fn cut(mut metadata: Metadata, content: &[u8], range: ByteRange) -> Self {
        let size = content.len() as u64;
        let Range { start, end } = range.first_part(size);
        metadata.size = Some(size);
        Self::bytes(metadata, content[start as usize..end as usize].to_vec())
    }

    /// Answers with the first bytes of the range, such as those of [`ByteRange::first_part`].
    ///
    /// No bytes mean that the resource has ended.
    pub fn bytes(metadata: Metadata, data: Vec<u8>) -> Self {
        Self {
            metadata,
            body: Body::Bytes(data),
        }
    }

    /// Answers with a source that holds exactly the range.
    pub fn source(metadata: Metadata, source: Source) -> Self {
        Self {
            metadata,
            body: source.0,
        }
    }

    /// Answers with a range of a file in one of the provider's mounts, which the host sends by
    /// itself. A native test reads `path` on its own machine.
    ///
    /// To serve a stretch of the file as a resource, replace the part's `metadata`.
    pub fn open_file(path: &str, range: ByteRange) -> Result<Self> {
        if HAS_HOST {
            Ok(streams::open_file(path, range.into())?.into())
        } else {
            Self::read_native_file(path, range)
        }
    }

    fn read_native_file(path: &str, range: ByteRange) -> Result<Self> {
        let mut file = File::open(path)?;
        let facts = file.metadata()?;
        if !facts.is_file() {
            return Err(Error::not_found(format!("{path} is not a file")));
        }
        let mut metadata = Metadata::file(facts.len());
        metadata.modified = facts.modified().ok();

        let Range { start, end } = range.first_part(facts.len());
        let mut data = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(end - start).read_to_end(&mut data)?;
        Ok(Self::bytes(metadata, data))
    }
}

/// Bytes that the host reads by itself, without the provider, its instance or its timeout.
///
/// A source is good only for the call that opened it. In a native test it holds the bytes.
#[derive(Debug)]
pub struct Source(pub(crate) Body);

/// An HTTP response whose body has not been read, whatever its status. `http::Request::stream`
/// returns it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Response {
    /// The status code, such as 206.
    pub status: u16,
    /// The name and value of each header. Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The body, for [`Part::source`].
    pub body: Source,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_ends_where_the_resource_does() {
        assert_eq!(ByteRange::ALL.within(10), 0..10);
        assert_eq!(ByteRange::new(8, u64::MAX).within(10), 8..10);
        assert_eq!(ByteRange::new(u64::MAX, 1).within(10), 10..10);
    }

    #[test]
    fn a_part_is_bounded_however_long_the_range_is() {
        assert_eq!(ByteRange::ALL.first_part(u64::MAX), 0..Part::MAX_BYTES);

        let last = ByteRange::new(u64::MAX - 1, u64::MAX);
        assert_eq!(last.first_part(u64::MAX), u64::MAX - 1..u64::MAX);
    }
}
