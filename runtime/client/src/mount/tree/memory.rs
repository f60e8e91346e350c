//! Frees the nodes that are no longer needed.
//!
//! A node is needed while the kernel refers to it, or while it is part of its directory's listing.
//! The kernel lets go only when memory runs short, so past a limit it is asked to.

use fuser::INodeNo;

use super::{Presence, Tree};
use crate::mount::kernel::Invalidation;

/// The number of nodes past which those that have expired are dropped. Each takes about 400 bytes.
pub(super) const MAX_NODES: usize = 150_000;

impl Tree {
    /// Notes that the kernel has given up `count` references to a node.
    pub fn forget(&mut self, ino: INodeNo, count: u64) {
        let Some(node) = self.nodes.get_mut(&ino) else {
            return;
        };
        node.lookups = node.lookups.saturating_sub(count);
        if node.lookups > 0 || ino == INodeNo::ROOT {
            return;
        }
        if node.directory.is_some() {
            self.drop_listing(ino);
        }
        self.drop_if_unused(ino);
    }

    /// Drops what has expired, if there are too many nodes.
    pub fn trim(&mut self) {
        if self.nodes.len() <= MAX_NODES {
            return;
        }
        let has_expired_listing = |ino: &INodeNo| {
            let directory = self.nodes[ino].directory.as_ref();
            directory.is_some_and(|directory| directory.listing_lifetime().is_none())
        };
        let directories: Vec<_> = self
            .nodes
            .keys()
            .copied()
            .filter(has_expired_listing)
            .collect();
        for ino in directories {
            self.drop_listing(ino);
        }

        // A directory may be somebody's working directory, so those are left to the kernel.
        for node in self.nodes.values() {
            if node.directory.is_none() && node.lookups > 0 && !node.is_fresh() && !node.is_open() {
                let name = node.name.to_os_string();
                self.kernel
                    .invalidate(Invalidation::Eviction(node.parent, name));
            }
        }
    }

    /// Drops a node, unless the kernel or its directory's listing needs it.
    pub(super) fn drop_if_unused(&mut self, ino: INodeNo) {
        let Some(node) = self.nodes.get(&ino) else {
            return;
        };
        let parent = self
            .nodes
            .get(&node.parent)
            .and_then(|it| it.directory.as_ref());
        let is_parent_listed = parent.is_some_and(|parent| parent.listing_expires.is_some());
        let is_in_listing = node.has_name() && node.is_listed && is_parent_listed;
        if node.lookups == 0 && !node.is_open() && !is_in_listing {
            self.remove(ino, Presence::Vanished);
        }
    }

    fn drop_listing(&mut self, ino: INodeNo) {
        let Ok(directory) = self.directory_mut(ino) else {
            return;
        };
        directory.listing_expires = None;
        let children: Vec<_> = directory.children.values().copied().collect();
        for child in children {
            self.drop_if_unused(child);
        }
    }
}
