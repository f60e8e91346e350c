//! `mem:` is a scratch tree that lasts as long as its instance.
//!
//! This file and `streaming` check each request and announce its changes. The module `tree` holds
//! the data. The rules of delete, mkdir, move and copy are the SDK's.

mod blob;
mod drafts;
mod memory;
mod node;
mod paths;
mod streaming;
#[cfg(test)]
mod tests;
mod tree;

use std::slice;

use alcove_guest::streaming::Attributes;
use alcove_guest::{
    Caller, Change, ChangeKind, Condition, Content, Describe, Description, Entry, Error, Kind,
    List, Metadata, Read, Resolve, Result, Uri, Watch, Write, announce,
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

// A change of several nodes is made in one step, so that a lack of memory leaves none of it made.
impl alcove_guest::tree::Tree for Mem {
    fn create_directory(&mut self, caller: &Caller, uri: &Uri) -> Result<()> {
        self.create_directories(caller, slice::from_ref(uri))
    }

    fn create_directories(&mut self, _caller: &Caller, missing: &[Uri]) -> Result<()> {
        let Some(deepest) = missing.last() else {
            return Ok(());
        };
        paths::check_limits(&deepest.path())?;
        let nodes = missing.iter().map(|uri| (uri.path(), Node::Directory));
        self.insert(deepest.scheme(), nodes.collect())
    }

    fn remove(&mut self, caller: &Caller, uri: &Uri, _kind: Kind) -> Result<()> {
        self.remove_tree(caller, uri)
    }

    fn remove_tree(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        for removed in self.tree.remove(&uri.path()) {
            announce_path(uri.scheme(), &removed, ChangeKind::Deleted);
        }
        Ok(())
    }

    fn copy_tree(&mut self, _caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let mut nodes = self
            .tree
            .clone_subtree(&source.path(), &destination.path())?;
        for (path, node) in &mut nodes {
            if let Node::File(file) = node {
                file.mark_written(self.tree.get(path));
            }
        }
        self.insert(destination.scheme(), nodes)
    }

    fn move_tree(&mut self, caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let nodes = self
            .tree
            .clone_subtree(&source.path(), &destination.path())?;
        self.insert(destination.scheme(), nodes)?;
        self.remove_tree(caller, source)
    }
}

impl Describe for Mem {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Memory").summary("A scratch tree that is gone when the daemon stops.")
    }
}

// Every change is announced and every reader may see it, so the default methods are enough.
impl Watch for Mem {}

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
}

fn path_of(uri: &Uri) -> Result<String> {
    Ok(uri.refuse_query()?.path())
}

fn announce_path(scheme: &str, path: &str, kind: ChangeKind) {
    announce(Change::new(Uri::root(scheme).join(path), kind));
}
