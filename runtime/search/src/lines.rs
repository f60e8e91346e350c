//! Finds the matching lines of one file, whose content may come in chunks.
//!
//! ripgrep's searcher takes a whole text, or a reader that blocks. A search here must hold no thread
//! while it waits for a store or for its client, so the text is searched in pieces that end at a
//! line's end. Each piece begins with the last lines of the one before, so that context is found
//! across the cut. A line that has been given already is not given again.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use alcove_core::resource::{Error, Reason, Result, Uri};
use alcove_core::units::Size;
use encoding_rs::{Decoder, Encoding, UTF_8};
use grep_matcher::{LineTerminator, Matcher};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};

use crate::batch::{Found, FoundKind, Position, TextRange};
use crate::query::Query;
use crate::step::{Output, Plan};

/// The size of a piece, unless one line is longer. It bounds the results that come of one.
const PIECE_BYTES: usize = 32 * 1024;

/// A file is binary if a zero is among so many bytes at its start. It may also turn binary later.
pub(crate) const HEAD_BYTES: usize = 64 * 1024;

/// The most bytes of context that a piece takes over from the one before.
const MAX_CARRIED_BYTES: usize = 256 * 1024;

/// Why [`LineSearch::run`] returned.
#[derive(Debug, PartialEq)]
pub(crate) enum Progress {
    /// It must be run again, once the output has been taken.
    Paused,
    NeedsContent,
    Done,
}

/// The search of one file.
pub(crate) struct LineSearch {
    uri: Uri,
    /// The lines that are carried over, and then what has not been searched.
    text: Vec<u8>,
    carried: Range<usize>,
    /// The number of lines in the file before those that are carried over.
    lines_before: u64,
    /// The bytes at the start of the text that are known to hold no zero.
    checked: usize,
    has_begun: bool,
    is_complete: bool,
    /// Whether the text ends early, before the line that has the first zero.
    turns_binary: bool,
    /// It is set for a file in UTF-16.
    decoder: Option<Decoder>,
    /// The number, from 1, of the last line that was given.
    last_given: u64,
}

/// Returns what [`LineSearch::run`] needs. One serves any number of files.
pub(crate) fn searcher_for(query: &Query) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .before_context(query.context_lines)
        .after_context(query.context_lines)
        .bom_sniffing(false)
        .build()
}

/// Whether the start of a file is enough to tell that it is binary.
pub(crate) fn begins_as_binary(head: &[u8]) -> bool {
    Encoding::for_bom(head).is_none() && memchr(0, head).is_some()
}

impl LineSearch {
    /// Returns the search of a file whose content is yet to come.
    pub fn new(uri: Uri) -> Self {
        Self {
            uri,
            text: Vec::new(),
            carried: 0..0,
            lines_before: 0,
            checked: 0,
            has_begun: false,
            is_complete: false,
            turns_binary: false,
            decoder: None,
            last_given: 0,
        }
    }

    pub fn of_whole(uri: Uri, content: Vec<u8>) -> Self {
        Self {
            text: content,
            is_complete: true,
            ..Self::new(uri)
        }
    }

    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// Gives back the memory of the text, for the next file.
    pub fn into_buffer(self) -> Vec<u8> {
        self.text
    }

    /// Returns the bytes that it holds.
    pub fn weight(&self) -> usize {
        self.text.capacity()
    }

    /// Adds the next chunk of the file.
    pub fn push(&mut self, chunk: &[u8]) {
        let dropped = self.carried.start;
        self.text.drain(..dropped);
        self.carried = 0..self.carried.len();
        self.checked = self.checked.saturating_sub(dropped);

        let Some(decoder) = &mut self.decoder else {
            return self.text.extend_from_slice(chunk);
        };
        let room = decoder.max_utf8_buffer_length(chunk.len());
        let mut decoded = String::with_capacity(room.unwrap_or_default());
        let _all_of_it = decoder.decode_to_string(chunk, &mut decoded, false);
        self.text.extend_from_slice(decoded.as_bytes());
    }

    /// Notes that the file has no more chunks.
    pub fn finish(&mut self) {
        self.is_complete = true;
    }

    /// Searches what has come, until `output` must pause. This blocks.
    pub fn run(
        &mut self,
        plan: &Plan,
        searcher: &mut Searcher,
        output: &mut Output,
    ) -> Result<Progress> {
        let is_at_start = !std::mem::replace(&mut self.has_begun, true);
        if is_at_start {
            self.read_byte_order_mark();
        }
        if !plan.target.include_binary
            && let Some(zero) = memchr(0, &self.text[self.checked..])
        {
            if is_at_start && zero < HEAD_BYTES {
                return self.skip_as_binary(output);
            }
            self.end_before_line_of(self.checked + zero);
        }
        self.checked = self.text.len();

        let query = &plan.shared.query;
        let start = self.carried.end;
        loop {
            let is_at_end = self.is_complete && self.carried.end == self.text.len();
            let has_enough = query.first_match_only && self.last_given > 0;
            if is_at_end && self.turns_binary && !has_enough {
                return self.skip_as_binary(output);
            }
            if is_at_end || has_enough {
                output.totals.files += 1;
                return Ok(Progress::Done);
            }
            // One piece is always searched, so that every step gets somewhere.
            if self.carried.end > start && output.must_pause(plan) {
                return Ok(Progress::Paused);
            }
            let Some(end) = self.end_of_piece(plan.shared.pattern.max_line_bytes)? else {
                return Ok(Progress::NeedsContent);
            };

            let collector = Collector {
                plan,
                uri: &self.uri,
                resource: None,
                lines_before: self.lines_before,
                last_given: &mut self.last_given,
                output,
            };
            let piece = &self.text[self.carried.start..end];
            let searched = searcher.search_slice(&plan.shared.pattern.regex, piece, collector);
            searched.map_err(Error::from_source)?;
            self.carry_over(end, query.context_lines);
        }
    }

    fn read_byte_order_mark(&mut self) {
        let Some((encoding, length)) = Encoding::for_bom(&self.text) else {
            return;
        };
        let content = self.text.split_off(length);
        self.text.clear();
        if encoding != UTF_8 {
            self.decoder = Some(encoding.new_decoder_without_bom_handling());
        }
        self.push(&content);
    }

    fn end_before_line_of(&mut self, zero: usize) {
        let line_start = memrchr(b'\n', &self.text[..zero]).map_or(0, |newline| newline + 1);
        self.text.truncate(line_start.max(self.carried.end));
        self.is_complete = true;
        self.turns_binary = true;
    }

    fn skip_as_binary(&self, output: &mut Output) -> Result<Progress> {
        if self.last_given > 0 {
            return Err(Error::invalid(
                "it turns binary further on, and the rest was not searched",
            ));
        }
        output.totals.binary += 1;
        Ok(Progress::Done)
    }

    /// Returns where the next piece ends, or `None` if no whole line has come yet.
    fn end_of_piece(&self, max_line_bytes: usize) -> Result<Option<usize>> {
        let start = self.carried.end;
        let rest = &self.text[start..];
        if self.is_complete && rest.len() <= PIECE_BYTES {
            return Ok(Some(self.text.len()));
        }

        let head = &rest[..rest.len().min(PIECE_BYTES)];
        let newline = memrchr(b'\n', head).or_else(|| memchr(b'\n', rest));
        let length = newline.map_or(rest.len(), |newline| newline + 1);
        if length > max_line_bytes {
            let line = self.lines_before + count_lines(&self.text[self.carried.clone()]) + 1;
            let limit = Size(max_line_bytes as u64);
            let error = Error::invalid(format!(
                "line {line} is longer than {limit}, the most for this pattern, and the rest was \
                 not searched"
            ));
            return Err(error.with_reason(Reason::TooLarge));
        }
        Ok((newline.is_some() || self.is_complete).then_some(start + length))
    }

    /// Moves past a piece that ends at `end`, and keeps its last `lines` lines for the next.
    fn carry_over(&mut self, end: usize, lines: usize) {
        if self.is_complete && end == self.text.len() {
            self.carried = end..end;
            return;
        }

        let piece = &self.text[self.carried.start..end];
        let line_starts = memrchr_iter(b'\n', piece).map(|newline| newline + 1);
        let first_kept = line_starts
            .chain([0])
            .take(lines + 1)
            .take_while(|start| piece.len() - start <= MAX_CARRIED_BYTES)
            .last()
            .unwrap_or(piece.len());

        self.lines_before += count_lines(&piece[..first_kept]);
        self.carried = self.carried.start + first_kept..end;
    }
}

fn count_lines(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}

/// Takes the lines that ripgrep's searcher finds in one piece.
struct Collector<'a> {
    plan: &'a Plan,
    uri: &'a Uri,
    /// The URI as text, which most files never need.
    resource: Option<Arc<str>>,
    lines_before: u64,
    last_given: &'a mut u64,
    output: &'a mut Output,
}

impl Collector<'_> {
    fn add(&mut self, kind: FoundKind, number_in_piece: Option<u64>, line: &[u8]) {
        let number = self.lines_before + number_in_piece.unwrap_or(1);
        if number <= *self.last_given {
            return;
        }
        *self.last_given = number;

        let shared = &self.plan.shared;
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let mut matched = 0..0;
        if kind == FoundKind::Match
            && let Ok(Some(found)) = shared.pattern.regex.find(line)
        {
            matched = found.start()..found.end();
        }

        let position = |offset| Position {
            line: number - 1,
            character: utf16_length(&line[..offset]),
        };
        let max_bytes = shared.query.shown_line_bytes();
        let resource = self
            .resource
            .get_or_insert_with(|| self.uri.to_string().into());
        self.output.add(Found {
            kind,
            resource: resource.clone(),
            text: excerpt(line, matched.start, max_bytes),
            range: Some(TextRange {
                start: position(matched.start),
                end: position(matched.end),
            }),
            is_cut: line.len() > max_bytes,
        });
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.add(FoundKind::Match, line.line_number(), line.bytes());
        Ok(!self.plan.shared.query.first_match_only)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.add(FoundKind::Context, line.line_number(), line.bytes());
        Ok(true)
    }
}

fn utf16_length(text: &[u8]) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    String::from_utf8_lossy(text).encode_utf16().count()
}

/// Returns a line as text, or else `max_bytes` of it that begin a little before `match_start`.
fn excerpt(line: &[u8], match_start: usize, max_bytes: usize) -> String {
    if line.len() <= max_bytes {
        return String::from_utf8_lossy(line).into_owned();
    }
    let start = match_start
        .saturating_sub(max_bytes / 4)
        .min(line.len() - max_bytes);
    let end = start + max_bytes;

    // A character that the cut has halved is dropped.
    let text = String::from_utf8_lossy(&line[start..end]);
    let text = text.trim_matches(char::REPLACEMENT_CHARACTER);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < line.len() { "…" } else { "" };
    format!("{before}{text}{after}")
}
