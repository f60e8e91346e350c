//! Reads of a large compressed member, a part at a time.
//!
//! Deflate has no way to seek, so each part would have to inflate all that comes before it. To
//! avoid that, the state of the last few reads is kept, and the next part goes on from there.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::{Path, PathBuf};

use alcove_guest::streaming::{ByteRange, Part};
use alcove_guest::{Metadata, Result};
use flate2::CrcReader;
use flate2::read::DeflateDecoder;

use crate::archive::{Extent, damaged};

/// The most reads that an instance keeps. Each holds an open file and about 80 KiB. One that is
/// dropped starts again from the member's first byte.
const MAX_PAUSED_READS: usize = 16;

/// The reads that may yet go on, with the least recent first.
#[derive(Default)]
pub struct PausedReads(VecDeque<Inflater>);

impl PausedReads {
    /// Removes and returns the read of this member that is nearest before `offset`, unless the
    /// archive has changed since it began.
    pub fn take(&mut self, archive: &Path, member_path: &str, offset: u64) -> Option<Inflater> {
        let usable = self.0.iter().enumerate().filter(|(_, inflater)| {
            inflater.archive == archive
                && inflater.member_path == member_path
                && inflater.position <= offset
        });
        let (index, _) = usable.max_by_key(|(_, inflater)| inflater.position)?;

        let inflater = self.0.remove(index)?;
        inflater.extent.version.is_of(archive).then_some(inflater)
    }

    /// Reads the start of `range`, and keeps `inflater` if the member has more.
    pub fn advance(&mut self, mut inflater: Inflater, range: ByteRange) -> Result<Part> {
        let data = inflater
            .read(range)
            .map_err(|cause| damaged(&inflater.archive, cause))?;
        let part = Part::bytes(inflater.metadata.clone(), data);

        if inflater.position < inflater.extent.size {
            if self.0.len() == MAX_PAUSED_READS {
                self.0.pop_front();
            }
            self.0.push_back(inflater);
        }
        Ok(part)
    }
}

/// One pass over a member. It has its own file, so it does not need the archive's index again.
pub struct Inflater {
    archive: PathBuf,
    member_path: String,
    metadata: Metadata,
    extent: Extent,
    reader: CrcReader<DeflateDecoder<Take<File>>>,
    /// The number of bytes that have been inflated.
    position: u64,
}

impl Inflater {
    pub fn new(
        archive: &Path,
        member_path: &str,
        metadata: Metadata,
        extent: Extent,
    ) -> Result<Self> {
        let mut file = File::open(archive)?;
        extent.version.require_of(archive)?;
        file.seek(SeekFrom::Start(extent.start))?;
        let compressed = file.take(extent.compressed_size);

        Ok(Self {
            archive: archive.to_owned(),
            member_path: member_path.to_owned(),
            metadata,
            extent,
            reader: CrcReader::new(DeflateDecoder::new(compressed)),
            position: 0,
        })
    }

    /// Returns the start of `range`, which must not begin before the position.
    fn read(&mut self, range: ByteRange) -> io::Result<Vec<u8>> {
        let wanted = range.first_part(self.extent.size);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }

        let mut skipped = (&mut self.reader).take(wanted.start - self.position);
        io::copy(&mut skipped, &mut io::sink())?;
        let mut data = vec![0; (wanted.end - wanted.start) as usize];
        self.reader.read_exact(&mut data)?;
        self.position = wanted.end;

        if self.position == self.extent.size {
            self.check_end()?;
        }
        Ok(data)
    }

    /// Fails unless the member ends here, with the checksum that the archive states.
    fn check_end(&mut self) -> io::Result<()> {
        let has_more = self.reader.read(&mut [0])? > 0;
        if has_more || self.reader.crc().sum() != self.extent.checksum {
            return Err(io::Error::other(format!(
                "{} does not inflate to its stated size and checksum",
                self.member_path
            )));
        }
        Ok(())
    }
}
