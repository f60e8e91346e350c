//! Watching by comparing listings, for resources that change where the provider cannot see it.
//!
//! Each poll builds a [`Listing`] and compares it with the previous one. The previous listing
//! travels in the cursor, which the host keeps, so the provider needs no state of its own.
//!
//! ```
//! # use alcove_guest::*;
//! # use std::time::Duration;
//! # struct Feeds;
//! # impl List for Feeds {
//! #     fn list(&mut self, _: &Caller, _: &Uri) -> Result<Vec<Entry>> { Ok(vec![]) }
//! # }
//! # impl Resolve for Feeds {
//! #     fn resolve(&mut self, _: &Caller, _: &Uri, _: bool) -> Result<Metadata> {
//! #         Ok(Metadata::directory())
//! #     }
//! # }
//! impl Watch for Feeds {
//!     fn poll(
//!         &mut self,
//!         reader: &Caller,
//!         scope: &Scope,
//!         cursor: Option<&[u8]>,
//!     ) -> Result<Progress> {
//!         let listing = poll::Listing::walk(self, reader, scope)?;
//!         Ok(listing.since(cursor, Duration::from_secs(2)))
//!     }
//! }
//! ```

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::streaming::{ListPage, PAGE_ENTRIES};
use crate::tree::join;
use crate::{
    Caller, Change, ChangeKind, Error, Kind, List, Metadata, Progress, Resolve, Result, Scope, Uri,
};

/// The most pages that one [`Listing::walk_pages`] asks for. Each may be a request to a server, and
/// is made again at every poll.
const MAX_WALKED_PAGES: usize = 50;

/// A snapshot of the resources in a watch's scope, each with a fingerprint of its version.
pub struct Listing {
    root: Uri,
    /// Whether each path is the id of a record, which goes in a URI's authority.
    paths_are_ids: bool,
    /// The fingerprints, by path relative to the root. The root's own path is empty.
    fingerprints: BTreeMap<String, u64>,
}

impl Listing {
    /// Creates an empty listing of a tree. Not even the root is in it.
    pub fn new(scope: &Scope) -> Self {
        Self {
            root: scope.root.clone(),
            paths_are_ids: false,
            fingerprints: BTreeMap::new(),
        }
    }

    /// Creates an empty listing of a scheme of records, whose root's children are
    /// `<scheme>://<id>`.
    pub fn of_records(scope: &Scope) -> Self {
        Self {
            paths_are_ids: scope.root.is_root(),
            ..Self::new(scope)
        }
    }

    /// Adds the resource at `relative_path`, which is empty for the watch's root itself.
    ///
    /// The resource counts as updated whenever `version` differs from that of the previous poll.
    pub fn add(&mut self, relative_path: impl Into<String>, version: impl Hash) {
        let mut hasher = DefaultHasher::new();
        version.hash(&mut hasher);
        let fingerprint = hasher.finish();
        self.fingerprints.insert(relative_path.into(), fingerprint);
    }

    /// Lists the scope by calling the provider's own operations as `reader`.
    ///
    /// A file's version is its etag, size and modification time. A resource that is "not found" is
    /// left out, and any other error fails the walk.
    pub fn walk(
        provider: &mut (impl List + Resolve),
        reader: &Caller,
        scope: &Scope,
    ) -> Result<Self> {
        let mut listing = Self::new(scope);
        let mut pending = vec![String::new()];

        while let Some(path) = pending.pop() {
            let uri = scope.root.join(&path);
            let resolved = provider.resolve(reader, &uri, /* follow_links */ false);
            let Some(metadata) = Error::optional(resolved)? else {
                continue;
            };
            if metadata.kind != Kind::Directory {
                listing.add_resource(path, &metadata);
                continue;
            }

            if scope.recursive || path.is_empty() {
                let entries = Error::optional(provider.list(reader, &uri))?.unwrap_or_default();
                pending.extend(entries.iter().map(|entry| join(&path, &entry.name)));
            }
            listing.add(path, ());
        }
        Ok(listing)
    }

    /// Does what [`walk`](Self::walk) does with one call for each page of a directory, instead of
    /// one for each entry.
    ///
    /// Fails as "unsupported" for a scope of more than 50 pages. A client then does without a watch.
    pub fn walk_pages(
        provider: &mut (impl ListPage + Resolve),
        reader: &Caller,
        scope: &Scope,
    ) -> Result<Self> {
        let mut listing = Self::new(scope);
        let resolved = provider.resolve(reader, &scope.root, /* follow_links */ true);
        let Some(top) = Error::optional(resolved)? else {
            return Ok(listing);
        };
        listing.add_resource(String::new(), &top);

        // Each is the path of a directory, and the cursor of one of its pages.
        let mut pending: Vec<(String, Option<String>)> = Vec::new();
        if top.kind == Kind::Directory {
            pending.push((String::new(), None));
        }
        let mut pages = 0;
        while let Some((path, cursor)) = pending.pop() {
            pages += 1;
            if pages + pending.len() > MAX_WALKED_PAGES {
                return Err(Error::unsupported(format!(
                    "{} is too large to poll: watch a part of it, of under {MAX_WALKED_PAGES} \
                     directories",
                    scope.root
                )));
            }

            let uri = scope.root.join(&path);
            let listed = provider.list_page(reader, &uri, cursor.as_deref(), PAGE_ENTRIES);
            let Some(page) = Error::optional(listed)? else {
                continue;
            };
            for entry in page.entries {
                let child = join(&path, &entry.name);
                if scope.recursive && entry.metadata.kind == Kind::Directory {
                    pending.push((child.clone(), None));
                }
                listing.add_resource(child, &entry.metadata);
            }
            if page.next.is_some() {
                pending.push((path, page.next));
            }
        }
        Ok(listing)
    }

    fn add_resource(&mut self, path: String, metadata: &Metadata) {
        match metadata.kind {
            Kind::Directory => self.add(path, ()),
            _ => self.add(path, (&metadata.etag, metadata.size, metadata.modified)),
        }
    }

    /// Returns the changes since the listing that `cursor` holds, and asks for another poll after
    /// `interval`.
    ///
    /// The poll that opens a watch has no cursor, and reports no change.
    pub fn since(self, cursor: Option<&[u8]>, interval: Duration) -> Progress {
        let changes = match cursor {
            Some(cursor) => self.changes_since(&decode_cursor(cursor)),
            None => Vec::new(),
        };
        Progress {
            changes,
            cursor: encode_cursor(&self.fingerprints),
            poll_again: Some(interval),
        }
    }

    fn changes_since(&self, previous: &BTreeMap<&str, u64>) -> Vec<Change> {
        let mut changes = Vec::new();

        // In reverse order, the contents of a directory are deleted before the directory itself.
        for &path in previous.keys().rev() {
            if !self.fingerprints.contains_key(path) {
                changes.push(Change::new(self.uri_of(path), ChangeKind::Deleted));
            }
        }

        for (path, fingerprint) in &self.fingerprints {
            let kind = match previous.get(path.as_str()) {
                None => ChangeKind::Added,
                Some(old) if old != fingerprint => ChangeKind::Updated,
                Some(_) => continue,
            };
            changes.push(Change::new(self.uri_of(path), kind));
        }
        changes
    }

    fn uri_of(&self, relative_path: &str) -> Uri {
        if self.paths_are_ids {
            self.root.clone().with_authority(relative_path)
        } else {
            self.root.join(relative_path)
        }
    }
}

/// Writes each resource as its fingerprint in eight little-endian bytes, its path, and a NUL.
fn encode_cursor(fingerprints: &BTreeMap<String, u64>) -> Vec<u8> {
    let mut cursor = Vec::new();
    for (path, fingerprint) in fingerprints {
        cursor.extend_from_slice(&fingerprint.to_le_bytes());
        cursor.extend_from_slice(path.as_bytes());
        cursor.push(0);
    }
    cursor
}

/// Reads what [`encode_cursor`] wrote, and ignores an incomplete entry at the end.
fn decode_cursor(mut cursor: &[u8]) -> BTreeMap<&str, u64> {
    let mut fingerprints = BTreeMap::new();
    while let Some((fingerprint, rest)) = cursor.split_first_chunk()
        && let Some(path_end) = rest.iter().position(|&byte| byte == 0)
    {
        let path = str::from_utf8(&rest[..path_end]).unwrap_or_default();
        fingerprints.insert(path, u64::from_le_bytes(*fingerprint));
        cursor = &rest[path_end + 1..];
    }
    fingerprints
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a listing of these paths, each at the given version.
    fn listing(scope: &Scope, versions: &[(&str, u8)]) -> Listing {
        let mut listing = Listing::new(scope);
        for &(path, version) in versions {
            listing.add(path, version);
        }
        listing
    }

    #[test]
    fn two_listings_give_their_difference() {
        let scope = Scope::new("x:///d".parse().unwrap(), /* recursive */ true);
        let before = [("", 0), ("gone", 1), ("edited", 1), ("same", 1)];
        let after = [("", 0), ("edited", 2), ("same", 1), ("sub/new", 1)];

        let first = listing(&scope, &before).since(None, Duration::ZERO);
        assert_eq!(first.changes, []);

        let second = listing(&scope, &after).since(Some(&first.cursor), Duration::ZERO);
        let expected = [
            Change::deleted(&scope.root.join("gone")),
            Change::updated(&scope.root.join("edited")),
            Change::added(&scope.root.join("sub/new")),
        ];
        assert_eq!(second.changes, expected);
    }
}
