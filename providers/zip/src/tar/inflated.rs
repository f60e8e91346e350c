//! A compressed archive as a file that can be sought in.
//!
//! It is inflated in chunks, of which the last few are kept. To go back further, gzip starts from a
//! saved state of its decoder. Zstandard's decoder cannot be saved, so it starts from the beginning.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;

use alcove_guest::memory_limit;
use alcove_guest::root::File;
use lru::LruCache;

use super::check_time;
use super::gzip::{self, Gzip};
use super::zstd::{self, Zstd};

const CHUNK_BYTES: u64 = 256 * 1024;

/// The chunks that are kept may take one part in this many of the provider's memory.
const CHUNKS_MEMORY_FRACTION: u64 = 32;

/// An archive may inflate to this many times the provider's memory. All of it must be inflated once
/// before anything can be listed, and an archive of a few bytes can inflate without end.
const MAX_SIZE_FACTOR: u64 = 4;

/// The most saved states. When there are more, every second one is dropped.
const MAX_CHECKPOINTS: usize = 96;

/// The number of chunks from one saved state to the next, until some have been dropped.
const FIRST_SPACING: u64 = 4;

enum Decoder {
    Gzip(Gzip),
    Zstd(Box<Zstd>),
}

pub struct Inflated {
    file: File,
    position: u64,
    decoder: Decoder,
    /// The number of the chunk that the decoder gives next.
    next_chunk: u64,
    chunks: LruCache<u64, Vec<u8>>,
    /// The state of the decoder at every `spacing` chunks, from the first on.
    checkpoints: Vec<Gzip>,
    spacing: u64,
    /// It is known once the end has been reached.
    size: Option<u64>,
}

impl Inflated {
    /// Returns `None` if `file`, which is at its start, is not compressed.
    pub fn open(file: &mut File) -> io::Result<Option<Self>> {
        let start = file.fill_buf()?;
        let decoder = if start.starts_with(gzip::SIGNATURE) {
            Decoder::Gzip(Gzip::new())
        } else if zstd::has_signature(start) {
            Decoder::Zstd(Box::new(Zstd::new()))
        } else {
            return Ok(None);
        };

        let count = memory_limit() / CHUNKS_MEMORY_FRACTION / CHUNK_BYTES;
        let count = NonZeroUsize::new(count as usize).unwrap_or(NonZeroUsize::MIN);
        Ok(Some(Self {
            file: file.clone(),
            position: 0,
            decoder,
            next_chunk: 0,
            chunks: LruCache::new(count),
            checkpoints: Vec::new(),
            spacing: FIRST_SPACING,
            size: None,
        }))
    }

    /// Returns about how many bytes it holds at most. A decoder keeps no more than it has inflated.
    pub fn weight(&self) -> u64 {
        2 * self.size.unwrap_or(u64::MAX / 4)
    }

    /// Returns a chunk. One that is short or empty is at the end, or past it.
    fn chunk(&mut self, number: u64) -> io::Result<&[u8]> {
        if number.saturating_mul(CHUNK_BYTES) > memory_limit().saturating_mul(MAX_SIZE_FACTOR) {
            return Err(io::Error::other(format!(
                "it inflates to more than {MAX_SIZE_FACTOR} times limits.memory"
            )));
        }
        if !self.chunks.contains(&number) && !self.is_past_end(number) {
            self.move_near(number);
            while self.next_chunk <= number && !self.is_past_end(self.next_chunk) {
                check_time()?;
                self.inflate_chunk()?;
            }
        }
        Ok(self.chunks.get(&number).map_or(&[], Vec::as_slice))
    }

    fn is_past_end(&self, number: u64) -> bool {
        self.size.is_some_and(|size| number * CHUNK_BYTES >= size)
    }

    /// Puts the decoder as close before a chunk as it can be put.
    fn move_near(&mut self, number: u64) {
        let is_ahead = self.next_chunk > number;
        let Some(last) = self.checkpoints.len().checked_sub(1) else {
            if is_ahead {
                self.decoder = Decoder::Zstd(Box::new(Zstd::new()));
                self.next_chunk = 0;
            }
            return;
        };

        let index = (number / self.spacing).min(last as u64);
        if is_ahead || index * self.spacing > self.next_chunk {
            self.decoder = Decoder::Gzip(self.checkpoints[index as usize].clone());
            self.next_chunk = index * self.spacing;
        }
    }

    fn inflate_chunk(&mut self) -> io::Result<()> {
        self.save_checkpoint();
        let number = self.next_chunk;
        // If this fails, the decoder is in the middle of a chunk, and must not go on from there.
        self.next_chunk = u64::MAX;

        let mut chunk = vec![0; CHUNK_BYTES as usize];
        let mut length = 0;
        while length < chunk.len() {
            let count = match &mut self.decoder {
                Decoder::Gzip(gzip) => gzip.read(&mut self.file, &mut chunk[length..])?,
                Decoder::Zstd(zstd) => zstd.read(&mut self.file, &mut chunk[length..])?,
            };
            if count == 0 {
                self.size = Some(number * CHUNK_BYTES + length as u64);
                break;
            }
            length += count;
        }

        chunk.truncate(length);
        chunk.shrink_to_fit();
        self.chunks.put(number, chunk);
        self.next_chunk = number + 1;
        Ok(())
    }

    fn save_checkpoint(&mut self) {
        let is_due = self.next_chunk == self.checkpoints.len() as u64 * self.spacing;
        if let Decoder::Gzip(gzip) = &self.decoder
            && is_due
        {
            self.checkpoints.push(gzip.clone());
        }
        if self.checkpoints.len() > MAX_CHECKPOINTS {
            self.checkpoints = self.checkpoints.drain(..).step_by(2).collect();
            self.spacing *= 2;
        }
    }

    fn find_size(&mut self) -> io::Result<u64> {
        loop {
            match self.size {
                Some(size) => return Ok(size),
                None => self.chunk(self.next_chunk)?,
            };
        }
    }
}

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset = (self.position % CHUNK_BYTES) as usize;
        let chunk = self.chunk(self.position / CHUNK_BYTES)?;
        let count = chunk.get(offset..).unwrap_or_default().read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Inflated {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.find_size()?.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
