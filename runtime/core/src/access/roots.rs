//! A set of resources, each with the operations that are allowed on it and on all below it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::fast::RandomState;

use super::spelling::Spelling;
use super::{HOME_SCHEME, Naming, Reach};
use crate::resource::{Operation, Operations, Uri};

/// The index of the node whose children are schemes.
const TOP: usize = 0;

/// The paths of a role's grants, a token's `--read` and `--write`, or the host's `[files] roots`.
///
/// It is a trie over the scheme, the authority and the segments, so a look-up costs the same
/// however many roots there are.
pub struct Roots {
    /// Nodes refer to each other by index, since dropping deeply nested ones would need a deep
    /// stack.
    nodes: Vec<Node>,
}

#[derive(Default)]
struct Node {
    /// What is allowed here, and so on everything below.
    allowed: Operations,
    /// What is allowed at some root below.
    allowed_below: Operations,
    /// Each call looks up each of its names, so the hasher is a quick one.
    children: HashMap<Box<[u8]>, usize, RandomState>,
    /// A scheme's child for the empty authority. It is kept out of the map, because with AVX-512
    /// glibc takes longer to compare two empty slices than the rest of a walk takes.
    unnamed_child: Option<usize>,
}

/// What the roots say of one resource.
#[derive(Clone, Copy, Default)]
struct Found {
    allowed: Operations,
    allowed_below: Operations,
}

impl Default for Roots {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
        }
    }
}

impl Roots {
    /// Allows `operations` on `root` and all below it. A query is no part of a root.
    ///
    /// The root of a scheme covers every authority, but `home:///` is only one's own Home.
    pub fn insert(&mut self, root: &Uri, operations: Operations) {
        let mut names = vec![root.scheme().as_bytes()];
        if !root.is_root() || root.scheme() == HOME_SCHEME {
            names.push(root.authority().as_bytes());
            names.extend(root.segments());
        }
        self.insert_names(names, operations);
    }

    /// Allows `operations` on all of `scheme`, which is in lower case. Of `home:`, that takes in
    /// the folders of teams.
    pub fn insert_scheme(&mut self, scheme: &str, operations: Operations) {
        self.insert_names(vec![scheme.as_bytes()], operations);
    }

    fn insert_names(&mut self, names: Vec<&[u8]>, operations: Operations) {
        let mut index = TOP;
        for name in names {
            let unused_index = self.nodes.len();
            let node = &mut self.nodes[index];
            node.allowed_below |= operations;
            index = match name {
                b"" => *node.unnamed_child.get_or_insert(unused_index),
                _ => *node.children.entry(name.into()).or_insert(unused_index),
            };
            if index == unused_index {
                self.nodes.push(Node::default());
            }
        }
        self.nodes[index].allowed |= operations;
    }

    pub fn is_empty(&self) -> bool {
        self.nodes[TOP].children.is_empty()
    }

    pub(super) fn reach(&self, operation: Operation, uri: &Uri, naming: Naming) -> Reach {
        let found = self.find(uri, naming);
        if found.allowed.contains(operation) {
            Reach::Allowed
        } else if found.allowed_below.contains(operation) {
            Reach::WayDown
        } else {
            Reach::None
        }
    }

    /// Whether more is allowed somewhere below `uri` than on `uri` itself.
    pub(super) fn allow_more_below(&self, uri: &Uri, naming: Naming) -> bool {
        let found = self.find(uri, naming);
        let mut below = found.allowed_below.iter();
        below.any(|operation| !found.allowed.contains(operation))
    }

    /// Returns what is allowed on all of `scheme`.
    pub(super) fn on_all_of(&self, scheme: &str) -> Operations {
        let node = self.child(&self.nodes[TOP], scheme.as_bytes());
        node.map(|node| node.allowed).unwrap_or_default()
    }

    /// Returns what is allowed on parts of `scheme`.
    pub(super) fn on_parts_of(&self, scheme: &str) -> Operations {
        let node = self.child(&self.nodes[TOP], scheme.as_bytes());
        node.map(|node| node.allowed_below).unwrap_or_default()
    }

    /// Returns the names in the folder `uri` that are roots or lead to one.
    pub(super) fn names_in(&self, uri: &Uri, naming: Naming) -> Vec<&[u8]> {
        let spellings = naming.certain_spellings(uri);
        let nodes = spellings.filter_map(|spelling| self.node_of(uri.scheme(), &spelling));
        let names = nodes.flat_map(|node| node.children.keys());
        names.map(AsRef::as_ref).collect()
    }

    /// Whether `uri`, as it is spelled, is a root or leads to one.
    pub(super) fn pass_through(&self, uri: &Uri) -> bool {
        let spelling = Spelling::as_given(uri);
        self.node_of(uri.scheme(), &spelling).is_some()
    }

    /// Returns, for each root that `uri` is in, how many of its names lie below that root.
    pub(super) fn distances_to(&self, uri: &Uri, naming: Naming) -> Vec<usize> {
        let scheme = self.child(&self.nodes[TOP], uri.scheme().as_bytes());

        let mut distances = Vec::new();
        for spelling in naming.certain_spellings(uri) {
            let mut next = scheme.and_then(|scheme| self.child(scheme, &spelling.authority));
            let mut segments = spelling.segments();
            for distance in (0..=spelling.segments().count()).rev() {
                let Some(node) = next else {
                    break;
                };
                if !node.allowed.is_empty() {
                    distances.push(distance);
                }
                next = segments.next().and_then(|name| self.child(node, name));
            }
        }
        distances
    }

    /// Whether any root lies below `uri`.
    pub(super) fn lie_below(&self, uri: &Uri, naming: Naming) -> bool {
        !self.find(uri, naming).allowed_below.is_empty()
    }

    fn node_of(&self, scheme: &str, spelling: &Spelling) -> Option<&Node> {
        let scheme = self.child(&self.nodes[TOP], scheme.as_bytes())?;
        let top = self.child(scheme, &spelling.authority)?;
        let mut segments = spelling.segments();
        segments.try_fold(top, |node, name| self.child(node, name))
    }

    /// Returns the highest paths of `file:` on which `operation` is allowed, in no order.
    pub(super) fn file_tops(&self, operation: Operation) -> Vec<Uri> {
        if self.on_all_of("file").contains(operation) {
            return vec![Uri::of_file(Path::new("/"))];
        }
        let scheme = self.child(&self.nodes[TOP], b"file");
        let no_authority = scheme.and_then(|scheme| self.child(scheme, b""));

        let mut tops = Vec::new();
        let mut unvisited = Vec::from_iter(no_authority.map(|node| (node, PathBuf::new())));
        while let Some((node, path)) = unvisited.pop() {
            if node.allowed.contains(operation) {
                tops.push(Uri::of_file(&path));
            } else if node.allowed_below.contains(operation) {
                for (name, &index) in &node.children {
                    unvisited.push((&self.nodes[index], path.join(OsStr::from_bytes(name))));
                }
            }
        }
        tops
    }

    fn find(&self, uri: &Uri, naming: Naming) -> Found {
        let Some(scheme) = self.child(&self.nodes[TOP], uri.scheme().as_bytes()) else {
            return Found::default();
        };
        let mut found = Found {
            allowed: scheme.allowed,
            allowed_below: Operations::default(),
        };
        if uri.is_root() && uri.scheme() != HOME_SCHEME {
            found.allowed_below = scheme.allowed_below;
            return found;
        }

        for spelling in naming.certain_spellings(uri) {
            self.descend(scheme, &spelling, &mut found);
        }
        found
    }

    /// Follows a spelling down from its scheme, and adds what lies on the way to `found`.
    fn descend(&self, scheme: &Node, spelling: &Spelling, found: &mut Found) {
        let Some(mut node) = self.child(scheme, &spelling.authority) else {
            return;
        };
        found.allowed |= node.allowed;

        for segment in spelling.segments() {
            let Some(child) = self.child(node, segment) else {
                return;
            };
            node = child;
            found.allowed |= node.allowed;
        }
        found.allowed_below |= node.allowed_below;
    }

    fn child(&self, node: &Node, name: &[u8]) -> Option<&Node> {
        let index = match name {
            b"" => node.unnamed_child?,
            _ => *node.children.get(name)?,
        };
        Some(&self.nodes[index])
    }
}
