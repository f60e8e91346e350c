//! What is in a watched tree, as far as this daemon knows.
//!
//! The store lists only objects, but a watch reports directories too. A snapshot therefore has a
//! node for each directory that a key implies, and takes a marker as its directory.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use alcove_core::resource::{ChangeKind, Kind};

use super::Event;
use crate::bridge::objects::{Listing, ancestors};
use crate::bridge::scoped::MARKER;
use crate::bridge::team::contains_path;

/// An estimate of the memory that a node takes beside the text of its key.
const NODE_OVERHEAD_BYTES: usize = 96;

/// The part of a store that a watch covers.
#[derive(Clone)]
pub(in crate::bridge) struct Extent {
    /// The key of a file or a directory.
    pub root: String,
    /// Whether it covers everything below the root, or only the root and its children.
    pub recursive: bool,
}

impl Extent {
    pub fn contains(&self, key: &str) -> bool {
        if !contains_path(&self.root, key) {
            return false;
        }
        let relative_path = &key[self.root.len()..];
        self.recursive || relative_path.matches('/').count() <= 1
    }

    /// Returns whether this contains every key that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        if self.recursive {
            contains_path(&self.root, &other.root)
        } else {
            self.root == other.root && !other.recursive
        }
    }

    /// Returns whether the root is the top of a Home, whose key is `<owner>/home`.
    fn is_top_of_home(&self) -> bool {
        self.root.matches('/').count() == 1
    }
}

/// One difference between two states of a tree.
pub(in crate::bridge) struct Difference {
    pub key: String,
    pub change: ChangeKind,
    pub kind: Kind,
}

/// What a snapshot knows of one key.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    Directory,
    File { version_digest: u64 },
}

impl Node {
    fn file(version: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        version.hash(&mut hasher);
        Self::File {
            version_digest: hasher.finish(),
        }
    }

    fn difference(self, key: &str, change: ChangeKind) -> Difference {
        let kind = match self {
            Self::Directory => Kind::Directory,
            Self::File { .. } => Kind::File,
        };
        Difference {
            key: key.to_owned(),
            change,
            kind,
        }
    }

    /// Returns the change that leads from `old` to this node, if they differ.
    fn change_from(self, old: Option<Self>) -> Option<ChangeKind> {
        match old {
            None => Some(ChangeKind::Added),
            Some(old) if old != self => Some(ChangeKind::Updated),
            Some(_) => None,
        }
    }
}

/// The files and directories within an extent.
pub(super) struct Snapshot {
    extent: Extent,
    /// The nodes by key. A directory sorts before all that is in it.
    nodes: BTreeMap<String, Node>,
}

impl Snapshot {
    pub fn new(extent: Extent, listing: Listing) -> Self {
        let mut nodes = BTreeMap::new();
        // The top of a Home exists even when it is empty.
        if extent.is_top_of_home() {
            nodes.insert(extent.root.clone(), Node::Directory);
        }
        let mut snapshot = Self { extent, nodes };

        for folder in &listing.folders {
            snapshot.insert(folder, Node::Directory, |_, _, _| {});
        }
        for object in &listing.objects {
            let node = if object.version.is_some() {
                // The whole `Option` is hashed, as it is for an event, so that the two agree.
                Node::file(&object.version)
            } else {
                // Some buckets give no version in a listing.
                Node::file((object.size, object.modified_ns))
            };
            snapshot.insert(&object.key, node, |_, _, _| {});
        }
        snapshot
    }

    /// Returns the number of files and directories, the root included.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Returns an estimate of the memory that the snapshot takes.
    pub fn bytes(&self) -> usize {
        self.nodes
            .keys()
            .map(|key| key.len() + NODE_OVERHEAD_BYTES)
            .sum()
    }

    /// Applies an event, and adds what that changed to `differences`.
    pub fn apply(&mut self, event: &Event, differences: &mut Vec<Difference>) {
        let report = |key: &str, node: Node, change| differences.push(node.difference(key, change));
        match event {
            Event::Stored { key, version } => self.insert(key, Node::file(version), report),
            Event::Touched { key, version } => {
                // No version is like this one, so the file is reported even if it keeps its own.
                if let Some(node @ Node::File { .. }) = self.nodes.get_mut(key) {
                    *node = Node::file(());
                }
                self.insert(key, Node::file(Some(version)), report);
            }
            Event::Directory { key } => self.insert(key, Node::Directory, report),
            Event::Removed { key } => self.remove(key, report),
        }
    }

    /// Returns what changed from `old` to this: first the deletions, with children before their
    /// parent, and then the rest, with a parent before its children.
    pub fn differences_since(&self, old: &Self) -> Vec<Difference> {
        let mut differences = Vec::new();
        // Most polls find nothing, and this comparison needs no look-ups.
        if self.nodes == old.nodes {
            return differences;
        }

        for (key, node) in old.nodes.iter().rev() {
            if !self.nodes.contains_key(key) {
                differences.push(node.difference(key, ChangeKind::Deleted));
            }
        }
        for (key, node) in &self.nodes {
            if let Some(change) = node.change_from(old.nodes.get(key).copied()) {
                differences.push(node.difference(key, change));
            }
        }
        differences
    }

    /// Adds a node and the directories above it, as far as they are within the extent. A parent is
    /// reported before its children.
    fn insert(&mut self, key: &str, node: Node, mut report: impl FnMut(&str, Node, ChangeKind)) {
        let (key, node) = match key.rsplit_once('/') {
            Some((folder, MARKER)) => (folder, Node::Directory),
            _ => (key, node),
        };
        if !contains_path(&self.extent.root, key) {
            return;
        }

        let new_folders: Vec<&str> = ancestors(key)
            .rev()
            .filter(|folder| self.extent.contains(folder))
            .take_while(|folder| !self.nodes.contains_key(*folder))
            .collect();
        for folder in new_folders.into_iter().rev() {
            self.nodes.insert(folder.to_owned(), Node::Directory);
            report(folder, Node::Directory, ChangeKind::Added);
        }

        if self.extent.contains(key) {
            let old = self.nodes.insert(key.to_owned(), node);
            if let Some(change) = node.change_from(old) {
                report(key, node, change);
            }
        }
    }

    /// Removes a node and all that is below it. Children are reported before their parent.
    fn remove(&mut self, key: &str, mut report: impl FnMut(&str, Node, ChangeKind)) {
        // `0` is the character after `/`, so this range is all that is below the key.
        let descendants = self.nodes.range(format!("{key}/")..format!("{key}0"));
        let mut keys: Vec<String> = descendants.rev().map(|(key, _)| key.clone()).collect();
        keys.push(key.to_owned());

        for key in keys {
            if let Some(node) = self.nodes.remove(&key) {
                report(&key, node, ChangeKind::Deleted);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "o/home";

    fn recursive() -> Extent {
        Extent {
            root: ROOT.into(),
            recursive: true,
        }
    }

    fn shallow() -> Extent {
        Extent {
            root: ROOT.into(),
            recursive: false,
        }
    }

    fn stored(path: &str, version: &str) -> Event {
        Event::Stored {
            key: format!("{ROOT}/{path}"),
            version: Some(version.into()),
        }
    }

    fn removed(path: &str) -> Event {
        Event::Removed {
            key: format!("{ROOT}/{path}"),
        }
    }

    /// Applies `events` to an empty Home, and returns each difference as `<change> <path>`.
    fn changes(extent: Extent, events: &[Event]) -> Vec<String> {
        let mut snapshot = Snapshot::new(extent, Listing::default());
        let mut differences = Vec::new();
        for event in events {
            snapshot.apply(event, &mut differences);
        }

        differences
            .iter()
            .map(|found| format!("{:?} {}", found.change, &found.key[ROOT.len() + 1..]))
            .collect()
    }

    #[test]
    fn a_file_brings_its_folders_and_goes_with_them() {
        let events = [stored("a/b/f", "1"), stored("a-b", "1"), removed("a")];
        let expected = [
            "Added a",
            "Added a/b",
            "Added a/b/f",
            "Added a-b",
            "Deleted a/b/f",
            "Deleted a/b",
            "Deleted a",
        ];
        assert_eq!(changes(recursive(), &events), expected);
    }

    #[test]
    fn a_version_is_reported_once() {
        let events = [stored("f", "1"), stored("f", "1"), stored("f", "2")];
        assert_eq!(changes(recursive(), &events), ["Added f", "Updated f"]);
    }

    #[test]
    fn new_attributes_are_reported_although_the_version_stays() {
        let touched = Event::Touched {
            key: format!("{ROOT}/f"),
            version: "1".into(),
        };
        let events = [stored("f", "1"), touched, stored("f", "1")];
        assert_eq!(changes(recursive(), &events), ["Added f", "Updated f"]);
    }

    #[test]
    fn a_shallow_watch_sees_a_new_folder_and_nothing_in_it() {
        let events = [stored("a/b/f", "1"), stored("c/.alcove-dir", "1")];
        assert_eq!(changes(shallow(), &events), ["Added a", "Added c"]);
    }
}
