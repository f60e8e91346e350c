//! Reads as much of a file as a tool needs, and tells what kind of content it is.

use alcove_core::resource::{ByteRange, ByteStream, Error, Metadata, Reason, Result};
use alcove_core::units::Size;
use encoding_rs::{Encoding, UTF_8};
use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};

use crate::backend::Backend;
use crate::spelling;
use crate::tools::advised;

/// The largest file that a tool holds whole: to edit it, to decode it, or to copy it.
pub(crate) const MAX_WHOLE_BYTES: usize = 16 << 20;

/// The bytes at the start of a file that decide its format.
pub(crate) const SAMPLE_BYTES: usize = 64 * 1024;

/// A file that is held whole is also held decoded, changed, and encoded for its answer.
const COPIES: usize = 5;

/// The bytes of a digest that a version has. A model must copy it, so it is short.
const VERSION_BYTES: usize = 6;

/// The most bytes that JSON makes of a control character, as in `\u0001`.
const ESCAPE_BYTES: usize = 6;

/// The images that models take. An image of any other type can end a conversation with an error.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// What a file's bytes are, whatever its name says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    /// It is UTF-8, perhaps with stray bytes, or UTF-16 with a byte order mark.
    Text(&'static Encoding),
    Image(&'static str),
    /// It has the media type, where the bytes show one.
    Binary(Option<&'static str>),
}

impl Format {
    pub fn of(content: &[u8]) -> Self {
        let sample = &content[..content.len().min(SAMPLE_BYTES)];
        // UTF-32 has a mark that begins as UTF-16's does.
        if let Some((encoding, length)) = Encoding::for_bom(sample)
            && !sample[length..].starts_with(&[0, 0])
        {
            return Self::Text(encoding);
        }

        // Many signatures are so short that a text can begin with one, and few other files lack a
        // zero.
        if memchr::memchr(0, sample).is_none() && !infer::archive::is_pdf(sample) {
            return Self::Text(UTF_8);
        }

        let known = infer::get(sample).filter(|it| it.matcher_type() != infer::MatcherType::Text);
        match known.map(|it| it.mime_type()) {
            Some(media_type) if IMAGE_TYPES.contains(&media_type) => Self::Image(media_type),
            media_type => Self::Binary(media_type),
        }
    }
}

/// An open file, and the bytes that have been read of it.
pub(crate) struct OpenFile {
    pub metadata: Metadata,
    pub data: Vec<u8>,
    /// It is `None` once the file has ended.
    rest: Option<ByteStream>,
}

impl OpenFile {
    /// Opens a file from `offset` on, and reads a sample of it.
    pub async fn open(backend: &dyn Backend, uri: &str, offset: u64) -> Result<Self> {
        let length = None;
        let download = backend.open(uri, ByteRange { offset, length }).await?;
        let mut file = Self {
            metadata: download.metadata,
            data: Vec::new(),
            rest: Some(download.body),
        };
        file.fill(SAMPLE_BYTES).await?;
        Ok(file)
    }

    /// Reads on until it has more than `bytes`, or the file has ended.
    pub async fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.data.len() <= bytes
            && let Some(rest) = &mut self.rest
        {
            match rest.try_next().await? {
                Some(chunk) => self.data.extend_from_slice(&chunk),
                None => self.rest = None,
            }
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.rest.is_none()
    }

    /// Reads all of the file, or fails as "too large" if it has more than `max_bytes`.
    pub async fn read_to_end(&mut self, backend: &dyn Backend, max_bytes: usize) -> Result<()> {
        let expected = self.metadata.size.unwrap_or(max_bytes as u64);
        if expected <= max_bytes as u64 {
            backend.make_room(COPIES * expected as usize).await?;
            self.fill(max_bytes).await?;
        }
        if self.has_ended() && self.data.len() <= max_bytes {
            return Ok(());
        }
        let uri = &self.metadata.uri;
        let message = format!("{uri} is larger than {}", Size(max_bytes as u64));
        Err(Error::invalid(message).with_reason(Reason::TooLarge))
    }
}

/// Returns the bytes that a text takes once JSON has escaped it.
pub(crate) fn json_bytes(text: &str) -> usize {
    let encoded_size = |byte| match byte {
        b'\n' | b'\r' | b'\t' | b'"' | b'\\' => 2,
        ..b' ' => ESCAPE_BYTES,
        _ => 1,
    };
    text.bytes().map(encoded_size).sum()
}

/// Returns the version that a model is shown. An etag is long, has quotes, and is a provider's text.
pub(crate) fn version_of(metadata: &Metadata) -> Option<String> {
    let digest = Sha256::digest(metadata.etag.as_ref()?);
    Some(hex::encode(&digest[..VERSION_BYTES]))
}

/// Returns the etag on which a change must be conditional. It fails if the resource has none, or is
/// not at the `wanted` version.
pub(crate) fn etag_to_match(metadata: &Metadata, wanted: Option<&str>) -> Result<String> {
    let uri = spelling::uri(&metadata.uri);
    let Some(etag) = &metadata.etag else {
        return Err(advised(format!(
            "{uri} has no versions, so a change could undo somebody else's unnoticed. To replace it \
             all the same, call ahp_write without `version`"
        )));
    };
    match wanted {
        Some(wanted) if wanted != etag && version_of(metadata).as_deref() != Some(wanted) => Err(
            Error::conflict(format!("{uri} has changed since that version")),
        ),
        _ => Ok(etag.clone()),
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::UTF_16LE;

    use super::*;

    #[test]
    fn the_bytes_decide_the_format() {
        let cases: [(&[u8], Format); 12] = [
            (b"", Format::Text(UTF_8)),
            (b"GIF89a is a format", Format::Text(UTF_8)),
            (b"caf\xe9", Format::Text(UTF_8)),
            (b"GIF files are caf\xe9", Format::Text(UTF_8)),
            (b"BMW;M\xfcnchen", Format::Text(UTF_8)),
            (b"%PDF-1.4\n%\xe2", Format::Binary(Some("application/pdf"))),
            (b"<?xml version='1.0'?>caf\xe9", Format::Text(UTF_8)),
            (b"\xff\xfea\0", Format::Text(UTF_16LE)),
            (b"\xff\xfe\0\0a\0\0\0", Format::Binary(None)),
            (b"\x89PNG\r\n\x1a\n\0", Format::Image("image/png")),
            (b"BM\0\0\0\0", Format::Binary(Some("image/bmp"))),
            (b"a\0b", Format::Binary(None)),
        ];
        for (content, format) in cases {
            assert_eq!(Format::of(content), format, "{}", content.escape_ascii());
        }
    }
}
