//! The property `lockdiscovery`, which shows a caller the locks on what is in their reach.

use alcove_core::resource::{NamespacePath, Operation};

use super::lock_table::{CoveringLock, Extent, Sharing};
use super::{Dav, xml};
use crate::host::ResourceKey;

/// The most locks that are reported for one resource. A listing repeats them for each entry.
const MAX_REPORTED_LOCKS: usize = 16;

impl Dav {
    /// Returns the content of the property for the resource at `path`, whose key is `key`.
    pub(super) fn locks_xml(&self, path: &NamespacePath, key: &ResourceKey) -> String {
        let locks = self.locks().covering(key, MAX_REPORTED_LOCKS);
        if locks.is_empty() || !self.may_see_locks_at(path) {
            return String::new();
        }
        locks.iter().map(|lock| self.lock_xml(path, lock)).collect()
    }

    /// Whoever asks has been shown the resource, which a store may have opened with no grant. But a
    /// folder on the way down is shown by its name alone.
    fn may_see_locks_at(&self, path: &NamespacePath) -> bool {
        let Ok(Some(uri)) = self.uri_at(path) else {
            return false;
        };
        let access = self.access(&uri);
        !access.has_path_rules(uri.scheme()) || access.allows(Operation::Resolve, &uri)
    }

    /// Only a lock's holder sees its token. A lock whose root is out of reach is shown as one on
    /// `path` itself, with no owner, so that a client still learns why it cannot write.
    fn lock_xml(&self, path: &NamespacePath, covering: &CoveringLock) -> String {
        let lock = &covering.active.lock;
        let root = (0..covering.levels_above).fold(path.clone(), |path, _| path.parent());
        let is_root_seen = self.may_see_locks_at(&root);
        let (root, owner) = match &lock.owner_xml {
            _ if !is_root_seen => (path, ""),
            owner => (&lock.path, owner.as_deref().unwrap_or_default()),
        };

        let scope = match lock.sharing {
            Sharing::Exclusive => "exclusive",
            Sharing::Shared => "shared",
        };
        let depth = match lock.extent {
            Extent::Resource => "0",
            Extent::Tree => "infinity",
        };
        let seconds = covering.active.seconds_left();
        let mut out = format!(
            "<D:activelock><D:lockscope><D:{scope}/></D:lockscope>\
             <D:locktype><D:write/></D:locktype><D:depth>{depth}</D:depth>{owner}\
             <D:timeout>Second-{seconds}</D:timeout>"
        );
        if lock.holder == self.holder {
            let token = &lock.token;
            out += &format!("<D:locktoken><D:href>{token}</D:href></D:locktoken>");
        }
        let root = self.href(root);
        let root = xml::escaped(&root);
        out + &format!("<D:lockroot><D:href>{root}</D:href></D:lockroot></D:activelock>")
    }
}
