//! `ahp_resource`, which reads one page of a text, or an image. It holds no more of a text in UTF-8
//! than that page, however large the file is.

use std::num::NonZero;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::units::Size;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr_iter, memrchr};
use rmcp::model::ContentBlock;
use serde::Deserialize;

use super::answer::{Answer, MAX_PAGE_BYTES};
use crate::backend::{Backend, on_thread};
use crate::content::{Format, MAX_WHOLE_BYTES, OpenFile, json_bytes, version_of};

/// The largest image. In base64 it stays under the 5 MB that models take.
const MAX_IMAGE_BYTES: usize = 3_700_000;

/// The most bytes that are read in order to find a line.
const MAX_SKIPPED_BYTES: u64 = 1 << 30;

/// The most bytes of UTF-8 that follow the first of a character.
const MAX_CONTINUATION: usize = 3;

/// The bytes of the `�` that a stray byte becomes.
const REPLACEMENT_BYTES: usize = 3;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Deserialize)]
pub(super) struct Arguments {
    uri: String,
    #[serde(default)]
    offset: u64,
    line: Option<NonZero<u64>>,
    lines: Option<NonZero<usize>>,
}

pub(super) async fn read(backend: &dyn Backend, arguments: Arguments) -> Result<Answer> {
    if arguments.offset > 0 && arguments.line.is_some() {
        return Err(Error::invalid("give `line` or `offset`, and not both"));
    }

    let mut file = OpenFile::open(backend, &arguments.uri, 0).await?;
    let mut remark = None;
    match Format::of(&file.data) {
        Format::Image(media_type) => return image(backend, file, media_type).await,
        Format::Binary(media_type) => return Ok(described(&file, media_type, "It is not text")),
        Format::Text(encoding) if encoding != UTF_8 => {
            file.read_to_end(backend, MAX_WHOLE_BYTES).await?;
            file = on_thread(backend, move || Ok(as_utf8(file, encoding))).await?;
            remark = Some("It is in UTF-16, which ahp_edit keeps and a whole write does not.");
        }
        Format::Text(_) => {}
    }

    let mut text = Text {
        file,
        offset: 0,
        line: Some(1),
    };
    if arguments.offset > 0 {
        text.seek(backend, &arguments.uri, arguments.offset).await?;
    } else if let Some(line) = arguments.line {
        text.seek_line(line.get()).await?;
    }
    text.file.fill(MAX_PAGE_BYTES).await?;
    Ok(text.page(&arguments, remark))
}

async fn image(backend: &dyn Backend, mut file: OpenFile, media_type: &str) -> Result<Answer> {
    match file.read_to_end(backend, MAX_IMAGE_BYTES).await {
        Err(error) if error.reason() == Some(Reason::TooLarge) => {
            let why = "An image is shown only up to 3.7 MB";
            return Ok(described(&file, Some(media_type), why));
        }
        outcome => outcome?,
    }
    let block = ContentBlock::image(STANDARD.encode(&file.data), media_type);
    Ok(Answer::new(block).version(version_of(&file.metadata)))
}

fn described(file: &OpenFile, media_type: Option<&str>, why: &str) -> Answer {
    let what = media_type.unwrap_or("binary data");
    let size = match file.metadata.size {
        Some(size) => format!(", {size} bytes"),
        None => String::new(),
    };
    let text = format!("[This file holds {what}{size}. {why}, so its content is not shown.]");
    Answer::text(text).version(version_of(&file.metadata))
}

/// Returns a whole file as if it had been saved in UTF-8. Offsets then count the bytes of that.
fn as_utf8(mut file: OpenFile, encoding: &'static Encoding) -> OpenFile {
    let (text, _) = encoding.decode_with_bom_removal(&file.data);
    file.data = text.into_owned().into_bytes();
    file.metadata.size = Some(file.data.len() as u64);
    file
}

/// A text in UTF-8, and where in it the bytes at hand begin.
struct Text {
    file: OpenFile,
    offset: u64,
    /// It is `None` after a jump, which passes over lines uncounted.
    line: Option<u64>,
}

impl Text {
    fn skip(&mut self, bytes: usize) {
        let bytes = bytes.min(self.file.data.len());
        self.file.data.drain(..bytes);
        self.offset += bytes as u64;
    }

    /// Moves to the start of the character at `offset`.
    async fn seek(&mut self, backend: &dyn Backend, uri: &str, offset: u64) -> Result<()> {
        self.line = None;
        if offset >= self.file.data.len() as u64 && !self.file.has_ended() {
            self.offset = offset.saturating_sub(MAX_CONTINUATION as u64);
            self.file = OpenFile::open(backend, uri, self.offset).await?;
        }
        let index = usize::try_from(offset - self.offset).unwrap_or(usize::MAX);
        self.skip(start_of_character(&self.file.data, index));
        Ok(())
    }

    async fn seek_line(&mut self, wanted: u64) -> Result<()> {
        let mut line = 1;
        let mut has_unended_line = false;
        while line < wanted && !self.file.data.is_empty() {
            if self.offset > MAX_SKIPPED_BYTES {
                let limit = Size(MAX_SKIPPED_BYTES);
                let message = format!("line {wanted} is not in the first {limit}; use `offset`");
                return Err(Error::invalid(message));
            }

            let data = &self.file.data;
            let mut passed = data.len();
            for newline in memchr_iter(b'\n', data) {
                line += 1;
                if line == wanted {
                    passed = newline + 1;
                    break;
                }
            }
            has_unended_line = data[passed - 1] != b'\n';
            self.skip(passed);
            self.file.fill(0).await?;
        }

        if wanted > 1 && self.file.data.is_empty() {
            let count = line - 1 + u64::from(has_unended_line);
            let message = format!("there is no line {wanted}: the file has {count}");
            return Err(Error::invalid(message));
        }
        self.line = Some(wanted);
        Ok(())
    }

    /// Returns the page that begins here. More than a page must be at hand, unless the text ends.
    fn page(mut self, arguments: &Arguments, remark: Option<&str>) -> Answer {
        if self.offset == 0 && self.file.data.starts_with(BYTE_ORDER_MARK) {
            self.skip(BYTE_ORDER_MARK.len());
        }
        let data = &self.file.data;
        let last_wanted = arguments
            .lines
            .and_then(|count| memchr_iter(b'\n', data).nth(count.get() - 1));
        let wanted = &data[..last_wanted.map_or(data.len(), |newline| newline + 1)];

        let mut shown = within(wanted, MAX_PAGE_BYTES);
        let (mut text, has_strays) = UTF_8.decode_without_bom_handling(shown);
        if text.len() > MAX_PAGE_BYTES || json_bytes(&text) > 2 * MAX_PAGE_BYTES {
            shown = within(wanted, MAX_PAGE_BYTES / REPLACEMENT_BYTES);
            (text, _) = UTF_8.decode_without_bom_handling(shown);
        }

        let is_cut = shown.len() < wanted.len();
        let mut remarks = Vec::from_iter(remark.map(str::to_owned));
        if let Some(first) = self.line
            && (is_cut || arguments.line.is_some() || arguments.lines.is_some())
        {
            let last = first + (text.lines().count() as u64).saturating_sub(1);
            let is_last = shown.len() == data.len() && self.file.has_ended();
            let ending = if is_last { ", the last" } else { "" };
            remarks.push(format!("Lines {first} to {last}{ending}."));
        }
        if arguments.offset > 0 && data.is_empty() {
            remarks.push("The file ends at or before that offset.".to_owned());
        }
        if has_strays {
            remarks.push(
                "Bytes that are not UTF-8 are shown as �. Only ahp_edit keeps them.".to_owned(),
            );
        }
        Answer::text(text)
            .cut(is_cut.then(|| self.cut_note(shown.len())))
            .remark(remarks)
            .version(version_of(&self.file.metadata))
    }

    fn cut_note(&self, shown_bytes: usize) -> String {
        let end = self.offset + shown_bytes as u64;
        let total = match self.file.metadata.size {
            Some(size) => format!(" of {size}"),
            None => String::new(),
        };
        format!("Cut after {end}{total} bytes. Call ahp_resource with offset {end} for more.")
    }
}

/// Returns at most `max_bytes` of a text. It ends with a line, unless that would lose half of it.
fn within(text: &[u8], max_bytes: usize) -> &[u8] {
    if text.len() <= max_bytes {
        return text;
    }
    match memrchr(b'\n', &text[..max_bytes]) {
        Some(newline) if newline >= max_bytes / 2 => &text[..=newline],
        _ => &text[..start_of_character(text, max_bytes)],
    }
}

fn start_of_character(text: &[u8], index: usize) -> usize {
    let is_continuation = |index: &usize| text.get(*index).is_some_and(|byte| byte >> 6 == 0b10);
    let mut candidates = (index.saturating_sub(MAX_CONTINUATION)..=index).rev();
    candidates.find(|it| !is_continuation(it)).unwrap_or(index)
}
