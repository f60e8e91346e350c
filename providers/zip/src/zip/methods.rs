//! Decompressing a member, by whichever method it was written with.

use std::io::{self, BufRead, Read};

use ::zip::CompressionMethod as Method;
use alcove_guest::memory_limit;
use bzip2::bufread::BzDecoder;
use deflate64::Deflate64Decoder;
use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use lzma_rust2::{LzmaReader, XzReader};
use ruzstd::decoding::StreamingDecoder;

use super::Packed;

/// The bytes that a decoder reads. They are boxed so that each method is compiled only once.
type Compressed<'a> = io::Take<Box<dyn BufRead + 'a>>;

/// One pass over a member's content, which checks its size and its checksum at the end.
pub struct Decoder<'a> {
    entry: Packed,
    content: CrcReader<Box<dyn Read + 'a>>,
    /// The number of bytes that have been decompressed.
    position: u64,
}

impl<'a> Decoder<'a> {
    /// Starts on a `file` that is at the beginning of the member's content.
    pub fn new(file: Box<dyn BufRead + 'a>, entry: Packed) -> io::Result<Self> {
        let compressed = file.take(entry.compressed_size);
        let content: Box<dyn Read + 'a> = match entry.method {
            Method::STORE => Box::new(compressed),
            // Some programs name a method for an empty file, and write no stream.
            _ if entry.compressed_size == 0 => Box::new(compressed),
            Method::DEFLATE => Box::new(DeflateDecoder::new(compressed)),
            Method::DEFLATE64 => Box::new(Deflate64Decoder::with_buffer(compressed)),
            Method::BZIP2 => Box::new(BzDecoder::new(compressed)),
            Method::LZMA => Box::new(lzma(compressed, entry.size)?),
            Method::XZ => {
                let limit_kib = u32::try_from(max_dictionary_bytes() / 1024).unwrap_or(u32::MAX);
                let allow_multiple_streams = false;
                let reader = XzReader::new_mem_limit(compressed, allow_multiple_streams, limit_kib);
                Box::new(reader)
            }
            Method::ZSTD => {
                let limit = max_dictionary_bytes();
                let reader = StreamingDecoder::new_with_max_window_size(compressed, limit);
                Box::new(reader.map_err(io::Error::other)?)
            }
            _ => {
                return Err(io::Error::other(
                    "its method is none of Deflate, Deflate64, bzip2, LZMA, xz and Zstandard",
                ));
            }
        };
        Ok(Self {
            entry,
            content: CrcReader::new(content),
            position: 0,
        })
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Returns whether it may hold many MiB.
    pub fn has_large_dictionary(&self) -> bool {
        !matches!(self.entry.method, Method::DEFLATE | Method::DEFLATE64)
    }

    /// Fills `data` from `offset` on, which must not be before the position.
    pub fn read_at(&mut self, offset: u64, data: &mut [u8]) -> io::Result<()> {
        let mut skipped = (&mut self.content).take(offset - self.position);
        io::copy(&mut skipped, &mut io::sink())?;
        self.content.read_exact(data)?;
        self.position = offset + data.len() as u64;

        if self.position == self.entry.size {
            let has_more = self.content.read(&mut [0])? > 0;
            if has_more || self.content.crc().sum() != self.entry.checksum {
                return Err(io::Error::other(
                    "it does not inflate to its stated size and checksum",
                ));
            }
        }
        Ok(())
    }
}

/// Returns the most that a method may ask to keep of what it has decompressed. It must leave room
/// for the content.
pub fn max_dictionary_bytes() -> u64 {
    memory_limit() / 2
}

/// Reads the header that zip puts before an LZMA stream, and returns the reader of that stream.
fn lzma(mut compressed: Compressed<'_>, size: u64) -> io::Result<LzmaReader<Compressed<'_>>> {
    // The first four bytes are the version of the writer and the length of the other five.
    let mut header = [0; 9];
    compressed.read_exact(&mut header)?;
    let [_, _, _, _, properties, dictionary @ ..] = header;

    // No reference can reach further back than the content is long.
    let dictionary = u32::from_le_bytes(dictionary).min(size.try_into().unwrap_or(u32::MAX));
    if u64::from(dictionary) > max_dictionary_bytes() {
        return Err(io::Error::other(
            "its dictionary is past half of limits.memory",
        ));
    }
    LzmaReader::new_with_props(compressed, size, properties, dictionary, None)
}
