//! Goes through a file's bytes and its text side by side.

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// Returns a file's text, and whether any stray bytes were replaced in it.
pub(super) fn text_of(content: &[u8], encoding: &'static Encoding) -> (String, bool) {
    let (decoded, has_strays) = encoding.decode_with_bom_removal(content);
    (decoded.replace("\r\n", "\n"), has_strays)
}

/// Adds `text` to `content`. `encoding_rs` decodes UTF-16, but does not encode it.
pub(crate) fn encode(text: &str, encoding: &'static Encoding, content: &mut Vec<u8>) {
    if encoding == UTF_8 {
        content.extend_from_slice(text.as_bytes());
    } else if encoding == UTF_16BE {
        content.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
    } else {
        content.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    }
}

/// What is left of a file, both as its bytes and as the text that [`text_of`] makes of them.
#[derive(Clone)]
pub(super) struct Source<'a> {
    bytes: &'a [u8],
    text: &'a str,
    encoding: &'static Encoding,
    /// A carriage return in the file's encoding.
    carriage_return: Vec<u8>,
    /// The ending of the last line that was taken.
    last_ending: &'static str,
}

impl<'a> Source<'a> {
    pub fn new(bytes: &'a [u8], text: &'a str, encoding: &'static Encoding) -> Self {
        let mut carriage_return = Vec::new();
        encode("\r", encoding, &mut carriage_return);
        Self {
            bytes,
            text,
            encoding,
            carriage_return,
            last_ending: "\n",
        }
    }

    /// Takes the byte order mark, which may be empty. It must be taken first.
    pub fn byte_order_mark(&mut self) -> &'a [u8] {
        let length = Encoding::for_bom(self.bytes).map_or(0, |(_, length)| length);
        let (mark, rest) = self.bytes.split_at(length);
        self.bytes = rest;
        mark
    }

    /// Takes the next `length` bytes of the text, and returns the file's bytes behind them.
    pub fn take(&mut self, length: usize) -> &'a [u8] {
        let (text, rest) = self.text.split_at(length);
        self.text = rest;

        let before = self.bytes;
        for character in text.chars() {
            if character == '\n' {
                self.take_carriage_return();
            }
            // The last byte of UTF-16 may be half of a unit.
            let width = self.width_of(character).min(self.bytes.len());
            self.bytes = &self.bytes[width..];
        }
        &before[..before.len() - self.bytes.len()]
    }

    pub fn rest(self) -> &'a [u8] {
        self.bytes
    }

    /// Returns the ending of the line that it is in, or of the one before if that has none.
    pub fn line_ending(&self) -> &'static str {
        let mut ahead = self.clone();
        if let Some(newline) = self.text.find('\n') {
            ahead.take(newline + 1);
        }
        ahead.last_ending
    }

    fn take_carriage_return(&mut self) {
        self.last_ending = "\n";
        if let Some(rest) = self.bytes.strip_prefix(self.carriage_return.as_slice()) {
            self.bytes = rest;
            self.last_ending = "\r\n";
        }
    }

    /// Returns how many of the next bytes were decoded as `character`.
    fn width_of(&self, character: char) -> usize {
        if self.encoding != UTF_8 {
            return 2 * character.len_utf16();
        }
        if character == char::REPLACEMENT_CHARACTER
            && let Some(chunk) = self.bytes[..self.bytes.len().min(4)].utf8_chunks().next()
            && chunk.valid().is_empty()
        {
            return chunk.invalid().len();
        }
        character.len_utf8()
    }
}
