//! Ranges of a blob of any size.
//!
//! Compressed content has no way to seek, so each part would have to inflate all that comes before
//! it. To avoid that, the last few reads are kept, and the next part goes on from there.

use std::io::{self, Read};

use alcove_guest::Result;
use alcove_guest::streaming::{ByteRange, Part};
use gix_hash::ObjectId;
use gix_object::Kind as ObjectKind;

use crate::objects::{ObjectReader, Objects};

/// The most reads that are kept. One that is dropped starts again from the blob's first byte.
const MAX_PAUSED_READS: usize = 8;

/// The reads that may yet go on, with the least recent first.
#[derive(Default)]
pub struct LargeBlobs(Vec<ObjectReader>);

impl LargeBlobs {
    /// Returns the size of a blob, and the first part of `range`.
    pub fn read(
        &mut self,
        objects: &mut Objects,
        id: ObjectId,
        range: ByteRange,
    ) -> Result<(u64, Vec<u8>)> {
        let can_go_on = |read: &ObjectReader| read.id == id && read.position <= range.offset;
        let mut reader = match self.0.iter().rposition(can_go_on) {
            Some(index) => self.0.remove(index),
            None => objects.open_object(id, ObjectKind::Blob)?,
        };

        let size = reader.size;
        let wanted = range.first_part(size);
        let mut data = vec![0; (wanted.end - wanted.start) as usize];
        if !data.is_empty() {
            let distance = wanted.start - reader.position;
            io::copy(&mut reader.by_ref().take(distance), &mut io::sink())?;
            reader.read_exact(&mut data)?;
        }

        if size <= Part::MAX_BYTES {
            // A small blob is read to its end, so that it is checked whatever the range.
            io::copy(&mut reader, &mut io::sink())?;
        } else if reader.position < size {
            self.keep(reader);
        }
        Ok((size, data))
    }

    fn keep(&mut self, reader: ObjectReader) {
        // A blob that was made from a delta is whole in memory, so only one such is kept.
        if reader.is_in_memory {
            self.0.retain(|other| !other.is_in_memory);
        }
        if self.0.len() == MAX_PAUSED_READS {
            self.0.remove(0);
        }
        self.0.push(reader);
    }
}
