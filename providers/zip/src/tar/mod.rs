//! The tar format. It has no index, so one is made by a pass over every header.

mod gzip;
mod inflated;
mod zstd;

use std::borrow::Cow;
use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, SeekFrom};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ::tar::{Archive, EntryType};
use alcove_guest::{Metadata, memory_limit, time_left};

pub use self::inflated::Inflated;
use crate::index::{Entry, Index, Member, Storage, is_executable};
use crate::names::Encoding;

/// The most bytes of headers for one member. The library keeps a long name whole in memory.
const MAX_HEADER_BYTES: u64 = 1024 * 1024;

/// The type that GNU tar gives a directory in an incremental backup.
const INCREMENTAL_DIRECTORY: u8 = b'D';

/// An index may take one part in this many of the provider's memory.
const INDEX_MEMORY_FRACTION: u64 = 8;

/// Reads the headers of `content`, which is the archive in the file that `file` describes.
pub fn read_index(
    content: &mut (impl Read + Seek),
    file: &Metadata,
    encoding: Encoding,
) -> io::Result<Index> {
    // A member has no checksum, so it counts as changed whenever the archive has.
    let mut archive_version = DefaultHasher::new();
    (&file.etag, file.size, file.modified).hash(&mut archive_version);

    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Metered {
        content: &mut *content,
        allowance: &allowance,
    });
    let mut index = Index::new();
    let mut content_end = 0;

    for listed in archive.entries_with_seek()? {
        let mut listed = listed?;
        let start = listed.raw_file_position();
        let mut version = archive_version.clone();
        start.hash(&mut version);

        let extended = Extended::of(&mut listed)?;
        let header = listed.header();
        let seconds = extended.seconds.or(header.mtime().ok());
        let mut entry = Entry {
            size: listed.size(),
            version: version.finish(),
            modified: seconds.and_then(time_of),
            executable: header.mode().is_ok_and(is_executable),
            storage: Storage::Tar(start),
        };
        if extended.is_sparse || header.entry_type() == EntryType::GNUSparse {
            entry.storage = Storage::Sparse;
        } else {
            content_end = start.saturating_add(entry.size);
        }

        let listed_path = extended.path.map_or(listed.path_bytes(), Cow::Owned);
        let path = encoding.decode_target(&listed_path);
        let target = encoding.decode_target(&listed.link_name_bytes().unwrap_or_default());
        let member = match header.entry_type() {
            EntryType::Directory => Some(Member::Directory),
            other if other.as_byte() == INCREMENTAL_DIRECTORY => Some(Member::Directory),
            EntryType::Regular if path.ends_with('/') => Some(Member::Directory),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Some(Member::File(entry))
            }
            EntryType::Symlink => Some(index.link_to(target, entry)),
            EntryType::Link => index.added_as(&target),
            // The rest are devices, pipes, and headers about the whole archive.
            _ => None,
        };
        if let Some(member) = member {
            index.add(&path, member);
        }

        check_limits(&index)?;
        allowance.set(MAX_HEADER_BYTES);
    }

    // This also has a compressed archive inflated to its end, where its checksum is.
    if content.seek(SeekFrom::End(0))? < content_end {
        return Err(io::Error::other("it is cut short"));
    }
    Ok(index)
}

fn check_limits(index: &Index) -> io::Result<()> {
    if index.weight() > memory_limit() / INDEX_MEMORY_FRACTION {
        return Err(io::Error::other(
            "it has too many members for an eighth of limits.memory",
        ));
    }
    check_time()
}

fn check_time() -> io::Result<()> {
    if time_left().is_zero() {
        return Err(io::Error::other("it cannot be read within limits.timeout"));
    }
    Ok(())
}

fn time_of(seconds: u64) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

/// What a member's PAX header says that the library does not apply by itself.
#[derive(Default)]
struct Extended {
    seconds: Option<u64>,
    is_sparse: bool,
    /// The real path of a sparse file, whose header has one that is made up.
    path: Option<Vec<u8>>,
}

impl Extended {
    fn of(listed: &mut ::tar::Entry<impl Read>) -> io::Result<Self> {
        let mut extended = Self::default();
        // The library takes a value that holds a line feed for a malformed record.
        for record in listed.pax_extensions()?.into_iter().flatten().flatten() {
            if record.key() == Ok("mtime") {
                let whole = record.value().ok().and_then(|it| it.split('.').next());
                extended.seconds = whole.and_then(|seconds| seconds.parse().ok());
            }
            if record.key() == Ok("GNU.sparse.name") {
                extended.path = Some(record.value_bytes().to_vec());
            }
            extended.is_sparse |= record.key_bytes().starts_with(b"GNU.sparse.");
        }
        Ok(extended)
    }
}

/// A reader that fails once its allowance is used up. What it seeks over does not count.
struct Metered<'a, R> {
    content: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        let Some(left) = self.allowance.get().checked_sub(count as u64) else {
            return Err(io::Error::other(format!(
                "a member has more than {MAX_HEADER_BYTES} bytes of headers"
            )));
        };
        self.allowance.set(left);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.content.seek(target)
    }
}
