//! A resource's bytes as JSON text, encoded a piece at a time on the way to the socket.
//!
//! A large read is never held in its encoded form. Only the length of each piece is worked out
//! beforehand, since a frame's header needs it.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurposeConfig, Simd};
use bytes::Bytes;

/// A piece stays in the processor's cache. Its size is a multiple of three, so that the pieces of
/// base64 join up.
const PIECE: usize = 96 * 1024;

/// So many bytes are searched for an escape, and copied, at once.
const LANE: usize = 16;

/// Escapes are counted in runs of this many bytes, whose counts fit in a byte.
const COUNTED_RUN: usize = 14 * LANE;

pub(super) static BASE64: LazyLock<Simd> =
    LazyLock::new(|| Simd::standard(GeneralPurposeConfig::new()));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    /// The bytes are JSON already.
    Verbatim,
    /// The bytes are text, and become the inside of a JSON string.
    Text,
    Base64,
}

pub(super) struct Payload {
    encoding: Encoding,
    bytes: Bytes,
    /// The length of each piece once it is encoded.
    lengths: Vec<usize>,
}

impl Payload {
    pub fn verbatim(json: impl Into<Bytes>) -> Self {
        let bytes = json.into();
        Self {
            encoding: Encoding::Verbatim,
            lengths: bytes.chunks(PIECE).map(<[u8]>::len).collect(),
            bytes,
        }
    }

    pub fn base64(bytes: Vec<u8>) -> Self {
        let encoded_len = |piece: &[u8]| piece.len().div_ceil(3) * 4;
        Self {
            encoding: Encoding::Base64,
            lengths: bytes.chunks(PIECE).map(encoded_len).collect(),
            bytes: bytes.into(),
        }
    }

    /// Encodes as text what is UTF-8 with no zero byte, and anything else as base64.
    pub fn text_or_base64(bytes: Vec<u8>) -> Self {
        if simdutf8::basic::from_utf8(&bytes).is_ok()
            && let Some(lengths) = bytes.chunks(PIECE).map(escaped_len).collect()
        {
            return Self {
                encoding: Encoding::Text,
                lengths,
                bytes: bytes.into(),
            };
        }
        Self::base64(bytes)
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// Returns its length before it is encoded.
    pub fn raw_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn piece_count(&self) -> usize {
        self.lengths.len()
    }

    pub fn encoded_len(&self, pieces: Range<usize>) -> usize {
        self.lengths[pieces].iter().sum()
    }

    /// Appends the encoded form of one piece to `out`.
    pub fn encode_piece(&self, index: usize, out: &mut Vec<u8>) {
        let piece = self.bytes.chunks(PIECE).nth(index).unwrap_or_default();
        let length = self.lengths[index];
        match self.encoding {
            Encoding::Text if length > piece.len() => escape(piece, length, out),
            Encoding::Text | Encoding::Verbatim => out.extend_from_slice(piece),
            Encoding::Base64 => {
                let start = out.len();
                out.resize(start + length, 0);
                // It can fail only for want of room.
                let _ = BASE64.encode_slice(piece, &mut out[start..]);
            }
        }
    }
}

/// Returns the length of `text` inside a JSON string, or `None` if it holds a zero byte.
///
/// The inner loop has no branch, which is why it uses `|` and `&`, so that it is vectorised.
fn escaped_len(text: &[u8]) -> Option<usize> {
    let mut length = text.len();
    let mut least_byte = u8::MAX;
    for run in text.chunks(COUNTED_RUN) {
        // A short escape, such as `\n`, adds one byte. A long one, such as `\u0001`, adds five.
        let mut short = 0u8;
        let mut long = 0u8;
        for &byte in run {
            let has_letter = (byte == b'\n') | (byte == b'\r') | (byte == b'\t');
            short = short.wrapping_add(u8::from(has_letter | (byte == b'"') | (byte == b'\\')));
            long = long.wrapping_add(u8::from((byte < 0x20) & !has_letter));
            least_byte = least_byte.min(byte);
        }
        length += usize::from(short) + 5 * usize::from(long);
    }
    (least_byte > 0).then_some(length)
}

fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// Appends `text` with its escapes, which make it `length` bytes long.
///
/// Copying a whole lane is quicker than copying part of one. So each lane is copied whole, and
/// the output is then cut back to the first byte that needs an escape.
fn escape(mut text: &[u8], length: usize, out: &mut Vec<u8>) {
    out.reserve(length + LANE);
    while let Some(lane) = text.first_chunk::<LANE>() {
        let plain = plain_prefix(lane);
        out.extend_from_slice(lane);
        if plain == LANE {
            text = &text[LANE..];
        } else {
            out.truncate(out.len() - LANE + plain);
            push_escape(lane[plain], out);
            text = &text[plain + 1..];
        }
    }

    for &byte in text {
        if needs_escape(byte) {
            push_escape(byte, out);
        } else {
            out.push(byte);
        }
    }
}

/// Returns how many bytes at the start of `lane` need no escape.
///
/// It tests eight bytes at a time in plain integers. The compiler vectorises a test of each byte in
/// some builds and not in others, and unvectorised that is four times as slow.
fn plain_prefix(lane: &[u8; LANE]) -> usize {
    let lane = u128::from_le_bytes(*lane);
    let low = escape_flags(lane as u64);
    let high = escape_flags((lane >> 64) as u64);
    let flags = u128::from(high) << 64 | u128::from(low);
    flags.trailing_zeros() as usize / 8
}

/// Sets the top bit of the lowest byte of `word` that needs an escape. The bytes above that one may
/// be flagged wrongly.
fn escape_flags(word: u64) -> u64 {
    let in_each_byte = |byte: u8| u64::from_le_bytes([byte; 8]);
    // A byte below `bound` wraps round in the subtraction, and so gains a top bit.
    let below = |word: u64, bound: u8| word.wrapping_sub(in_each_byte(bound)) & !word;
    let equal_to = |byte: u8| below(word ^ in_each_byte(byte), 1);

    (below(word, 0x20) | equal_to(b'"') | equal_to(b'\\')) & in_each_byte(0x80)
}

#[inline(always)]
fn push_escape(byte: u8, out: &mut Vec<u8>) {
    match byte {
        b'\n' => out.extend_from_slice(b"\\n"),
        b'\r' => out.extend_from_slice(b"\\r"),
        b'\t' => out.extend_from_slice(b"\\t"),
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        _ => {
            let hex_digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
            out.extend_from_slice(b"\\u00");
            out.extend_from_slice(&[hex_digit(byte >> 4), hex_digit(byte & 0xf)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_read_back_by_a_json_parser() {
        let mut random = fastrand::Rng::with_seed(7);
        let alphabet: Vec<_> = "aaaaaaaa \"\\\n\r\t\u{1}\u{1f}\u{7f}é😀".chars().collect();
        for length in (0..200).chain([3 * PIECE]) {
            let text: String = (0..length)
                .map(|_| random.choice(&alphabet).unwrap())
                .collect();
            let payload = Payload::text_or_base64(text.clone().into());
            let pieces = 0..payload.piece_count();

            let mut json = b"\"".to_vec();
            for index in pieces.clone() {
                payload.encode_piece(index, &mut json);
            }
            assert_eq!(json.len(), 1 + payload.encoded_len(pieces));
            json.push(b'"');
            assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
        }
    }
}
