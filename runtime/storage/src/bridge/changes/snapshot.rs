//! What is in a watched tree, as far as this daemon knows.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Event;
use crate::bridge::objects::{Found, ancestors};
use crate::bridge::scoped::MARKER;
use crate::bridge::team::holds;
use alcove_core::resource::{ChangeKind, Kind};

/// What a node costs in memory beside its key.
const NODE_BYTES: usize = 96;

/// The part of a store that a watch covers.
#[derive(Clone)]
pub(in crate::bridge) struct Extent {
    /// The key of a file or a directory.
    pub root: String,
    pub recursive: bool,
}

impl Extent {
    pub fn contains(&self, key: &str) -> bool {
        holds(&self.root, key)
            && (self.recursive || key[self.root.len()..].matches('/').count() <= 1)
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        if self.recursive {
            holds(&self.root, &other.root)
        } else {
            self.root == other.root && !other.recursive
        }
    }
}

/// One difference between two states of a tree.
pub(in crate::bridge) struct Difference {
    pub key: String,
    pub change: ChangeKind,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Directory,
    /// With a digest of its version.
    File(u64),
}

impl Node {
    fn file(version: impl Hash) -> Self {
        let mut digest = DefaultHasher::new();
        version.hash(&mut digest);
        Self::File(digest.finish())
    }

    fn difference(self, key: &str, change: ChangeKind) -> Difference {
        let kind = if self == Self::Directory {
            Kind::Directory
        } else {
            Kind::File
        };
        Difference {
            key: key.to_owned(),
            change,
            kind,
        }
    }
}

pub(super) struct Snapshot {
    extent: Extent,
    nodes: BTreeMap<String, Node>,
}

impl Snapshot {
    pub fn new(extent: Extent, listing: Found) -> Self {
        // The top of a Home, `<owner>/home`, is there even when it is empty.
        let top =
            (extent.root.matches('/').count() == 1).then(|| (extent.root.clone(), Node::Directory));
        let mut snapshot = Self {
            extent,
            nodes: top.into_iter().collect(),
        };
        let ignore = &mut |_: &str, _, _| {};
        for folder in &listing.folders {
            snapshot.insert(folder, Node::Directory, ignore);
        }
        for object in &listing.objects {
            // Some buckets give no version in a listing.
            let node = match &object.version {
                Some(_) => Node::file(&object.version),
                None => Node::file((object.size, object.modified_ns)),
            };
            snapshot.insert(&object.key, node, ignore);
        }
        snapshot
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn bytes(&self) -> usize {
        self.nodes.keys().map(|key| key.len() + NODE_BYTES).sum()
    }

    pub fn apply(&mut self, event: &Event, differences: &mut Vec<Difference>) {
        let report =
            &mut |key: &str, node: Node, change| differences.push(node.difference(key, change));
        match event {
            Event::Stored { key, version } => self.insert(key, Node::file(version), report),
            Event::Directory { key } => self.insert(key, Node::Directory, report),
            Event::Gone { key } => self.remove(key, report),
        }
    }

    fn insert(&mut self, key: &str, node: Node, report: &mut impl FnMut(&str, Node, ChangeKind)) {
        let (key, node) = match key.rsplit_once('/') {
            Some((folder, MARKER)) => (folder, Node::Directory),
            _ => (key, node),
        };
        if !holds(&self.extent.root, key) {
            return;
        }
        let in_extent = ancestors(key)
            .rev()
            .filter(|folder| self.extent.contains(folder));
        let new_folders: Vec<_> = in_extent
            .take_while(|folder| !self.nodes.contains_key(*folder))
            .collect();
        for folder in new_folders.into_iter().rev() {
            self.nodes.insert(folder.to_owned(), Node::Directory);
            report(folder, Node::Directory, ChangeKind::Added);
        }
        if self.extent.contains(key) {
            match self.nodes.insert(key.to_owned(), node) {
                None => report(key, node, ChangeKind::Added),
                Some(old) if old != node => report(key, node, ChangeKind::Updated),
                Some(_) => {}
            }
        }
    }

    /// Children are reported before their parent.
    fn remove(&mut self, key: &str, report: &mut impl FnMut(&str, Node, ChangeKind)) {
        // `0` is the character after `/`, so this range is all that is below the key.
        let below = self.nodes.range(format!("{key}/")..format!("{key}0")).rev();
        let keys: Vec<String> = below
            .map(|(key, _)| key.clone())
            .chain([key.to_owned()])
            .collect();
        for key in keys {
            if let Some(node) = self.nodes.remove(&key) {
                report(&key, node, ChangeKind::Deleted);
            }
        }
    }

    pub fn differences_since(&self, old: &Self) -> Vec<Difference> {
        if self.nodes == old.nodes {
            return Vec::new();
        }
        let gone = old
            .nodes
            .iter()
            .rev()
            .filter(|(key, _)| !self.nodes.contains_key(*key));
        let mut differences: Vec<_> = gone
            .map(|(key, node)| node.difference(key, ChangeKind::Deleted))
            .collect();
        for (key, node) in &self.nodes {
            match old.nodes.get(key) {
                None => differences.push(node.difference(key, ChangeKind::Added)),
                Some(old) if old != node => {
                    differences.push(node.difference(key, ChangeKind::Updated))
                }
                Some(_) => {}
            }
        }
        differences
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(recursive: bool, events: &[Event]) -> Vec<String> {
        let mut snapshot = Snapshot::new(
            Extent {
                root: "o/home".into(),
                recursive,
            },
            Found::default(),
        );
        let mut differences = Vec::new();
        for event in events {
            snapshot.apply(event, &mut differences);
        }
        differences
            .iter()
            .map(|found| format!("{:?} {}", found.change, &found.key["o/home/".len()..]))
            .collect()
    }

    fn stored(path: &str, version: &str) -> Event {
        Event::Stored {
            key: format!("o/home/{path}"),
            version: Some(version.into()),
        }
    }

    #[test]
    fn a_file_brings_its_folders_and_goes_with_them() {
        let events = [
            stored("a/b/f", "1"),
            stored("a-b", "1"),
            Event::Gone {
                key: "o/home/a".into(),
            },
        ];
        let wanted = [
            "Added a",
            "Added a/b",
            "Added a/b/f",
            "Added a-b",
            "Deleted a/b/f",
            "Deleted a/b",
            "Deleted a",
        ];
        assert_eq!(changes(true, &events), wanted);
    }

    #[test]
    fn a_version_is_reported_once() {
        assert_eq!(
            changes(
                true,
                &[stored("f", "1"), stored("f", "1"), stored("f", "2")]
            ),
            ["Added f", "Updated f"]
        );
    }

    #[test]
    fn a_shallow_watch_sees_a_new_folder_and_nothing_in_it() {
        assert_eq!(
            changes(false, &[stored("a/b/f", "1"), stored("c/.alcove-dir", "1")]),
            ["Added a", "Added c"]
        );
    }
}
