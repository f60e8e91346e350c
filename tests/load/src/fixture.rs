//! File contents for the workloads. They come from a fixed seed, so every run has the same ones.

use fastrand::Rng;

use crate::call::Content;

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
