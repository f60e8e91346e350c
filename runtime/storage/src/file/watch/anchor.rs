//! Finds the anchors of a watch: the names through which its root is reached.
//!
//! Each anchor is watched from its parent, since only those parents can tell that the root has
//! gone, moved or come back.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use alcove_core::fs::real_path;

use crate::file::path::{MAX_LINKS, View};

/// Returns the real path of each name that `root` is reached through, with links and their targets.
/// Those that `view` may not pass are left out.
pub(super) fn find_anchors(view: &View, root: &Path) -> BTreeSet<Arc<Path>> {
    let mut anchors = BTreeSet::new();
    let mut pending = vec![root.to_owned()];

    for _ in 0..MAX_LINKS {
        let Some(path) = pending.pop() else {
            break;
        };

        for ancestor in path.ancestors() {
            let (Some(parent), Some(name)) = (ancestor.parent(), ancestor.file_name()) else {
                continue;
            };
            let Ok(real_parent) = fs::canonicalize(parent) else {
                continue;
            };

            let anchor = real_parent.join(name);
            let is_new = anchors.insert(Arc::from(anchor.as_path()));
            if is_new && let Ok(target) = fs::read_link(&anchor) {
                pending.push(real_parent.join(target));
            }
        }
    }

    anchors.insert(real_path(root).into());
    anchors.retain(|anchor| view.may_pass(anchor));
    anchors
}
