//! A decoder of gzip whose state can be saved, which that of `flate2` cannot.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use alcove_guest::root::File;
use crc32fast::Hasher;
use flate2::bufread::GzDecoder;
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};

pub const SIGNATURE: &[u8] = b"\x1f\x8b";

#[derive(Clone)]
pub struct Gzip {
    /// The position in the file of the next compressed byte.
    position: u64,
    /// A file is a row of streams, and this is `None` between two of them.
    stream: Option<(Box<InflateState>, Hasher)>,
}

impl Gzip {
    pub fn new() -> Self {
        Self {
            position: 0,
            stream: None,
        }
    }

    /// Inflates some bytes into `buffer`, or none at the end of the file.
    pub fn read(&mut self, file: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
        file.seek(SeekFrom::Start(self.position))?;
        let mut count = 0;
        while count == 0 && (self.stream.is_some() || self.begin_stream(file)?) {
            count = self.advance(file, buffer)?;
        }
        self.position = file.stream_position()?;
        Ok(count)
    }

    /// Returns whether there is another stream. Anything else after the last is ignored, as by `gzip`.
    fn begin_stream(&mut self, file: &mut File) -> io::Result<bool> {
        if file.fill_buf()?.first() != SIGNATURE.first() {
            return Ok(false);
        }
        // The library reads the header as it is made, and leaves the file at the deflated bytes.
        let mut header_reader = GzDecoder::new(file);
        if header_reader.header().is_none() {
            header_reader.read_exact(&mut [0])?;
            return Err(io::Error::other("a header of gzip cannot be read"));
        }
        self.stream = Some((InflateState::new_boxed(DataFormat::Raw), Hasher::new()));
        Ok(true)
    }

    fn advance(&mut self, file: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
        let Some((state, checksum)) = &mut self.stream else {
            return Ok(0);
        };
        let input = file.fill_buf()?;
        if input.is_empty() {
            return Err(io::Error::other("it is cut short"));
        }
        let step = inflate(state, input, buffer, MZFlush::None);
        file.consume(step.bytes_consumed);
        checksum.update(&buffer[..step.bytes_written]);

        let Ok(status) = step.status else {
            return Err(io::Error::other("its compressed bytes are damaged"));
        };
        if status == MZStatus::StreamEnd {
            // A stream ends with the checksum of its content, and then its size.
            let mut trailer = [0; 8];
            file.read_exact(&mut trailer)?;
            if !trailer.starts_with(&checksum.clone().finalize().to_le_bytes()) {
                return Err(io::Error::other("it does not have its stated checksum"));
            }
            self.stream = None;
        }
        Ok(step.bytes_written)
    }
}
