//! The files and directories that the mount knows of, by inode number.
//!
//! This module has the structure, and the changes that programs here make to it. [`answers`] takes
//! in what the host says, [`doubt`] what watches report, and [`memory`] frees what is not needed.

mod answers;
mod doubt;
mod memory;
mod node;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::SystemTime;

use alcove_core::resource::{Kind, Result};
use fuser::INodeNo;
use rustix::io::Errno;
use tokio::time::Instant;

pub(super) use self::answers::{Listed, Question, SHORT_LIFETIME, WATCHED_LIFETIME};
pub(super) use self::node::{Directory, Node, Presence, Unsaved};
use super::errno::refusal;
use super::kernel::{Invalidation, Kernel};
use super::stat::Stat;

/// The least offset of an entry in a directory. Those below it are the start, `.` and `..`.
const FIRST_OFFSET: u64 = 3;

pub(super) struct Tree {
    /// The nodes are boxed, so that the table's spare room and its growth cost little.
    nodes: HashMap<INodeNo, Box<Node>>,
    /// No number is used twice, so the kernel never takes a new file for an old one.
    last_ino: u64,
    /// The name that the host has last said is missing, and when.
    last_missing: Option<(INodeNo, OsString, Instant)>,
    /// It has a random key, so that nobody can choose names whose hashes collide.
    hasher: RandomState,
    kernel: Kernel,
}

impl Tree {
    pub fn new(kernel: Kernel) -> Self {
        let stat = Stat::of_kind(Kind::Directory);
        let mut root = Node::new(INodeNo::ROOT, OsStr::new(""), stat, Instant::now());
        root.lookups = 1;
        Self {
            nodes: HashMap::from([(INodeNo::ROOT, Box::new(root))]),
            last_ino: INodeNo::ROOT.0,
            last_missing: None,
            hasher: RandomState::new(),
            kernel,
        }
    }

    /// Fails with `ESTALE` if there is no such node, which has the kernel look its path up again.
    pub fn node(&self, ino: INodeNo) -> Result<&Node> {
        let node = self.nodes.get(&ino).map(Box::as_ref);
        node.ok_or_else(|| refusal(Errno::STALE))
    }

    pub fn node_mut(&mut self, ino: INodeNo) -> Result<&mut Node> {
        let node = self.nodes.get_mut(&ino).map(Box::as_mut);
        node.ok_or_else(|| refusal(Errno::STALE))
    }

    pub fn directory(&self, ino: INodeNo) -> Result<&Directory> {
        let directory = self.node(ino)?.directory.as_deref();
        directory.ok_or_else(|| refusal(Errno::NOTDIR))
    }

    pub fn directory_mut(&mut self, ino: INodeNo) -> Result<&mut Directory> {
        let directory = self.node_mut(ino)?.directory.as_deref_mut();
        directory.ok_or_else(|| refusal(Errno::NOTDIR))
    }

    pub fn child(&self, parent: INodeNo, name: &OsStr) -> Option<INodeNo> {
        let children = &self.directory(parent).ok()?.children;
        let ino = *children.get(&self.offset_of(name))?;
        (*self.nodes.get(&ino)?.name == *name).then_some(ino)
    }

    /// Returns the path that a node has, or last had, from the top of the mount.
    pub fn path(&self, mut ino: INodeNo) -> Result<PathBuf> {
        let mut names = Vec::new();
        while ino != INodeNo::ROOT {
            let node = self.node(ino)?;
            // What a directory's name now leads to is not that directory.
            if node.directory.is_some() && !node.has_name() {
                return Err(refusal(Errno::STALE));
            }
            names.push(&*node.name);
            ino = node.parent;
        }
        Ok(names.iter().rev().collect())
    }

    /// Returns as much as is still known of a node's path, even if its directory has gone.
    pub fn last_path(&self, mut ino: INodeNo) -> PathBuf {
        let mut names = Vec::new();
        while let Some(node) = self.nodes.get(&ino).filter(|_| ino != INodeNo::ROOT) {
            names.push(&*node.name);
            ino = node.parent;
        }
        names.iter().rev().collect()
    }

    /// Whether a directory holds a file that the host does not have yet.
    pub fn holds_new_file(&self, ino: INodeNo) -> Result<bool> {
        let mut children = self.directory(ino)?.children.values();
        Ok(children.any(|child| self.nodes[child].presence == Presence::New))
    }

    /// Adds a file or a directory that a program here has made.
    pub fn add(&mut self, parent: INodeNo, name: &OsStr, stat: Stat) -> Result<INodeNo> {
        // The kernel knows of its own change.
        self.directory_mut(parent)?.absent.remove(name);
        let ino = self.insert(Node::new(parent, name, stat, Instant::now()))?;
        self.node_mut(ino)?.is_listed = true;
        self.note_own_change_in(parent);
        Ok(ino)
    }

    /// Removes a name that a program here has removed.
    pub fn unlink(&mut self, parent: INodeNo, name: &OsStr) {
        if let Some(ino) = self.child(parent, name) {
            self.remove(ino, Presence::Unlinked);
        }
        self.note_own_change_in(parent);
    }

    /// Gives a node the name that it has been moved to on the host.
    pub fn rename(&mut self, ino: INodeNo, parent: INodeNo, name: &OsStr) -> Result<()> {
        self.directory_mut(parent)?.absent.remove(name);
        self.detach(ino);
        self.unlink(parent, name);

        let node = self.node_mut(ino)?;
        let old_parent = std::mem::replace(&mut node.parent, parent);
        node.name = name.into();
        node.presence = Presence::Present;
        node.is_listed = true;
        self.attach(ino)?;
        self.note_own_change_in(old_parent);

        // A move may change etags: on a disk the file's own, and in a bucket those of a whole tree.
        for moved in self.subtree(ino) {
            let node = self.node_mut(moved)?;
            node.stat.forget_etag();
            node.checked = Instant::now();
        }
        Ok(())
    }

    /// Has a file show what the host has again, after writes that could not be saved.
    pub fn abandon_writes(&mut self, ino: INodeNo) {
        let Ok(node) = self.node_mut(ino) else {
            return;
        };
        node.unsaved = None;
        node.is_cached = false;
        let parent = node.parent;
        // Even a new file may be on the host, if only the answer was lost.
        if node.presence == Presence::New {
            node.presence = Presence::Present;
        }
        self.doubt_node(ino);
        self.doubt_listing(parent);
        self.kernel.invalidate(Invalidation::Content(ino));
    }

    /// Notes that the entries of a directory have changed, and with them its time.
    fn note_own_change_in(&mut self, ino: INodeNo) {
        let Ok(node) = self.node_mut(ino) else {
            return;
        };
        // The kernel drops its own copy of the attributes.
        if node.stat.modified.is_some() {
            node.expires = Instant::now();
        }
        if let Some(directory) = &mut node.directory {
            directory.entries_modified = SystemTime::now();
        }
    }

    /// Returns a node and all that are below it.
    fn subtree(&self, top: INodeNo) -> Vec<INodeNo> {
        let mut found = vec![top];
        let mut next = 0;
        while let Some(&ino) = found.get(next) {
            if let Some(directory) = self.nodes.get(&ino).and_then(|it| it.directory.as_ref()) {
                found.extend(directory.children.values());
            }
            next += 1;
        }
        found
    }

    /// Returns the offset of an entry, which the kernel takes to be a positive `i64`.
    fn offset_of(&self, name: &OsStr) -> u64 {
        (self.hasher.hash_one(name) >> 2) + FIRST_OFFSET
    }

    /// Adds a node, in place of any that has its name.
    fn insert(&mut self, node: Node) -> Result<INodeNo> {
        self.directory(node.parent)?;
        self.last_ino += 1;
        let ino = INodeNo(self.last_ino);
        self.nodes.insert(ino, Box::new(node));
        self.attach(ino)?;
        Ok(ino)
    }

    /// Enters a node in its parent, under its name.
    fn attach(&mut self, ino: INodeNo) -> Result<()> {
        let node = self.node(ino)?;
        let parent = node.parent;
        let name = node.name.clone();
        let offset = self.offset_of(&name);

        if let Some(&replaced) = self.directory(parent)?.children.get(&offset) {
            self.remove(replaced, Presence::Vanished);
        }
        self.directory_mut(parent)?.children.insert(offset, ino);
        self.doubt_absence(parent, &name);
        Ok(())
    }

    /// Takes a node out of its parent's entries, if it is among them.
    fn detach(&mut self, ino: INodeNo) {
        let Ok(node) = self.node(ino) else {
            return;
        };
        let offset = self.offset_of(&node.name);
        if let Ok(parent) = self.directory_mut(node.parent)
            && parent.children.get(&offset) == Some(&ino)
        {
            parent.children.remove(&offset);
        }
    }

    /// Takes the names of a node and of all below it. Those that are not in use are dropped.
    fn remove(&mut self, top: INodeNo, presence: Presence) {
        self.detach(top);
        for ino in self.subtree(top) {
            if presence == Presence::Vanished {
                self.doubt_node(ino);
            }
            let Some(node) = self.nodes.get_mut(&ino) else {
                continue;
            };
            node.presence = presence;
            if let Some(directory) = &mut node.directory {
                directory.children.clear();
            }
            if node.lookups == 0 && !node.is_open() {
                self.nodes.remove(&ino);
            }
        }
    }
}
