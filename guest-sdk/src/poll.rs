//! Watching by comparing listings, for resources that change where the provider cannot see it.
//!
//! ```
//! # use alcove_guest::*;
//! # use std::time::Duration;
//! # struct Feeds;
//! # impl List for Feeds { fn list(&mut self, _: &Caller, _: &Uri) -> Result<Vec<Entry>> { Ok(vec![]) } }
//! # impl Resolve for Feeds { fn resolve(&mut self, _: &Caller, _: &Uri, _: bool) -> Result<Metadata> { Ok(Metadata::directory()) } }
//! impl Watch for Feeds {
//!     fn poll(&mut self, reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
//!         Ok(poll::Listing::walk(self, reader, scope)?.since(cursor, Duration::from_secs(2)))
//!     }
//! }
//! ```

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::{Caller, Change, ChangeKind, Error, Kind, List, Progress, Resolve, Result, Scope, Uri};

/// What is in a watch's scope now, each thing with a fingerprint of its version.
pub struct Listing {
    root: Uri,
    names_are_ids: bool,
    /// By the way from the root, which is empty for the root itself.
    versions: BTreeMap<String, u64>,
}

impl Listing {
    /// An empty listing of a tree, in which not even the root exists.
    pub fn new(scope: &Scope) -> Self {
        Self {
            root: scope.root.clone(),
            names_are_ids: false,
            versions: BTreeMap::new(),
        }
    }

    /// The same for a scheme of records, whose root's children are `<scheme>://<id>`.
    pub fn of_records(scope: &Scope) -> Self {
        Self {
            names_are_ids: scope.root.is_root(),
            ..Self::new(scope)
        }
    }

    /// Adds what is at `way` from the root (empty for the root itself). It counts as updated
    /// whenever `version` differs.
    pub fn add(&mut self, way: impl Into<String>, version: impl Hash) {
        let mut fingerprint = DefaultHasher::new();
        version.hash(&mut fingerprint);
        self.versions.insert(way.into(), fingerprint.finish());
    }

    /// Lists the scope through the provider's own operations, as `reader`. A file's version is its
    /// etag, size and time.
    pub fn walk(
        provider: &mut (impl List + Resolve),
        reader: &Caller,
        scope: &Scope,
    ) -> Result<Self> {
        let mut listing = Self::new(scope);
        let mut waiting = vec![String::new()];
        while let Some(way) = waiting.pop() {
            let uri = scope.root.join(&way);
            let Some(found) = Error::optional(provider.resolve(reader, &uri, false))? else {
                continue;
            };
            if found.kind != Kind::Directory {
                listing.add(way, (found.etag, found.size, found.modified));
                continue;
            }
            if scope.recursive || way.is_empty() {
                let entries = Error::optional(provider.list(reader, &uri))?.unwrap_or_default();
                let folder = if way.is_empty() {
                    String::new()
                } else {
                    format!("{way}/")
                };
                waiting.extend(
                    entries
                        .iter()
                        .map(|entry| format!("{folder}{}", entry.name)),
                );
            }
            listing.add(way, ());
        }
        Ok(listing)
    }

    /// What differs from the listing that `cursor` holds, with a request to be polled again.
    pub fn since(self, cursor: Option<&[u8]>, again: Duration) -> Progress {
        let mut changes = Vec::new();
        if let Some(before) = cursor.map(decode) {
            let gone = before
                .keys()
                .rev()
                .filter(|way| !self.versions.contains_key(**way));
            changes.extend(gone.map(|way| self.change(way, ChangeKind::Deleted)));
            for (way, version) in &self.versions {
                match before.get(way.as_str()) {
                    None => changes.push(self.change(way, ChangeKind::Added)),
                    Some(old) if old != version => {
                        changes.push(self.change(way, ChangeKind::Updated))
                    }
                    Some(_) => {}
                }
            }
        }
        let mut cursor = Vec::new();
        for (way, version) in &self.versions {
            cursor.extend(
                version
                    .to_le_bytes()
                    .iter()
                    .chain(way.as_bytes())
                    .chain(&[0]),
            );
        }
        Progress {
            changes,
            cursor,
            poll_again: Some(again),
        }
    }

    fn change(&self, way: &str, kind: ChangeKind) -> Change {
        Change::new(
            if self.names_are_ids {
                self.root.clone().with_authority(way)
            } else {
                self.root.join(way)
            },
            kind,
        )
    }
}

fn decode(mut cursor: &[u8]) -> BTreeMap<&str, u64> {
    let mut versions = BTreeMap::new();
    while let Some((version, rest)) = cursor.split_first_chunk()
        && let Some(end) = rest.iter().position(|&byte| byte == 0)
    {
        versions.insert(
            std::str::from_utf8(&rest[..end]).unwrap_or_default(),
            u64::from_le_bytes(*version),
        );
        cursor = &rest[end + 1..];
    }
    versions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_listings_give_their_difference() {
        let scope = Scope::new("x:///d".parse().unwrap(), true);
        let poll = |files: &[(&str, u8)], cursor| {
            let mut listing = Listing::new(&scope);
            files
                .iter()
                .for_each(|(way, version)| listing.add(*way, version));
            listing.since(cursor, Duration::ZERO)
        };
        let first = poll(&[("", 0), ("gone", 1), ("edited", 1), ("same", 1)], None);
        assert_eq!(first.changes, []);
        let second = poll(
            &[("", 0), ("edited", 2), ("same", 1), ("sub/new", 1)],
            Some(&first.cursor),
        );
        let uri = |way| scope.root.join(way);
        let wanted = [
            Change::deleted(&uri("gone")),
            Change::updated(&uri("edited")),
            Change::added(&uri("sub/new")),
        ];
        assert_eq!(second.changes, wanted);
    }
}
