//! Reads of a large compressed member, a part at a time.
//!
//! Compressed content has no way to seek, so each part would have to decompress all that comes
//! before it. To avoid that, the state of the last few reads is kept, and the next part goes on
//! from there.

use std::collections::VecDeque;

use alcove_guest::Result;
use alcove_guest::streaming::{ByteRange, Part};

use super::Decoder;
use crate::archive::read_error;
use crate::index::Entry;
use crate::location::ArchiveFile;

/// The most reads that an instance keeps. Each holds under a MiB, unless it has a large dictionary.
/// One that is dropped starts again from the member's first byte.
const MAX_PAUSED_READS: usize = 16;

/// The most of those that may have a large dictionary.
const MAX_LARGE_READS: usize = 2;

/// One read of a member.
pub struct MemberRead {
    pub file: ArchiveFile,
    pub member_path: String,
    pub entry: Entry,
    pub decoder: Decoder<'static>,
}

/// The reads that may yet go on, with the least recent first.
#[derive(Default)]
pub struct PausedReads(VecDeque<MemberRead>);

impl PausedReads {
    /// Removes and returns the read of this member that is nearest before `offset`, unless the
    /// archive has changed since it began.
    pub fn take(
        &mut self,
        file: &ArchiveFile,
        member_path: &str,
        offset: u64,
    ) -> Option<MemberRead> {
        self.0
            .retain(|read| read.file.path != file.path || read.file.is_same(file));

        let usable = self.0.iter().enumerate().filter(|(_, read)| {
            read.file.path == file.path
                && read.member_path == member_path
                && read.decoder.position() <= offset
        });
        let (index, _) = usable.max_by_key(|(_, read)| read.decoder.position())?;
        self.0.remove(index)
    }

    /// Reads the start of `range`, and keeps `read` if the member has more.
    pub fn advance(&mut self, mut read: MemberRead, range: ByteRange) -> Result<Part> {
        let entry = read.entry;
        let wanted = range.first_part(entry.size);
        let mut data = vec![0; (wanted.end - wanted.start) as usize];
        if !data.is_empty() {
            read.decoder
                .read_at(wanted.start, &mut data)
                .map_err(|cause| read_error(&read.file, &read.member_path, cause))?;
        }

        if read.decoder.position() < entry.size {
            self.keep(read);
        }
        Ok(Part::bytes(entry.metadata(), data))
    }

    fn keep(&mut self, read: MemberRead) {
        self.0.push_back(read);

        let is_large = |read: &MemberRead| read.decoder.has_large_dictionary();
        if self.0.iter().filter(|read| is_large(read)).count() > MAX_LARGE_READS
            && let Some(oldest) = self.0.iter().position(is_large)
        {
            self.0.remove(oldest);
        }
        if self.0.len() > MAX_PAUSED_READS {
            self.0.pop_front();
        }
    }
}
