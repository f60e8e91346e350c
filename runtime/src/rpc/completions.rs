//! `completions`: an `@` in a message completes a path, from the caller's start directory.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Call, Entry, Kind, Operation, Reason, Request, Result, Uri, Verb};
use alcove_core::sync::blocking;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::{Connection, Responder};
use super::message::Message;

/// A menu shows no more than this.
const MAX_ITEMS: usize = 50;

#[derive(Deserialize)]
struct Params {
    kind: String,
    text: String,
    /// The cursor's position, in UTF-16 code units.
    offset: i64,
}

/// The word that the cursor is at the end of, which starts with `@`.
#[derive(Debug, PartialEq)]
struct Mention {
    /// What was typed after the `@`.
    path: String,
    /// Where the word is in the text, in UTF-16 code units.
    range: Range<usize>,
}

impl Connection {
    pub async fn completions(self: Arc<Self>, responder: Responder, message: Message) {
        let items = self.completion_items(&message).await;
        responder.respond(items.map(|items| json!({ "items": items })));
    }

    async fn completion_items(&self, message: &Message) -> Result<Vec<Value>> {
        let host = self.host();
        let operation = Operation::List.as_str();
        let caller = host.caller_for(&self.who(), operation, &"file://").await?;

        let params: Params = message.params()?;
        if params.kind != "userMessage" {
            return Ok(Vec::new());
        }
        let Some(mention) = Mention::before(&params.text, params.offset) else {
            return Ok(Vec::new());
        };
        if host.start_directory().is_none() {
            return Ok(Vec::new());
        }

        // A path from a directory that is out of reach would tell where that is.
        let call = Call::new(caller, self.budget.clone());
        let start = host.start_directory_for(&call).await;
        let start = start.as_ref().map_or(Path::new("/"), Uri::as_path);
        let Some(directory) = mention.directory(start) else {
            return Ok(Vec::new());
        };

        let access = call.caller.access();
        let lacks_grant = !access.allows_somewhere(Operation::List, "file");
        let request = Request::new(directory.clone(), Verb::List);
        let entries = match host.perform(&call, request, None).await {
            Ok(reply) => reply.into_entries()?,
            Err(error) if lacks_grant && error.reason() == Some(Reason::NotGranted) => {
                return Err(error);
            }
            // Half a path is often no directory, or none in reach, and that is no fault.
            Err(_) => return Ok(Vec::new()),
        };
        blocking(move || Ok(mention.items(&directory, &entries.value))).await
    }
}

impl Mention {
    fn before(text: &str, offset: i64) -> Option<Self> {
        let before_cursor = prefix_of_units(text, offset);
        let word = before_cursor.rsplit(char::is_whitespace).next()?;
        let end = before_cursor.encode_utf16().count();
        Some(Self {
            path: word.strip_prefix('@')?.to_owned(),
            range: end - word.encode_utf16().count()..end,
        })
    }

    /// Splits the path into its folder, with the last `/`, and the start of a name.
    fn split(&self) -> (&str, &str) {
        let name_start = self.path.rfind('/').map_or(0, |slash| slash + 1);
        self.path.split_at(name_start)
    }

    /// The path is parsed as a URI, which resolves any `..` in it.
    fn directory(&self, start: &Path) -> Option<Uri> {
        let (folder, _) = self.split();
        let path = start.join(folder);
        let encoded = Uri::encode_path(path.as_os_str().as_encoded_bytes());
        Uri::parse(&format!("file://{encoded}")).ok()
    }

    fn items(&self, directory: &Uri, entries: &[Entry]) -> Vec<Value> {
        let (_, typed_name) = self.split();
        let typed_name = typed_name.to_lowercase();
        entries
            .iter()
            // A name that was not UTF-8 has lost the bytes that its URI needs.
            .filter(|entry| !entry.name.contains(char::REPLACEMENT_CHARACTER))
            .filter(|entry| entry.name.to_lowercase().starts_with(&typed_name))
            .take(MAX_ITEMS)
            .map(|entry| self.item(directory, entry))
            .collect()
    }

    fn item(&self, directory: &Uri, entry: &Entry) -> Value {
        let (folder, _) = self.split();
        let slash = if entry.kind == Kind::Directory {
            "/"
        } else {
            ""
        };
        let label = format!("{folder}{}{slash}", entry.name);
        json!({
            "insertText": format!("@{label}"),
            "rangeStart": self.range.start,
            "rangeEnd": self.range.end,
            "attachment": {
                "type": "resource",
                "uri": directory.join(entry.name.as_ref()).to_string(),
                "label": label,
            },
        })
    }
}

/// Returns the whole characters that are within the first `count` UTF-16 code units of `text`.
fn prefix_of_units(text: &str, count: i64) -> &str {
    let mut units = 0;
    for (index, character) in text.char_indices() {
        units += character.len_utf16() as i64;
        if units > count {
            return &text[..index];
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mention(path: &str, range: Range<usize>) -> Option<Mention> {
        let path = path.to_owned();
        Some(Mention { path, range })
    }

    #[test]
    fn offsets_count_utf16_units() {
        assert_eq!(Mention::before("see @src/ma", 11), mention("src/ma", 4..11));
        assert_eq!(Mention::before("😀 @é😀x", 7), mention("é😀", 3..7));
        assert_eq!(Mention::before("@a", 99), mention("a", 0..2));
    }

    #[test]
    fn only_a_word_that_starts_with_the_trigger_is_completed() {
        assert_eq!(Mention::before("a@b", 3), None);
        assert_eq!(Mention::before("@a b", 4), None);
        assert_eq!(Mention::before("@a", -1), None);
    }
}
