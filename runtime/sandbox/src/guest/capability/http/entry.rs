//! How an origin is asked for by a plugin, and how it is granted in the config.

use std::path::PathBuf;

use alcove_core::resource::{Error, Result};
use serde::Deserialize;
use url::Url;

use crate::guest::capability::quoted;
use crate::guest::permission::Word;

/// `http:ORIGIN` asks to send requests to that origin.
pub(super) const HTTP: Word = Word::with_argument("http");

/// An entry of `allow.http`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HttpEntry {
    pub origin: String,
    /// The file with the token that the host sends as `Authorization: Bearer`.
    pub bearer_file: Option<PathBuf>,
    /// Whether the origin's name may resolve to a private address.
    #[serde(default)]
    pub private: bool,
}

impl HttpEntry {
    /// Returns an entry for a public origin, with no credential.
    pub(super) fn new(origin: impl Into<String>) -> Self {
        Self {
            origin: origin.into(),
            bearer_file: None,
            private: false,
        }
    }

    /// Returns the entry as it is written in the config.
    fn inline_table(&self) -> String {
        let mut keys = vec![format!("origin = {}", quoted(&self.origin))];
        if let Some(file) = &self.bearer_file {
            keys.push(format!("bearer_file = {}", quoted(&file.to_string_lossy())));
        }
        if self.private {
            keys.push("private = true".to_owned());
        }
        format!("{{ {} }}", keys.join(", "))
    }
}

/// Checks an origin, and returns it in its one spelling.
pub(super) fn parse_origin(text: &str) -> Result<String> {
    if let Ok(url) = Url::parse(text) {
        let origin = url.origin().ascii_serialization();
        let is_http = matches!(url.scheme(), "http" | "https");
        let is_origin_alone = url.as_str().strip_suffix('/') == Some(&origin);
        if is_http && is_origin_alone && !text.contains('*') {
            return Ok(origin);
        }
    }
    Err(Error::invalid(format!(
        "{text:?} is not an origin such as https://api.example.com, with no path"
    )))
}

/// Returns the `http` line that has `entries` and grants `wanted` too, whose origin must be in its
/// one spelling.
pub(super) fn line_with(entries: &[HttpEntry], wanted: HttpEntry) -> String {
    let mut entries = entries.to_vec();
    let mut is_listed = false;
    for entry in &mut entries {
        if parse_origin(&entry.origin).is_ok_and(|origin| origin == wanted.origin) {
            entry.private |= wanted.private;
            is_listed = true;
        }
    }
    if !is_listed {
        entries.push(wanted);
    }

    let tables: Vec<_> = entries.iter().map(HttpEntry::inline_table).collect();
    format!("http = [{}]", tables.join(", "))
}
