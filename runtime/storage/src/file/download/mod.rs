//! The verb `download`, which opens a range of a file as a stream.
//!
//! A small file is read whole, as `get` reads it. That needs no thread if it is cached, and is
//! right for a file in `/proc` or `/sys` too, whose size says nothing of its content.
//!
//! A large file is locked only while it is opened. So a change can overtake its download, which
//! must then end with an error. `overwrites` tells it of every change that this daemon makes, and
//! `snapshot` looks for those of other programs.

mod opened;
mod overwrites;
mod snapshot;

use std::path::Path;

use alcove_core::fs::FileStream;
use alcove_core::resource::{ByteRange, Download, Error, Result};
use alcove_core::sync::Reserved;
use futures_util::StreamExt;

pub use self::opened::download_opened;
pub(super) use self::overwrites::Overwrites;
use self::snapshot::Snapshot;
use super::cached::{self, MAX_INLINE_BYTES};
use super::disk::FsContext;
use super::path::Stat;
use super::read::{LockedFile, Prepaid, ReadOutcome, read_locked, with_locked_file};
use super::resolve::metadata;
use super::version::stat_after_tick;

pub(super) async fn download(
    context: &FsContext,
    path: &Path,
    range: ByteRange,
) -> Result<Download> {
    if let Some((data, stat)) = cached::try_read_version(context, path) {
        return Ok(from_memory(path, &stat, data, range));
    }

    with_locked_file(context, path, move |context, locked, prepaid| {
        open(context, locked, prepaid, range)
    })
    .await
}

fn open(
    context: &FsContext,
    locked: LockedFile,
    prepaid: &mut Prepaid,
    range: ByteRange,
) -> Result<ReadOutcome<Download>> {
    let path = locked.path;
    let mut stat = stat_after_tick(&locked.file, path)?;

    if stat.size <= MAX_INLINE_BYTES.min(context.disk.limits.resource.0) {
        let data = match read_locked(context, &locked, prepaid)? {
            ReadOutcome::Done(data) => data,
            ReadOutcome::NeedsReservation(bytes) => {
                return Ok(ReadOutcome::NeedsReservation(bytes));
            }
        };

        let after = Stat::of(&locked.file).map_err(Error::at(path))?;
        if after.is_same_version(&stat) {
            return Ok(ReadOutcome::Done(from_memory(path, &stat, data, range)));
        }
        // Another program is writing. A stream can tell whether it only appends.
        stat = after;
    }
    stream(context, locked, stat, range).map(ReadOutcome::Done)
}

fn from_memory(path: &Path, stat: &Stat, data: Reserved<Vec<u8>>, range: ByteRange) -> Download {
    let mut metadata = metadata(path, stat);
    // The kernel makes such a content afresh for each read, so a cache must not keep it.
    if data.value.len() as u64 != stat.size {
        metadata.etag = None;
        metadata.modified = None;
    }
    Download::from_memory(metadata, data, range)
}

fn stream(
    context: &FsContext,
    locked: LockedFile,
    stat: Stat,
    range: ByteRange,
) -> Result<Download> {
    let LockedFile { file, path } = locked;
    let snapshot = Snapshot::take(&file, path, stat)?;
    let overwritten = context.disk.overwrites.subscribe(stat.id);

    let chunks = FileStream::new(file, range.within(stat.size))
        .local(context.disk.read_hints.is_local_device(stat.id.device))
        .verified_by(move |file| snapshot.verify(file))
        .into_stream();

    let metadata = metadata(path, &stat);
    let path = path.to_owned();
    // A writer raises the flag first, so no chunk that gets past here has any of its bytes.
    let body = chunks.map(move |chunk| {
        if overwritten.is_raised() {
            return Err(overtaken(&path));
        }
        chunk
    });
    Ok(Download {
        metadata,
        body: body.boxed(),
    })
}

fn overtaken(path: &Path) -> Error {
    Error::conflict(format!("{} changed while it was read", path.display()))
}
