//! `@` completes a path, from the host's first directory.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::{Connection, Responder};
use super::message::Message;
use crate::host::{Reply, Request};
use alcove_core::resource::{Call, ErrorKind, Kind, Result, Uri};
use alcove_core::sync::blocking;

const MAX_ITEMS: usize = 50;

#[derive(Deserialize)]
struct Params {
    kind: String,
    text: String,
    /// In UTF-16 code units, as the ranges of the answer are.
    offset: i64,
}

/// What follows the `@` that the cursor is behind, and the range of both.
fn trigger(text: &str, offset: i64) -> Option<(&str, usize, usize)> {
    let mut units = 0;
    let is_past = |(_, character): &(usize, char)| {
        units += character.len_utf16() as i64;
        units > offset
    };
    let before = &text[..text
        .char_indices()
        .find(is_past)
        .map_or(text.len(), |(end, _)| end)];
    let word = before.rsplit(char::is_whitespace).next()?;
    let end = before.encode_utf16().count();
    Some((
        word.strip_prefix('@')?,
        end - word.encode_utf16().count(),
        end,
    ))
}

impl Connection {
    pub async fn complete(self: Arc<Self>, owed: Responder, message: Message) {
        owed.settle(
            self.completions(&message)
                .await
                .map(|items| json!({ "items": items }))
                .map_err(Into::into),
        );
    }

    async fn completions(&self, message: &Message) -> Result<Vec<Value>> {
        let call = Call::new(
            self.host()
                .caller_for(&self.who(), "list", &"file://")
                .await?,
            self.budget.clone(),
        );
        let params: Params = message.params()?;
        let found = trigger(&params.text, params.offset).filter(|_| params.kind == "userMessage");
        let Some(((typed, start, end), base)) = found.zip(self.host().0.paths.first()) else {
            return Ok(Vec::new());
        };
        let (folder, prefix) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
        let path = base.join(folder);
        let Ok(directory) = Uri::parse(&format!(
            "file://{}",
            Uri::encode_path(path.as_os_str().as_encoded_bytes())
        )) else {
            return Ok(Vec::new());
        };
        if let Err(refusal) = self
            .host()
            .admit(&call, alcove_core::resource::Operation::List, &directory)
            .await
            && refusal.is(ErrorKind::Denied)
        {
            self.host().audit(
                &call.caller,
                "list",
                false,
                &directory,
                refusal.kind().code(),
            );
            return Err(refusal);
        }
        let Ok(Reply::Entries(entries)) = self
            .host()
            .perform(&call, Request::List(directory.clone()))
            .await
        else {
            return Ok(Vec::new());
        };
        let (folder, prefix) = (folder.to_owned(), prefix.to_lowercase());
        blocking(move || {
            // A name that was not UTF-8 has lost the bytes that its URI needs.
            let whole = entries.value.iter().filter(|entry| !entry.name.contains(char::REPLACEMENT_CHARACTER));
            let matching = whole.filter(|entry| entry.name.to_lowercase().starts_with(&prefix)).take(MAX_ITEMS);
            let item = |entry: &crate::Entry| {
                let label = format!("{folder}{}{}", entry.name, if entry.kind == Kind::Directory { "/" } else { "" });
                let attachment = json!({ "type": "resource", "uri": directory.join(entry.name.as_ref()).to_string(), "label": label });
                json!({ "insertText": format!("@{label}"), "rangeStart": start, "rangeEnd": end, "attachment": attachment })
            };
            Ok(matching.map(item).collect())
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::trigger;

    #[test]
    fn offsets_count_utf16_units() {
        assert_eq!(trigger("see @src/ma", 11), Some(("src/ma", 4, 11)));
        assert_eq!(trigger("😀 @é😀x", 7), Some(("é😀", 3, 7)));
        assert_eq!(trigger("@a", 99), Some(("a", 0, 2)));
        assert_eq!(
            (trigger("a@b", 3), trigger("@a b", 4), trigger("@a", -1)),
            (None, None, None)
        );
    }
}
