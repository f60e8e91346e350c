//! A decoder of a Zstandard file, which is a row of frames.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use alcove_guest::root::File;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::zip::max_dictionary_bytes;

/// Whether `start` is that of a frame, or of one that holds no content. `pzstd` writes those.
pub fn has_signature(start: &[u8]) -> bool {
    matches!(
        start,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]
    )
}

pub struct Zstd {
    /// The position in the file of the next compressed byte.
    position: u64,
    decoder: FrameDecoder,
    is_in_frame: bool,
}

impl Zstd {
    pub fn new() -> Self {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_window_size(max_dictionary_bytes());
        Self {
            position: 0,
            decoder,
            is_in_frame: false,
        }
    }

    /// Inflates some bytes into `buffer`, or none at the end of the file.
    pub fn read(&mut self, file: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
        file.seek(SeekFrom::Start(self.position))?;
        let mut count = 0;
        while count == 0 && (self.is_in_frame || !file.fill_buf()?.is_empty()) {
            if !self.is_in_frame {
                self.begin_frame(file)?;
            } else if self.decoder.can_collect() > 0 {
                count = self.decoder.read(buffer)?;
            } else if self.decoder.is_finished() {
                self.end_frame()?;
            } else {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                let decoded = self.decoder.decode_blocks(&mut *file, one_block);
                decoded.map_err(io::Error::other)?;
            }
        }
        self.position = file.stream_position()?;
        Ok(count)
    }

    fn begin_frame(&mut self, file: &mut File) -> io::Result<()> {
        match self.decoder.init(&mut *file) {
            Ok(()) => self.is_in_frame = true,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => file.seek_relative(length.into())?,
            Err(cause) => return Err(io::Error::other(cause)),
        }
        Ok(())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.is_in_frame = false;
        let stated = self.decoder.get_checksum_from_data();
        if stated.is_some() && stated != self.decoder.get_calculated_checksum() {
            return Err(io::Error::other("it does not have its stated checksum"));
        }
        Ok(())
    }
}
