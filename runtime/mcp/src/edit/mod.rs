//! Replaces exact, unique pieces of a text, and changes no other byte of its file.
//!
//! A model sees a file decoded, and seldom repeats its line endings. So an edit is found in the
//! *text*, which has no byte order mark and only `\n`. The file's own bytes are then copied, but for
//! the characters in which `old` and `new` differ.

mod diff;
mod nearest;
mod source;
#[cfg(test)]
mod tests;

use alcove_core::resource::{Error, Result};
use encoding_rs::{Encoding, UTF_8};
use memchr::memchr_iter;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use self::diff::{changes_between, hunks};
use self::nearest::nearest;
pub(crate) use self::source::encode;
use self::source::{Source, text_of};
use crate::tools::advised;

/// The most places that an error names, of a text that is not unique.
const MAX_NAMED_PLACES: usize = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    old: String,
    new: String,
}

pub(crate) struct Edited {
    pub content: Vec<u8>,
    pub diff: String,
}

/// Makes each edit on the result of the one before. This blocks.
pub(crate) fn apply(
    content: Vec<u8>,
    encoding: &'static Encoding,
    edits: &[Edit],
    abandoned: &CancellationToken,
) -> Result<Edited> {
    let mut edited = Edited {
        content,
        diff: String::new(),
    };
    for (number, edit) in (1..).zip(edits) {
        if abandoned.is_cancelled() {
            return Err(Error::failed("the call was cancelled"));
        }
        edited.apply(encoding, edit).map_err(|error| {
            error.context(format_args!(
                "nothing was changed, because of edit {number}"
            ))
        })?;
    }
    Ok(edited)
}

impl Edited {
    fn apply(&mut self, encoding: &'static Encoding, edit: &Edit) -> Result<()> {
        let mut old = edit.old.replace("\r\n", "\n");
        let mut new = edit.new.replace("\r\n", "\n");
        if old == new {
            return Err(Error::invalid("`old` and `new` are the same text"));
        }
        let (text, has_strays) = text_of(&self.content, encoding);

        // A read shows CRLF, and a model may copy half of one. That belongs to the line's ending.
        if old.ends_with('\r') && !text.contains(&old) {
            old.pop();
        }
        let start = find_once(&text, &old)?;
        if new.ends_with('\r') && text[start + old.len()..].starts_with('\n') {
            new.pop();
        }

        let is_older_encoding = has_strays && encoding == UTF_8 && has_no_utf8(&self.content);
        let mut source = Source::new(&self.content, &text, encoding);
        let mut content = source.byte_order_mark().to_vec();
        let mut copied = 0;
        for change in changes_between(&old, &new) {
            if has_strays && change.new.contains(char::REPLACEMENT_CHARACTER) {
                return Err(advised(
                    "it would rewrite a byte that is shown as �. Call ahp_edit with a separate edit \
                     on each side of that",
                ));
            }
            let mends_a_stray = old[change.old.clone()].contains(char::REPLACEMENT_CHARACTER);
            if is_older_encoding && !change.new.is_ascii() && !mends_a_stray {
                return Err(advised(
                    "the file is not in UTF-8, so only ASCII can be put into it. Ask the user to \
                     convert it",
                ));
            }
            content.extend_from_slice(source.take(start + change.old.start - copied));
            if encoding != UTF_8 && !content.len().is_multiple_of(2) {
                return Err(advised(
                    "the file ends in half a character of UTF-16, so nothing can follow that. Call \
                     ahp_edit with the last � in `old` and not in `new`",
                ));
            }
            let new = change.new.replace('\n', source.line_ending());
            encode(&new, encoding, &mut content);
            source.take(change.old.len());
            copied = start + change.old.end;
        }
        content.extend_from_slice(source.rest());

        self.diff
            .push_str(&hunks(&text, start..start + old.len(), &new));
        self.content = content;
        Ok(())
    }
}

/// Whether no part of a file is UTF-8 beyond ASCII.
fn has_no_utf8(content: &[u8]) -> bool {
    content.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

/// Returns where `old` begins in `text`, and fails unless there is just one such place.
fn find_once(text: &str, old: &str) -> Result<usize> {
    let Some(first_character) = old.chars().next() else {
        if text.is_empty() {
            return Ok(0);
        }
        return Err(advised(
            "`old` is empty. To insert, call ahp_edit with the text next to that place in both \
             `old` and `new`",
        ));
    };

    // Two places may overlap, as those of "aa" in "aaa" do.
    let after = |start: &usize| {
        let from = start + first_character.len_utf8();
        Some(from + text[from..].find(old)?)
    };
    let starts = std::iter::successors(text.find(old), after);
    let starts: Vec<_> = starts.take(MAX_NAMED_PLACES + 1).collect();
    match starts[..] {
        [start] => Ok(start),
        [] => Err(miss(text, old)),
        _ => Err(ambiguity(text, &starts)),
    }
}

fn miss(text: &str, old: &str) -> Error {
    let Some((line, lines)) = nearest(text, old) else {
        return advised(
            "`old` is not in the file, and nothing is like it. Look with ahp_search or ahp_resource",
        );
    };
    advised(format!(
        "`old` is not in the file. Call ahp_edit with the exact text. The nearest is at line \
         {line}:\n{lines}"
    ))
}

fn ambiguity(text: &str, starts: &[usize]) -> Error {
    let named = starts.iter().take(MAX_NAMED_PLACES);
    let mut lines: Vec<_> = named.map(|&it| line_at(text, it).to_string()).collect();
    if starts.len() > MAX_NAMED_PLACES {
        lines.push("and more".to_owned());
    }
    advised(format!(
        "`old` is in the file more than once, at lines {}. Call ahp_edit with more of the text \
         around the one that you mean",
        lines.join(", ")
    ))
}

/// Returns the number, from 1, of the line that `offset` is in.
fn line_at(text: &str, offset: usize) -> usize {
    memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1
}
