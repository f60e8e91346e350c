//! Takes in what watches report.
//!
//! A report only ends the lifetime of what it names, here and in the kernel. The host is asked when
//! a program next uses that. So a change that nobody looks at costs no call, and the report of a
//! change that this mount has made does no harm.

use std::ffi::OsStr;
use std::path::Path;
use std::time::SystemTime;

use alcove_core::resource::ChangeKind;
use fuser::INodeNo;
use tokio::time::Instant;

use super::Tree;
use crate::mount::kernel::Invalidation;

impl Tree {
    /// Doubts what is at `path`, and all below it.
    pub fn doubt(&mut self, path: &Path, kind: ChangeKind) {
        let mut ino = INodeNo::ROOT;
        let mut names = path.iter().peekable();
        while let Some(name) = names.next() {
            let child = self.child(ino, name);
            let is_listed = child.is_some_and(|it| self.nodes[&it].is_listed);
            let is_last = names.peek().is_none();
            // A provider need not report the directories that a new file has brought with it.
            if !is_listed || (is_last && kind == ChangeKind::Deleted) {
                self.doubt_listing(ino);
            }
            if is_last || child.is_none() {
                self.note_change_in(ino);
                self.doubt_absence(ino, name);
            }
            match child {
                Some(child) => ino = child,
                None => return,
            }
        }

        for below in self.subtree(ino) {
            self.doubt_node(below);
            self.doubt_all_names_in(below);
        }
    }

    /// Doubts that the entries of a directory are those that were listed.
    pub fn doubt_listing(&mut self, ino: INodeNo) {
        let Ok(directory) = self.directory_mut(ino) else {
            return;
        };
        let was_fresh = directory.listing_lifetime().is_some();
        directory.expire_listing();
        if was_fresh {
            directory.entries_modified = SystemTime::now();
        }
        self.doubt_node(ino);
    }

    /// Doubts the attributes of a node, and that its name still leads to it.
    pub fn doubt_node(&mut self, ino: INodeNo) {
        let Some(node) = self.nodes.get_mut(&ino) else {
            return;
        };
        node.expires = node.expires.min(Instant::now());
        if !std::mem::take(&mut node.is_promised) || node.lookups == 0 {
            return;
        }

        // The name goes first. That waits for a lookup under way, which brings old attributes.
        let name = node.name.to_os_string();
        self.kernel.invalidate(match node.directory {
            Some(_) => Invalidation::DirectoryName(node.parent, name),
            None => Invalidation::Name(node.parent, name),
        });
        self.kernel.invalidate(Invalidation::Attributes(ino));
    }

    /// Doubts that a name is missing, if the kernel has been told so.
    pub(super) fn doubt_absence(&mut self, parent: INodeNo, name: &OsStr) {
        if let Ok(directory) = self.directory_mut(parent)
            && let Some(name) = directory.absent.take(name)
        {
            self.kernel.invalidate(Invalidation::Name(parent, name));
        }
    }

    fn doubt_all_names_in(&mut self, ino: INodeNo) {
        let Some(directory) = self
            .nodes
            .get_mut(&ino)
            .and_then(|it| it.directory.as_mut())
        else {
            return;
        };
        directory.changed = Instant::now();
        directory.is_known_writable = false;
        directory.expire_listing();
        for name in directory.absent.drain() {
            self.kernel.invalidate(Invalidation::Name(ino, name));
        }
    }

    fn note_change_in(&mut self, ino: INodeNo) {
        if let Ok(directory) = self.directory_mut(ino) {
            directory.changed = Instant::now();
        }
    }
}
