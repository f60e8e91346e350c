//! The names on the way to a watch's root. Only their parents can tell that the root has gone,
//! moved or come back.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::real_path;

/// As many links in a row as the kernel follows.
const MAX_LINKS: usize = 40;

/// The real path of each name that `root` is reached through, links and their targets included.
pub(super) fn anchors(root: &Path) -> BTreeSet<Arc<Path>> {
    let mut found = BTreeSet::new();
    let mut pending: Vec<PathBuf> = vec![root.to_owned()];
    for _ in 0..MAX_LINKS {
        let Some(way) = pending.pop() else { break };
        for step in way.ancestors() {
            let (Some(parent), Some(name)) = (step.parent(), step.file_name()) else {
                continue;
            };
            let Ok(parent) = fs::canonicalize(parent) else {
                continue;
            };
            let anchor = parent.join(name);
            if found.insert(Arc::from(anchor.as_path()))
                && let Ok(target) = fs::read_link(&anchor)
            {
                pending.push(parent.join(target));
            }
        }
    }
    found.insert(real_path(root).into());
    found
}
