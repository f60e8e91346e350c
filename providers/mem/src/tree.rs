//! The tree of files and directories, stored as one sorted map from path to node.
//!
//! Ranges of that map stand in for walking the tree. `0` is the character after `/`, so what is
//! inside the directory `a` is exactly the range from `a/` up to `a0`. And since NUL is the lowest
//! character, `a\0` is the first possible key after `a`.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::iter;

use alcove_guest::{ChangeKind, Error, Result};

use crate::node::Node;
use crate::{blob, memory, paths};

/// All the files and directories of one instance. It always has a root directory.
pub struct Tree {
    /// The nodes, by path.
    nodes: BTreeMap<String, Node>,
    /// The version of the file that was stored last.
    last_version: u64,
    /// The memory that an operation on every node at once needs. The tree does not grow into it.
    working_bytes: usize,
}

impl Default for Tree {
    fn default() -> Self {
        // Versions start at a random number, so that no etag of an earlier instance matches. The
        // shift leaves room to count up without overflow.
        let last_version = RandomState::new().hash_one(()) >> 1;
        Self {
            nodes: BTreeMap::from([(String::new(), Node::Directory)]),
            last_version,
            working_bytes: 0,
        }
    }
}

impl Tree {
    pub fn get(&self, path: &str) -> Option<&Node> {
        self.nodes.get(path)
    }

    /// Returns the node at `path`, or fails as "not found".
    pub fn find(&self, path: &str) -> Result<&Node> {
        self.get(path).ok_or_else(|| not_found_error(path))
    }

    pub fn find_mut(&mut self, path: &str) -> Result<&mut Node> {
        self.nodes
            .get_mut(path)
            .ok_or_else(|| not_found_error(path))
    }

    /// Fails unless `path` is within the limits of a path and its parent is a directory.
    pub fn require_parent(&self, path: &str) -> Result<()> {
        paths::check_limits(path)?;
        self.require_directory(paths::parent(path))
    }

    fn require_directory(&self, path: &str) -> Result<()> {
        match self.find(path)? {
            Node::Directory => Ok(()),
            Node::File(_) => Err(Error::not_found(format!("/{path} is not a directory"))),
        }
    }

    /// Lists a directory in order of name, from the first name that follows `after`. It does not
    /// visit all that is inside the subdirectories.
    pub fn children<'a>(
        &'a self,
        directory: &str,
        after: Option<&str>,
    ) -> Result<impl Iterator<Item = (&'a str, &'a Node)> + use<'a>> {
        self.require_directory(directory)?;
        let prefix = if directory.is_empty() {
            String::new()
        } else {
            format!("{directory}/")
        };

        let mut next_key = format!("{prefix}{}\0", after.unwrap_or_default());
        Ok(iter::from_fn(move || {
            loop {
                let (path, node) = self.nodes.range(next_key.clone()..).next()?;
                let relative_path = path.strip_prefix(&prefix)?;
                let Some((child, _)) = relative_path.split_once('/') else {
                    next_key = format!("{path}\0");
                    return Some((relative_path, node));
                };
                // This node is inside a child, so skip to the end of that child's range.
                next_key = format!("{prefix}{child}0");
            }
        }))
    }

    /// Returns the nodes inside `path`, which must not be the root.
    fn descendants(&self, path: &str) -> impl Iterator<Item = (&String, &Node)> {
        self.nodes.range(format!("{path}/")..format!("{path}0"))
    }

    /// Returns the node at `path`, which must not be the root, and then the nodes inside it.
    fn subtree(&self, path: &str) -> impl Iterator<Item = (&String, &Node)> {
        let top = self.nodes.get_key_value(path);
        top.into_iter().chain(self.descendants(path))
    }

    /// Returns a copy of each node at or inside `from`, with the path that it would have at `to`.
    pub fn clone_subtree(&self, from: &str, to: &str) -> Result<Vec<(String, Node)>> {
        let cost: usize = self
            .subtree(from)
            .map(|(path, _)| memory::node_cost(path) + to.len())
            .sum();
        memory::require_available(2 * cost)?;

        let mut nodes = Vec::new();
        for (path, node) in self.subtree(from) {
            let new_path = [to, &path[from.len()..]].concat();
            paths::check_limits(&new_path)?;
            nodes.push((new_path, node.clone()));
        }
        Ok(nodes)
    }

    /// Stores all of `nodes` or none, and returns each path that changed and how.
    pub fn insert_all(&mut self, nodes: Vec<(String, Node)>) -> Result<Vec<(String, ChangeKind)>> {
        let added_bytes = self.check_insert(&nodes)?;
        self.working_bytes += added_bytes;

        let mut changes = Vec::new();
        for (path, mut node) in nodes {
            if let Node::File(file) = &mut node {
                self.last_version += 1;
                file.version = self.last_version;
            }
            let replaced = self.nodes.insert(path.clone(), node);
            match replaced {
                None => changes.push((path, ChangeKind::Added)),
                Some(Node::File(_)) => changes.push((path, ChangeKind::Updated)),
                Some(Node::Directory) => {}
            }
        }
        Ok(changes)
    }

    /// Checks that all of `nodes` can be stored, and returns the cost of those that are new.
    fn check_insert(&self, nodes: &[(String, Node)]) -> Result<usize> {
        let mut added_bytes = 0;
        let mut adds_content = false;
        for (path, node) in nodes {
            match (self.get(path), node) {
                (None, _) => added_bytes += memory::node_cost(path),
                (Some(Node::Directory), Node::Directory) => {}
                // The content that is replaced may be shared with a copy, and then is not freed.
                (Some(Node::File(_)), Node::File(file)) => adds_content |= file.heap_size() > 0,
                _ => return Err(kind_mismatch_error(path)),
            }
        }

        if adds_content || added_bytes > 0 {
            self.require_room(2 * added_bytes)?;
        }
        Ok(added_bytes)
    }

    /// Fails unless `bytes` more can be kept.
    pub fn require_room(&self, bytes: usize) -> Result<()> {
        // The host copies a write into this instance before any code here can refuse it, so there
        // must always be room left for the largest one.
        memory::require_available(memory::largest_write() + self.working_bytes + bytes)
    }

    /// Estimates how many more bytes of content can be kept.
    pub fn room(&self) -> u64 {
        // Each node counts once for itself, and once for an operation on it.
        let taken = blob::held_bytes() + 2 * self.working_bytes;
        memory::capacity().saturating_sub(taken as u64)
    }

    /// Removes `path` and all that is inside it. Returns the removed paths, with the contents of
    /// each directory before the directory itself.
    pub fn remove(&mut self, path: &str) -> Vec<String> {
        let mut removed: Vec<String> = self.subtree(path).map(|(path, _)| path.clone()).collect();
        removed.reverse();

        for path in &removed {
            self.nodes.remove(path);
            self.working_bytes -= memory::node_cost(path);
        }
        removed
    }
}

fn not_found_error(path: &str) -> Error {
    Error::not_found(format!("/{path} is not there"))
}

pub fn kind_mismatch_error(path: &str) -> Error {
    Error::denied(format!(
        "/{path}: a file and a directory cannot replace each other"
    ))
}
