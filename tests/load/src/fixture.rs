//! File contents for the workloads. They come from a fixed seed, so every run has the same ones.

use std::io::{self, Write};

use fastrand::Rng;

use crate::call::Content;
use crate::{Result, ensure};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

const SEED: u64 = 1;

/// The tokens that make up most of a generated text.
const WORDS: [&str; 16] = [
    "let",
    "value",
    "=",
    "return",
    "self.items",
    "for",
    "in",
    "if",
    "{",
    "}",
    "count",
    "(index)",
    "match",
    "//",
    "0",
    "result;",
];

/// Returns `size` bytes of UTF-8 that resemble source code: each line has a few characters that
/// JSON must escape, and now and then there is one beyond ASCII.
pub fn text(size: usize) -> Content {
    let mut rng = Rng::with_seed(SEED);
    // The last token may run past `size`.
    let mut text = String::with_capacity(size + 16);
    while text.len() < size {
        let token = match rng.u8(..100) {
            ..10 => "\n    ",
            10..13 => "\"quoted\"",
            13 => "naïve →",
            _ => WORDS[rng.usize(..WORDS.len())],
        };
        text.push_str(token);
        text.push(' ');
    }

    // Cutting inside a character would make the text invalid, so cut before it and pad.
    text.truncate(text.floor_char_boundary(size));
    let padding = std::iter::repeat(b' ');
    text.bytes().chain(padding).take(size).collect()
}

/// Returns `size` random bytes.
pub fn binary(size: usize) -> Content {
    let mut bytes = vec![0; size];
    Rng::with_seed(SEED).fill(&mut bytes);
    bytes.into()
}

/// Random content of any size in little memory: one block of bytes, repeated.
pub struct LargeContent {
    pub size: usize,
    /// The block is here twice, so that a piece that starts anywhere in it is one slice.
    two_blocks: Vec<u8>,
}

impl LargeContent {
    /// The size of the block, and so of the largest piece. It is a prime, so that a chunk that a
    /// server sends in the wrong place does not match.
    const BLOCK_SIZE: usize = 1_048_573;

    pub fn new(size: usize) -> Self {
        Self {
            size,
            two_blocks: binary(Self::BLOCK_SIZE).repeat(2),
        }
    }

    /// Returns the `length` bytes at `offset`.
    pub fn piece(&self, offset: usize, length: usize) -> &[u8] {
        &self.two_blocks[offset % Self::BLOCK_SIZE..][..length]
    }

    /// Writes all of the content, in pieces of a round size, as other programs write files.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        const PIECE_SIZE: usize = 512 * KIB;

        for offset in (0..self.size).step_by(PIECE_SIZE) {
            out.write_all(self.piece(offset, PIECE_SIZE.min(self.size - offset)))?;
        }
        Ok(())
    }

    /// Fails unless `found` is what the content has at `offset`.
    pub fn check_piece(&self, offset: usize, found: &[u8]) -> Result {
        ensure!(
            found == self.piece(offset, found.len()),
            "wrong content after byte {offset}"
        );
        Ok(())
    }

    pub fn check_size(&self, found: usize) -> Result {
        ensure!(found == self.size, "{found} bytes for {}", self.size);
        Ok(())
    }
}
