//! Takes in what the host says of a name or of a directory.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::time::{Duration, SystemTime};

use alcove_core::resource::{Kind, Result};
use fuser::INodeNo;
use tokio::time::Instant;

use super::{Node, Presence, Tree};
use crate::mount::kernel::Invalidation;
use crate::mount::stat::Stat;

/// How long an answer is used where no watch would report a change.
pub(in crate::mount) const SHORT_LIFETIME: Duration = Duration::from_millis(750);

/// How long an answer is used under a watch. A watch does not report all, such as the loss of a
/// grant, or another machine's change to a network disk.
pub(in crate::mount) const WATCHED_LIFETIME: Duration = Duration::from_secs(60);

/// Less than it takes another client to make a file and have a program here hear of that.
const MOMENT: Duration = Duration::from_millis(1);

/// The most missing names that one directory remembers. Programs look for a few over and over, such
/// as `.git`. Any others get the short lifetime.
const MAX_ABSENT_NAMES: usize = 32;

/// When the host was asked, and for how long its answer may be used.
#[derive(Clone, Copy)]
pub(in crate::mount) struct Question {
    pub asked: Instant,
    pub lifetime: Duration,
}

/// An entry of a listing.
pub(in crate::mount) struct Listed {
    pub name: OsString,
    pub stat: Stat,
    /// Whether the listing told more than the kind.
    pub has_details: bool,
}

impl Tree {
    /// Takes in what is at a name, and returns its node if it has one.
    pub fn record(
        &mut self,
        parent: INodeNo,
        name: &OsStr,
        found: Option<Stat>,
        question: Question,
    ) -> Result<Option<INodeNo>> {
        let known = self.child(parent, name);
        if let Some(ino) = known
            && !self.node(ino)?.takes_answer(question.asked)
        {
            return Ok(known);
        }

        let Some(stat) = found else {
            if let Some(ino) = known {
                self.remove(ino, Presence::Vanished);
                self.note_new_listing(parent)?;
            }
            self.last_missing = Some((parent, name.to_owned(), Instant::now()));
            return Ok(None);
        };
        let ino = match known {
            Some(ino) if self.node(ino)?.stat.kind == stat.kind => {
                self.update(ino, stat)?;
                ino
            }
            _ => {
                let mut node = Node::new(parent, name, stat, question.asked);
                node.is_listed = known.is_some();
                self.insert(node)?
            }
        };

        let expires = self.expiry(parent, question)?;
        let node = self.node_mut(ino)?;
        node.checked = question.asked;
        node.expires = expires;
        node.is_promised = true;
        Ok(Some(ino))
    }

    /// Takes in all the entries of a directory.
    pub fn record_listing(
        &mut self,
        parent: INodeNo,
        entries: Vec<Listed>,
        question: Question,
    ) -> Result<()> {
        let directory = self.directory(parent)?;
        let mut unlisted: HashSet<INodeNo> = directory.children.values().copied().collect();
        let mut has_changed = false;

        for entry in entries {
            let Some(ino) = self.record_entry(parent, entry, question)? else {
                continue;
            };
            unlisted.remove(&ino);
            has_changed |= !std::mem::replace(&mut self.node_mut(ino)?.is_listed, true);
        }
        for ino in unlisted {
            has_changed |= self.record_unlisted(ino, question);
        }

        let was_complete = self.directory(parent)?.listing_expires.is_some();
        if has_changed && was_complete {
            self.directory_mut(parent)?.entries_modified = SystemTime::now();
        }
        if has_changed {
            self.note_new_listing(parent)?;
        }
        let expires = self.expiry(parent, question)?;
        let directory = self.directory_mut(parent)?;
        directory.listing_expires = Some(expires);
        directory.is_known_writable = false;
        Ok(())
    }

    /// Returns for how long the kernel may take a name to be missing, and remembers that it does.
    pub fn record_absence(
        &mut self,
        parent: INodeNo,
        name: &OsStr,
        question: Question,
    ) -> Result<Duration> {
        let expires = self.expiry(parent, question)?;
        let lifetime = expires.saturating_duration_since(Instant::now());

        let absent = &mut self.directory_mut(parent)?.absent;
        if absent.len() >= MAX_ABSENT_NAMES && !absent.contains(name) {
            return Ok(lifetime.min(SHORT_LIFETIME));
        }
        absent.insert(name.to_owned());
        Ok(lifetime)
    }

    /// Whether the host has said a moment ago that a name is missing. The kernel looks a name up
    /// just before it creates it, and the host need not be asked twice.
    pub fn is_just_found_missing(&self, parent: INodeNo, name: &OsStr) -> bool {
        let Some((last_parent, last_name, answered)) = &self.last_missing else {
            return false;
        };
        *last_parent == parent && last_name == name && answered.elapsed() < MOMENT
    }

    /// Takes in a change that this mount has made to a file. The version is known but for its etag.
    pub fn record_own_change(&mut self, ino: INodeNo, stat: Stat) -> Result<()> {
        let node = self.node_mut(ino)?;
        node.stat = stat;
        node.checked = Instant::now();
        // With no etag, the next answer cannot prove that the pages are of its version.
        node.is_cached = false;
        node.seam = None;
        self.doubt_node(ino);
        Ok(())
    }

    fn record_entry(
        &mut self,
        parent: INodeNo,
        entry: Listed,
        question: Question,
    ) -> Result<Option<INodeNo>> {
        if entry.has_details {
            return self.record(parent, &entry.name, Some(entry.stat), question);
        }
        if let Some(ino) = self.child(parent, &entry.name) {
            return Ok(Some(ino));
        }
        let node = Node::new(parent, &entry.name, entry.stat, question.asked);
        self.insert(node).map(Some)
    }

    /// Notes that a listing lacks a node, and returns whether the one before had it. The node may
    /// still exist, so its next use asks the host.
    fn record_unlisted(&mut self, ino: INodeNo, question: Question) -> bool {
        let Ok(node) = self.node_mut(ino) else {
            return false;
        };
        if !node.takes_answer(question.asked) || !node.is_listed {
            return false;
        }
        node.is_listed = false;
        self.doubt_node(ino);
        self.drop_if_unused(ino);
        true
    }

    /// Notes that the entries which the kernel has of a directory are out of date.
    fn note_new_listing(&mut self, parent: INodeNo) -> Result<()> {
        self.node_mut(parent)?.is_cached = false;
        Ok(())
    }

    fn update(&mut self, ino: INodeNo, stat: Stat) -> Result<()> {
        let node = self.node_mut(ino)?;
        let has_changed = stat.kind == Kind::File && !node.stat.is_same_version(&stat);
        node.stat = stat;
        if !has_changed {
            return Ok(());
        }

        node.generation = node.generation.wrapping_add(1);
        node.is_cached = false;
        node.seam = None;
        // A file that is not open loses its pages when it is next opened.
        if node.is_open() {
            self.kernel.invalidate(Invalidation::Content(ino));
        } else if node.lookups > 0 && !node.lifetime().is_zero() {
            self.kernel.invalidate(Invalidation::Attributes(ino));
        }
        Ok(())
    }

    /// Returns until when an answer about what is in a directory may be used.
    fn expiry(&self, parent: INodeNo, question: Question) -> Result<Instant> {
        let now = Instant::now();
        if self.directory(parent)?.changed > question.asked {
            return Ok(now);
        }
        Ok(now + question.lifetime)
    }
}
