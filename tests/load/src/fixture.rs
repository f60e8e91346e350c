//! Contents that are the same in every run.

use crate::call::Bytes;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Like source code: a few escapes on each line, and now and then a character beyond ASCII.
pub fn text(size: usize) -> Bytes {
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
    let (mut random, mut text) = (
        fastrand::Rng::with_seed(1),
        String::with_capacity(size + 16),
    );
    while text.len() < size {
        text.push_str(match random.u8(..100) {
            ..10 => "\n    ",
            10..13 => "\"quoted\"",
            13 => "naïve →",
            _ => WORDS[random.usize(..WORDS.len())],
        });
        text.push(' ');
    }
    text.truncate(text.floor_char_boundary(size));
    text.bytes()
        .chain(std::iter::repeat(b' '))
        .take(size)
        .collect()
}

pub fn binary(size: usize) -> Bytes {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.into()
}
