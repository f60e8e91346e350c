//! `mem:` is a scratch tree that lasts as long as its instance.
//!
//! This file and `streaming` check each request and announce its changes. The module `tree` holds
//! the data.

mod blob;
mod drafts;
mod memory;
mod node;
mod paths;
mod streaming;
#[cfg(test)]
mod tests;
mod tree;

use alcove_guest::streaming::Attributes;
use alcove_guest::{
    Caller, Change, ChangeKind, Condition, Content, CopyTo, Delete, Describe, Description, Entry,
    Error, List, Metadata, Mkdir, MoveTo, Read, Resolve, Result, Uri, Watch, Write, announce,
};

use self::drafts::Drafts;
use self::node::{File, Node};
use self::tree::Tree;

/// The provider of `mem:`. It is not `stateless`, so one instance serves every call.
#[derive(Default)]
struct Mem {
    tree: Tree,
    drafts: Drafts,
}

alcove_guest::export!(
    Mem: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Watch,
        ReadRange, WriteStream, ListPage, SetAttributes, ReportSpace;
    schemes = ["mem"]
);

impl Read for Mem {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        self.find_file(uri)?.content()
    }
}

impl List for Mem {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let children = self.tree.children(&path_of(uri)?, None)?;
        let entries = children.map(|(name, node)| Entry::new(name, node.kind()));
        Ok(entries.collect())
    }
}

impl Resolve for Mem {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let node = self.tree.find(&path_of(uri)?)?;
        Ok(node.metadata())
    }
}

impl Write for Mem {
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let file = File::new(content.data.into(), content.content_type);
        self.store(uri, file, &condition, Attributes::default())
    }
}

impl Delete for Mem {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
        let path = path_of(uri)?;
        self.tree.find(&path)?;

        if uri.is_root() {
            return Err(Error::denied("the root cannot be deleted"));
        }
        if !recursive && self.tree.has_children(&path) {
            return Err(Error::denied(format!(
                "{uri} is a directory that is not empty; deleting it needs recursive"
            )));
        }

        self.remove(uri.scheme(), &path);
        Ok(())
    }
}

impl Mkdir for Mem {
    fn mkdir(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        let path = path_of(uri)?;

        let mut missing = Vec::new();
        for directory in paths::ancestors_and_self(&path) {
            match self.tree.get(directory) {
                Some(Node::Directory) => {}
                Some(Node::File(_)) => return Err(Error::exists(format!("{directory} is a file"))),
                None => {
                    paths::check_limits(directory)?;
                    missing.push((directory.to_owned(), Node::Directory));
                }
            }
        }
        self.insert(uri.scheme(), missing)
    }
}

impl MoveTo for Mem {
    fn move_to(
        &mut self,
        _caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let from = path_of(source)?;
        if from == path_of(destination)? && !fail_if_exists {
            // Moving something onto itself changes nothing, but it has to exist.
            self.tree.find(&from)?;
            return Ok(());
        }

        let nodes = self.plan(Transfer::Move, source, destination, fail_if_exists)?;
        self.insert(destination.scheme(), nodes)?;
        self.remove(source.scheme(), &from);
        Ok(())
    }
}

impl CopyTo for Mem {
    fn copy_to(
        &mut self,
        _caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let mut nodes = self.plan(Transfer::Copy, source, destination, fail_if_exists)?;
        for (path, node) in &mut nodes {
            if let Node::File(file) = node {
                file.mark_written(self.tree.get(path));
            }
        }
        self.insert(destination.scheme(), nodes)
    }
}

impl Describe for Mem {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Memory").summary("A scratch tree that is gone when the daemon stops.")
    }
}

// Every change is announced and every reader may see it, so the default methods are enough.
impl Watch for Mem {}

/// The two operations that put a source at a destination.
#[derive(Clone, Copy, PartialEq)]
enum Transfer {
    /// A move refuses a destination that is a directory with anything in it.
    Move,
    /// A copy merges into such a directory.
    Copy,
}

impl Mem {
    /// Returns the file at `uri`. Fails as "not found" for a directory too.
    fn find_file(&self, uri: &Uri) -> Result<&File> {
        match self.tree.find(&path_of(uri)?)? {
            Node::File(file) => Ok(file),
            Node::Directory => Err(Error::not_found(format!(
                "{uri} is a directory; list it instead"
            ))),
        }
    }

    /// Fails unless a file can be written at `path` under `condition`.
    fn check_write(&self, path: &str, condition: &Condition) -> Result<()> {
        self.tree.require_parent(path)?;

        // A directory has no etag, but it must still count as existing.
        let existing = self.tree.get(path);
        let etag = existing.map(|node| node.metadata().etag.unwrap_or_default());
        condition.check(etag.as_deref())?;

        match existing {
            Some(Node::Directory) => Err(tree::kind_mismatch_error(path)),
            _ => Ok(()),
        }
    }

    /// Writes `file` at `uri` if `condition` holds, and announces it.
    fn store(
        &mut self,
        uri: &Uri,
        mut file: File,
        condition: &Condition,
        attributes: Attributes,
    ) -> Result<()> {
        let path = path_of(uri)?;
        self.check_write(&path, condition)?;

        file.mark_written(self.tree.get(&path));
        file.set_attributes(attributes);
        self.insert(uri.scheme(), vec![(path, Node::File(file))])
    }

    /// Stores all of `nodes` or none, and announces them.
    fn insert(&mut self, scheme: &str, nodes: Vec<(String, Node)>) -> Result<()> {
        for (path, kind) in self.tree.insert_all(nodes)? {
            announce_path(scheme, &path, kind);
        }
        Ok(())
    }

    /// Removes `path` and all that is inside it, and announces each removal.
    fn remove(&mut self, scheme: &str, path: &str) {
        for removed in self.tree.remove(path) {
            announce_path(scheme, &removed, ChangeKind::Deleted);
        }
    }

    /// Checks a move or a copy, and returns the nodes to store at its destination.
    fn plan(
        &self,
        transfer: Transfer,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<Vec<(String, Node)>> {
        let from = path_of(source)?;
        let to = path_of(destination)?;

        self.tree.find(&from)?;
        self.tree.require_parent(&to)?;
        if fail_if_exists && self.tree.get(&to).is_some() {
            return Err(Error::exists(format!("{destination} already exists")));
        }
        if to.is_empty() || paths::is_within(&to, &from) {
            return Err(overlap_error(source));
        }

        let nodes = self.tree.clone_subtree(&from, &to)?;
        if transfer == Transfer::Move && self.tree.has_children(&to) {
            return Err(Error::denied(format!(
                "{destination} is a directory that is not empty"
            )));
        }
        // A copy to an ancestor can land in the source too: `a/b` to `a` puts `a/b/b` at `a/b`.
        if nodes.iter().any(|(path, _)| paths::is_within(path, &from)) {
            return Err(overlap_error(source));
        }
        Ok(nodes)
    }
}

fn path_of(uri: &Uri) -> Result<String> {
    Ok(uri.refuse_query()?.path())
}

fn announce_path(scheme: &str, path: &str, kind: ChangeKind) {
    announce(Change::new(Uri::root(scheme).join(path), kind));
}

fn overlap_error(source: &Uri) -> Error {
    Error::invalid(format!(
        "{source} cannot go onto or into itself, or onto the root"
    ))
}
