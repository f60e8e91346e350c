//! The details of a resource: listings that have them, and the attributes that a writer may set.

use std::time::SystemTime;

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::resource::{
    Attributes, DetailedEntry, Error, ErrorKind, Kind, MAX_PAGE_ENTRIES, Metadata, Page, Result,
    Uri, from_unix_millis, to_unix_millis,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Remote, Symlinks};
use crate::uri::{as_directory, child_uri};

/// The number of resolves in flight for one directory, where its listing has no details.
const MAX_CONCURRENT_RESOLVES: usize = 8;

/// [`Attributes`] as they go over the wire.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireAttributes {
    #[serde(skip_serializing_if = "Option::is_none")]
    modified_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    executable: Option<bool>,
}

impl From<Attributes> for WireAttributes {
    fn from(attributes: Attributes) -> Self {
        Self {
            modified_ms: attributes.modified.map(to_unix_millis),
            executable: attributes.executable,
        }
    }
}

impl Remote {
    /// Whether the host has pages and streams for `uri`. Another kind of host has none, and an
    /// Alcove has none for what a client publishes.
    pub fn has_transfers(&self, uri: &str) -> bool {
        self.advertised["alcove.transfers"].is_object()
            && self.advertised["ahpd.grants"][scheme_of(uri)].is_object()
    }

    /// Whether the scheme of `uri` keeps the time and the executable bit that a writer sets.
    pub fn keeps_attributes(&self, uri: &str) -> bool {
        let scheme = scheme_of(uri);
        let keepers = self.advertised["alcove.transfers"]["attributes"].as_array();
        keepers.is_some_and(|keepers| keepers.iter().any(|keeper| *keeper == scheme))
    }

    /// Sets a file's attributes, and leaves its content alone.
    pub async fn set_attributes(&self, uri: &str, attributes: Attributes) -> Result<()> {
        let mut params = json!(WireAttributes::from(attributes));
        params["channel"] = ROOT_RESOURCE_URI.into();
        params["uri"] = uri.into();
        self.request("alcove/setAttributes", params).await?;
        Ok(())
    }

    /// Refuses attributes that a write would pass to somebody who ignores them.
    pub(super) fn check_attributes(&self, uri: &str, attributes: Attributes) -> Result<()> {
        if attributes.is_empty() || self.has_transfers(uri) {
            return Ok(());
        }
        let message = format!("{uri} cannot keep a time or an executable bit");
        Err(Error::unsupported(message))
    }

    /// Lists one page of a directory. Without [transfers](Self::has_transfers), the one page has
    /// all of the names, and no details.
    ///
    /// The names are the host's own, so check them with [`Uri::is_name`] before they go in a path.
    pub async fn list_page(&self, uri: &str, cursor: Option<&str>, limit: usize) -> Result<Page> {
        let mut params = json!({ "channel": ROOT_RESOURCE_URI, "uri": uri });
        let is_paged = self.has_transfers(uri);
        if is_paged {
            let mut page = json!({ "limit": limit });
            if let Some(cursor) = cursor {
                page["cursor"] = cursor.into();
            }
            params["_meta"] = json!({ "alcove.page": page });
        }
        let response = self.request("resourceList", params).await?;

        // To take this for an empty directory could make a sync delete everything.
        let Some(entries) = response["entries"].as_array() else {
            return Err(Error::failed("the host's answer has no entries"));
        };
        let next = response["_meta"]["alcove.next"].as_str();
        let next = next.filter(|_| is_paged).map(str::to_owned);
        Ok(Page::new(entries.iter().map(parse_entry).collect(), next))
    }

    /// Returns all of a directory's entries with their details, whatever kind of host it is.
    pub async fn list_with_details(
        &self,
        uri: &str,
        symlinks: Symlinks,
    ) -> Result<Vec<DetailedEntry>> {
        let listed = self.list_all_pages(uri).await?;
        if self.has_transfers(uri) {
            return Ok(listed);
        }
        let parent = as_directory(uri);
        stream::iter(listed)
            .map(|entry| resolved(self, &parent, entry, symlinks))
            .buffered(MAX_CONCURRENT_RESOLVES)
            .try_collect()
            .await
    }

    /// Returns the entries of all of a directory's pages, as [`Self::list_page`] gives them.
    pub async fn list_all_pages(&self, uri: &str) -> Result<Vec<DetailedEntry>> {
        let mut entries = Vec::new();
        let mut cursor = None;
        loop {
            let listing = self.list_page(uri, cursor.as_deref(), MAX_PAGE_ENTRIES);
            let page = listing.await?;
            entries.extend(page.entries);
            match page.next {
                None => return Ok(entries),
                next if next == cursor => {
                    return Err(Error::failed(format!("the listing of {uri} never ends")));
                }
                next => cursor = next,
            }
        }
    }
}

/// Returns an entry of a plain listing with what a resolve tells of it.
async fn resolved(
    remote: &Remote,
    parent: &str,
    mut entry: DetailedEntry,
    symlinks: Symlinks,
) -> Result<DetailedEntry> {
    if !Uri::is_name(entry.name.as_bytes()) {
        return Ok(entry);
    }
    let uri = child_uri(parent, &entry.name);
    match remote.resolve_with(&uri, symlinks).await {
        Ok(response) => {
            let metadata = parse_metadata(&uri, &response);
            entry.is_link = metadata.kind == Kind::Symlink;
            entry.size = metadata.size;
            entry.modified = metadata.modified;
        }
        // After a fault, a link would pass for its target.
        Err(error) if error.is(ErrorKind::Failed) && symlinks == Symlinks::NoFollow => {
            return Err(error);
        }
        Err(_) => {}
    }
    Ok(entry)
}

/// Returns the scheme of a URI, in lower case.
pub(super) fn scheme_of(uri: &str) -> String {
    match uri.split_once(':') {
        Some((scheme, _)) if Uri::is_scheme(scheme) => scheme.to_ascii_lowercase(),
        _ => "file".to_owned(),
    }
}

fn parse_entry(entry: &Value) -> DetailedEntry {
    let name = entry["name"].as_str().unwrap_or_default();
    let kind = match parse_kind(&entry["type"]) {
        Kind::Directory => Kind::Directory,
        _ => Kind::File,
    };
    let mut parsed = DetailedEntry::new(name.to_owned(), kind);
    parsed.is_link = entry["link"] == true;
    parsed.size = entry["size"].as_u64();
    parsed.modified = entry["modifiedMs"].as_i64().and_then(from_unix_millis);
    parsed.created = entry["createdMs"].as_i64().and_then(from_unix_millis);
    parsed.content_type = entry["contentType"].as_str().map(str::to_owned);
    parsed.etag = entry["etag"].as_str().map(str::to_owned);
    parsed.executable = entry["executable"] == true;
    parsed
}

/// Parses the response to a resolve of `uri`. What is missing or malformed counts as unknown.
pub(crate) fn parse_metadata(uri: &str, response: &Value) -> Metadata {
    let canonical = response["uri"].as_str().unwrap_or(uri);
    let mut metadata = Metadata::new(canonical.to_owned(), parse_kind(&response["type"]));
    metadata.size = response["size"].as_u64();
    metadata.modified = parse_time(&response["mtime"]);
    metadata.created = parse_time(&response["ctime"]);
    metadata.content_type = response["contentType"].as_str().map(str::to_owned);
    metadata.etag = response["etag"].as_str().map(str::to_owned);
    metadata.executable = response["_meta"]["alcove.executable"] == true;
    metadata
}

fn parse_kind(kind: &Value) -> Kind {
    match kind.as_str() {
        Some("directory") => Kind::Directory,
        Some("symlink") => Kind::Symlink,
        _ => Kind::File,
    }
}

fn parse_time(time: &Value) -> Option<SystemTime> {
    let time: Timestamp = time.as_str()?.parse().ok()?;
    from_unix_millis(time.as_millisecond())
}
