//! The bounds on the facts that a guest gives of a resource.

use alcove_core::resource::{DetailedEntry, Error, Kind, Metadata, Result, Uri, from_unix_millis};
use alcove_core::text::truncated;

use super::call::SchemeCall;
use crate::abi::exported::resolver;
use crate::abi::streams::{self, Details};
use crate::abi::{MAX_LABEL, lift_uri, types};

/// The longest name in a listing, in bytes. An entry with a longer one is left out.
const MAX_NAME: usize = 4096;

/// The bytes of such a name that a message shows.
const MAX_SHOWN_NAME: usize = 128;

impl SchemeCall<'_> {
    /// Returns what the guest `found` at `uri`, less any part that a client could not be sent.
    pub fn lift_metadata(self, uri: &Uri, found: resolver::Metadata) -> Result<Metadata> {
        let scheme = &self.scheme.name;
        let canonical = found.uri.and_then(|given| lift_uri(scheme, &given));
        let uri = canonical.as_ref().unwrap_or(uri);

        let mut metadata = Metadata::new(uri.to_string(), found.kind.into());
        metadata.size = lift_size(found.size);
        metadata.modified = found.modified_ms.and_then(from_unix_millis);
        metadata.created = found.created_ms.and_then(from_unix_millis);
        metadata.content_type = found.content_type.map(bounded_label);
        metadata.etag = self.lift_etag(found.etag)?;
        Ok(metadata)
    }

    /// Returns the details of the file at `uri` as its metadata.
    pub fn lift_details(self, uri: &Uri, details: Details) -> Result<Metadata> {
        let mut metadata = Metadata::new(uri.to_string(), Kind::File);
        metadata.size = lift_size(details.size);
        metadata.modified = details.modified_ms.and_then(from_unix_millis);
        metadata.etag = self.lift_etag(details.etag)?;
        metadata.executable = details.executable;
        Ok(metadata)
    }

    pub fn lift_detailed_entry(self, given: streams::Entry) -> Result<DetailedEntry> {
        let mut entry = DetailedEntry::new(given.name, listed_kind(given.kind));
        entry.is_link = given.kind == types::Kind::Symlink;
        entry.size = lift_size(given.details.size);
        entry.modified = given.details.modified_ms.and_then(from_unix_millis);
        entry.created = given.created_ms.and_then(from_unix_millis);
        entry.content_type = given.content_type.map(bounded_label);
        entry.etag = self.lift_etag(given.details.etag)?;
        entry.executable = given.details.executable && entry.kind == Kind::File;
        Ok(entry)
    }

    /// An etag that was cut short would no longer tell versions apart, so a long one is refused.
    pub fn lift_etag(self, etag: Option<String>) -> Result<Option<String>> {
        if etag.as_ref().is_some_and(|etag| etag.len() > MAX_LABEL) {
            return Err(self.broken_rule(format!("gave an etag of more than {MAX_LABEL} bytes")));
        }
        Ok(etag)
    }

    /// Logs that the listing of `directory` had a `name` which is not [listable](is_listable).
    /// Under `provider check` it fails instead.
    pub fn report_bad_name(self, directory: &Uri, name: &str) -> Result<()> {
        let name = &name[..name.floor_char_boundary(MAX_SHOWN_NAME)];
        let deed = format!(
            "listed {name:?} in {directory}, which no URI can name: a name has 1 to {MAX_NAME} \
             bytes, is not . or .., and holds no / and no zero byte"
        );

        let grants = self.grants();
        if grants.services.refuses_bad_names {
            return Err(self.broken_rule(deed));
        }
        let message = format!("it {deed}. Such entries are left out");
        grants.log_once(&format!("a bad name in {directory}"), &message);
        Ok(())
    }

    /// Returns the error for an answer that the WIT forbids. `deed` can follow "the provider".
    pub fn broken_rule(self, deed: impl std::fmt::Display) -> Error {
        Error::failed(format!("the {}: provider {deed}", self.scheme.name))
    }
}

/// Whether a URI could have `name`, so that it may be listed.
pub(super) fn is_listable(name: &str) -> bool {
    name.len() <= MAX_NAME && Uri::is_name(name.as_bytes())
}

/// Returns the kind that a listing shows. A link's target is not known, so it counts as a file.
pub(super) fn listed_kind(kind: types::Kind) -> Kind {
    match kind {
        types::Kind::Directory => Kind::Directory,
        types::Kind::File | types::Kind::Symlink => Kind::File,
    }
}

pub(super) fn bounded_label(label: String) -> String {
    truncated(label, MAX_LABEL)
}

/// The protocol's sizes are signed.
pub(super) fn lift_size(size: Option<u64>) -> Option<u64> {
    size.filter(|&size| i64::try_from(size).is_ok())
}
