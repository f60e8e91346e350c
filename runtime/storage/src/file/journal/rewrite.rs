//! Records a change in place, and finishes one that a kill has cut off.
//!
//! After its line of JSON, the entry holds a checksum of each old block that is to be replaced, and
//! then the new bytes. For a copy or an upload, it names the source file instead of holding them.
//!
//! Recovery compares each block of the target with both. It finishes the change only if every block
//! is still old or already new, and the change has visibly begun: a block is new, or the size has
//! changed. So nothing that another program wrote while the daemon was away is overwritten.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use alcove_core::resource::{Error, Result, Uri};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::extent::{BLOCK_BYTES, BlockReader, Extent, block_lengths};
use super::{Journal, JournalEntry, Record};
use crate::file::path::{Location, Stat, View, sync_data};

/// The size of a block's checksum in an entry.
const CHECKSUM_BYTES: usize = 4;

/// Where the bytes that a change writes come from.
pub(in crate::file) enum NewBytes<'a> {
    /// The data of a write, which goes into the entry.
    InMemory(&'a [u8]),
    /// The source of a copy or the draft of an upload, which may be far too large for the journal.
    InFile(&'a Location, &'a Stat),
}

/// The record of a change in place. The names of its fields are part of the journal's format.
#[derive(Serialize, Deserialize)]
pub(super) struct Rewrite {
    /// The URI of the file that is changed, by its real path.
    file: String,
    #[serde(flatten)]
    extent: Extent,
    /// This is `None` if the new bytes are in the entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
}

/// The file that has the new bytes. The names of its fields are part of the journal's format.
#[derive(Serialize, Deserialize)]
struct Source {
    /// The URI of the file, by its real path.
    file: String,
    /// The version that was being copied.
    etag: String,
}

/// What recovery finds in the target of a change.
enum TargetState {
    /// The change had not begun, so the file stays as it is.
    Untouched,
    /// Some or all of the change was made, and nothing else.
    Begun,
    /// The file holds something that is neither old nor new.
    ChangedByAnother,
}

/// A file that a record names, opened for recovery.
struct RecordedFile {
    location: Location,
    file: File,
    stat: Stat,
}

impl Journal {
    /// Records a change that is about to be made to `target`, unless no kill could cut it in two.
    /// The caller keeps the entry until the change has been made.
    pub fn record_rewrite(
        &self,
        target: &Location,
        extent: Extent,
        new_bytes: NewBytes,
    ) -> JournalEntry {
        if extent.is_atomic() {
            return JournalEntry::default();
        }
        let mut entry = self.begin();
        entry.record_rewrite(target, extent, new_bytes);
        entry
    }
}

impl JournalEntry {
    /// Records a change that is about to be made to `target`. No record may follow it.
    pub fn record_rewrite(&mut self, target: &Location, extent: Extent, new_bytes: NewBytes) {
        let mut rewrite = Rewrite {
            file: Uri::of_file(&target.path).to_string(),
            extent,
            source: None,
        };
        let mut data: &[u8] = &[];
        match new_bytes {
            NewBytes::InMemory(bytes) => data = bytes,
            NewBytes::InFile(location, stat) => rewrite.source = Some(Source::new(location, stat)),
        }

        self.append(&Record::Rewrite(rewrite), |entry| {
            match write_checksums(target, extent.replaced(), entry) {
                Ok(()) => entry.write_all(data),
                // A file that cannot be read back, such as one in `/sys`, could not be checked
                // later. Its record stays incomplete, and so recovery ignores it.
                Err(ChecksumError::UnreadableTarget) => Ok(()),
                Err(ChecksumError::Entry(error)) => Err(error),
            }
        });
    }
}

/// Why the checksums of a file's old blocks were not all written.
enum ChecksumError {
    UnreadableTarget,
    Entry(io::Error),
}

/// Writes the checksums of the blocks in `range` of `target`. They are not gathered first, since
/// memory must not grow with the file.
fn write_checksums(
    target: &Location,
    range: Range<u64>,
    entry: &mut dyn Write,
) -> Result<(), ChecksumError> {
    if range.is_empty() {
        return Ok(());
    }
    let opened = target.open_file(OFlags::RDONLY);
    let (file, _) = opened.or(Err(ChecksumError::UnreadableTarget))?;
    let reader = BlockReader::new(&file, range.start);
    let mut reader = reader.or(Err(ChecksumError::UnreadableTarget))?;

    for length in block_lengths(range) {
        let block = reader
            .read(length)
            .or(Err(ChecksumError::UnreadableTarget))?;
        entry
            .write_all(&checksum(block))
            .map_err(ChecksumError::Entry)?;
    }
    Ok(())
}

fn checksum(block: &[u8]) -> [u8; CHECKSUM_BYTES] {
    crc32fast::hash(block).to_le_bytes()
}

impl Rewrite {
    /// Finishes the change if it had begun. The checksums start at `body_offset` in `entry`.
    pub(super) fn finish(&self, entry: &File, body_offset: u64) -> Result<()> {
        let target = RecordedFile::open(&self.file, OFlags::RDWR)?;
        let path = &target.location.path;
        let at_target = Error::at::<io::Error>(path);

        let entry_size = entry.metadata().map_err(&at_target)?.len();
        if self.extent.start > self.extent.replaced().end {
            return Err(Error::invalid("the entry is damaged"));
        }

        // A call does not touch the file until its entry is complete.
        let checksums_size = self.checksums_size(entry_size);
        let data_offset = body_offset + checksums_size;
        if entry_size < data_offset.saturating_add(self.data_size()) {
            return Ok(());
        }
        let mut checksums = vec![0; checksums_size as usize];
        entry
            .read_exact_at(&mut checksums, body_offset)
            .map_err(&at_target)?;

        let source = self.source.as_ref().map(Source::open).transpose()?;
        let (input, input_offset) = match &source {
            Some(source) => (source, 0),
            None => (entry, data_offset),
        };

        let new_blocks = BlockReader::new(input, input_offset).map_err(&at_target)?;
        let state = self.target_state(&target.file, &checksums, new_blocks);
        match state.map_err(&at_target)? {
            TargetState::Untouched => Ok(()),
            TargetState::ChangedByAnother => {
                let message = format!("{} has changed since", path.display());
                Err(Error::conflict(message))
            }
            TargetState::Begun => {
                self.redo(input, input_offset, &target.file)
                    .map_err(&at_target)?;
                tracing::info!(file = self.file, "finished a write that was cut off");
                Ok(())
            }
        }
    }

    /// Returns how many bytes of checksums the entry should hold.
    ///
    /// A damaged record could name a huge range. So the blocks are counted only as far as shows
    /// that an entry of `entry_size` bytes is too short for their checksums.
    fn checksums_size(&self, entry_size: u64) -> u64 {
        let replaced = self.extent.replaced();
        let max_length = entry_size.saturating_mul(BLOCK_BYTES);
        let end = replaced.end.min(replaced.start.saturating_add(max_length));

        let blocks = block_lengths(replaced.start..end).count();
        blocks as u64 * CHECKSUM_BYTES as u64
    }

    /// Returns how many new bytes the entry should hold after its checksums.
    fn data_size(&self) -> u64 {
        match self.source {
            Some(_) => 0,
            None => self.extent.end - self.extent.start,
        }
    }

    /// Compares each block of `target` with its old checksum and with the new bytes.
    fn target_state(
        &self,
        target: &File,
        old_checksums: &[u8],
        mut new_blocks: BlockReader,
    ) -> io::Result<TargetState> {
        let extent = self.extent;
        let size = target.metadata()?.len();
        let mut state = if size == extent.old_size {
            TargetState::Untouched
        } else if size == extent.end || (extent.old_size..extent.end).contains(&size) {
            TargetState::Begun
        } else {
            return Ok(TargetState::ChangedByAnother);
        };

        let replaced = block_lengths(extent.replaced());
        // What lies past the old end has no checksum, and so must be new.
        let appended = block_lengths(extent.old_size..size);
        let mut old_checksums = old_checksums.chunks(CHECKSUM_BYTES);
        let mut current_blocks = BlockReader::new(target, extent.start)?;

        for length in replaced.chain(appended) {
            let current = current_blocks.read(length)?;
            let new = new_blocks.read(length)?;

            let is_old = old_checksums.next() == Some(&checksum(current));
            if is_old {
                continue;
            }
            if current != new {
                return Ok(TargetState::ChangedByAnother);
            }
            state = TargetState::Begun;
        }
        Ok(state)
    }

    /// Makes the whole change again, with the new bytes that start at `input_offset` in `input`.
    fn redo(&self, mut input: &File, input_offset: u64, mut target: &File) -> io::Result<()> {
        let Extent { start, end, .. } = self.extent;
        input.seek(SeekFrom::Start(input_offset))?;
        target.seek(SeekFrom::Start(start))?;

        io::copy(&mut input.take(end - start), &mut target)?;
        target.set_len(end)?;
        sync_data(target)
    }
}

impl Source {
    fn new(location: &Location, stat: &Stat) -> Self {
        Self {
            file: Uri::of_file(&location.actual_path()).to_string(),
            etag: stat.etag(),
        }
    }

    /// Opens the source, if it is still the version that was being copied.
    fn open(&self) -> Result<File> {
        let source = RecordedFile::open(&self.file, OFlags::RDONLY)?;
        if source.stat.etag() != self.etag {
            let path = source.location.path.display();
            return Err(Error::conflict(format!(
                "{path}, which was being copied, has changed since"
            )));
        }
        Ok(source.file)
    }
}

impl RecordedFile {
    /// Opens the regular file at `uri`. Its path had no link when it was recorded, so a path that
    /// has one leads to some other file and is refused.
    fn open(uri: &str, access: OFlags) -> Result<Self> {
        let uri = Uri::parse(uri)?;
        let (location, stat) = View::unguarded().follow(uri.as_path())?;
        if location.path != uri.as_path() {
            return Err(Error::conflict(format!("{uri} leads through a link now")));
        }
        location.check_regular(&stat)?;

        let (file, stat) = location.open_file(access)?;
        Ok(Self {
            location,
            file,
            stat,
        })
    }
}
