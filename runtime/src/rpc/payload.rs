//! A resource's bytes as JSON text, encoded a piece at a time on the way to the socket.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurposeConfig, Simd};

/// A multiple of three, so that the pieces of base64 join up. It stays in the processor's cache.
const PIECE: usize = 96 * 1024;
/// Bytes that are looked at together, in vector instructions.
const LANE: usize = 32;

pub(super) static BASE64: LazyLock<Simd> =
    LazyLock::new(|| Simd::standard(GeneralPurposeConfig::new()));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    /// It is JSON already.
    Verbatim,
    /// The inside of a JSON string.
    Text,
    Base64,
}

pub(super) struct Payload {
    pub encoding: Encoding,
    bytes: Vec<u8>,
    /// Of each piece, once it is encoded.
    pub lengths: Vec<usize>,
}

impl Payload {
    pub fn verbatim(json: Vec<u8>) -> Self {
        Self {
            encoding: Encoding::Verbatim,
            lengths: json.chunks(PIECE).map(<[u8]>::len).collect(),
            bytes: json,
        }
    }

    /// Text if it is UTF-8 with no zero byte, and base64 was not asked for.
    pub fn of_content(bytes: Vec<u8>, wants_base64: bool) -> Self {
        let as_text = || {
            simdutf8::basic::from_utf8(&bytes)
                .ok()
                .and_then(|_| bytes.chunks(PIECE).map(escaped_length).collect())
        };
        match if wants_base64 { None } else { as_text() } {
            Some(lengths) => Self {
                encoding: Encoding::Text,
                lengths,
                bytes,
            },
            None => Self {
                encoding: Encoding::Base64,
                lengths: bytes
                    .chunks(PIECE)
                    .map(|piece| piece.len().div_ceil(3) * 4)
                    .collect(),
                bytes,
            },
        }
    }

    /// Before it is encoded.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn encode_piece(&self, index: usize, out: &mut Vec<u8>) {
        let (piece, start) = (
            self.bytes.chunks(PIECE).nth(index).unwrap_or_default(),
            out.len(),
        );
        match self.encoding {
            Encoding::Text if self.lengths[index] > piece.len() => {
                escape(piece, self.lengths[index], out)
            }
            Encoding::Verbatim | Encoding::Text => out.extend_from_slice(piece),
            Encoding::Base64 => {
                out.resize(start + self.lengths[index], 0);
                // It fails only for want of room.
                let _ = BASE64.encode_slice(piece, &mut out[start..]);
            }
        }
    }
}

/// None if it holds a zero byte. Written without branches, so that it is vectorised.
fn escaped_length(text: &[u8]) -> Option<usize> {
    let (mut length, mut least) = (text.len(), u8::MAX);
    // Short enough for its counts to fit a byte.
    for run in text.chunks(7 * LANE) {
        let (mut short, mut long) = (0u8, 0u8);
        for &byte in run {
            let has_letter = (byte == b'\n') | (byte == b'\r') | (byte == b'\t');
            short = short.wrapping_add(u8::from(has_letter | (byte == b'"') | (byte == b'\\')));
            long = long.wrapping_add(u8::from((byte < 0x20) & !has_letter));
            least = least.min(byte);
        }
        length += usize::from(short) + 5 * usize::from(long);
    }
    (least > 0).then_some(length)
}

fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// Copies a lane at a time, and steps back to the first byte in it that needs an escape.
fn escape(mut text: &[u8], length: usize, out: &mut Vec<u8>) {
    const HALF: usize = LANE / 2;
    out.reserve(length + HALF);
    while !text.is_empty() {
        let plain = match text.first_chunk::<HALF>() {
            Some(lane) => {
                let plain =
                    u128::from_le_bytes(lane.map(|byte| u8::from(is_special(byte)).wrapping_neg()))
                        .trailing_zeros() as usize
                        / 8;
                out.extend_from_slice(lane);
                if plain == HALF {
                    text = &text[HALF..];
                    continue;
                }
                out.truncate(out.len() - HALF + plain);
                plain
            }
            None => text
                .iter()
                .take_while(|&&byte| !is_special(byte))
                .inspect(|&&byte| out.push(byte))
                .count(),
        };
        match text.get(plain) {
            Some(b'\n') => out.extend_from_slice(b"\\n"),
            Some(b'\r') => out.extend_from_slice(b"\\r"),
            Some(b'\t') => out.extend_from_slice(b"\\t"),
            Some(&byte @ (b'"' | b'\\')) => out.extend_from_slice(&[b'\\', byte]),
            Some(&byte) => out.extend_from_slice(&[
                b'\\',
                b'u',
                b'0',
                b'0',
                b'0' + (byte >> 4),
                b"0123456789abcdef"[usize::from(byte & 15)],
            ]),
            None => return,
        }
        text = &text[plain + 1..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_read_back_by_a_json_parser() {
        let mut random = fastrand::Rng::with_seed(7);
        for length in (0..200).chain([3 * PIECE]) {
            let text: String = (0..length)
                .map(|_| {
                    random
                        .choice(
                            "aaaaaaaa \"\\\n\r\t\u{1}\u{1f}\u{7f}é😀"
                                .chars()
                                .collect::<Vec<_>>(),
                        )
                        .unwrap()
                })
                .collect();
            let (payload, mut json) = (
                Payload::of_content(text.clone().into(), false),
                b"\"".to_vec(),
            );
            (0..payload.lengths.len()).for_each(|index| payload.encode_piece(index, &mut json));
            assert_eq!(json.len(), 1 + payload.lengths.iter().sum::<usize>());
            json.push(b'"');
            assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
        }
    }
}
