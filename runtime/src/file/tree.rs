//! A tree's inventory, taken before anything is changed, so that a refusal changes nothing.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::disk::Visit;
use crate::resource::{Charged, Error, Result};

pub(super) struct Item {
    /// From the tree's top, which itself has the empty path.
    way: PathBuf,
    pub found: Metadata,
}

impl Item {
    pub fn under(&self, top: &Path) -> PathBuf {
        let mut path = top.to_owned();
        path.extend(&self.way);
        path
    }
}

/// `top` and all below it, parents first. Links are not followed.
pub(super) fn inventory(visit: &Visit, top: &Path) -> Result<Charged<Vec<Item>>> {
    let limit = visit.disk.limits.file_entries;
    let mut items = vec![Item { way: PathBuf::new(), found: fs::symlink_metadata(top).map_err(Error::at(top))? }];
    let (mut next, mut tab) = (0, visit.allowance.tab());
    while let Some(item) = items.get(next) {
        next += 1;
        let (path, way) = (item.under(top), item.way.clone());
        if !item.found.is_dir() {
            if !item.found.is_symlink() {
                super::disk::require_regular(&path, &item.found)?;
            }
            visit.check_file(&path, &item.found)?;
            continue;
        }
        for entry in fs::read_dir(&path).map_err(Error::at(&path))? {
            if items.len() > limit {
                let top = top.display();
                return Err(Error::invalid(format!("{top} holds more than {limit} entries (limits.file_entries)")));
            }
            let entry = entry.map_err(Error::at(&path))?;
            // With room for the list of what is made of it.
            tab.add(2 * (size_of::<Item>() + path.as_os_str().len()))?;
            items.push(Item { way: way.join(entry.file_name()), found: entry.metadata().map_err(Error::at(&path))? });
        }
    }
    Ok(Charged { value: items, lease: tab.close()? })
}

/// `remove_dir_all` recurses once for each level, so a tree too deep for a path to name is refused.
pub(super) fn check_depth(top: &Path) -> Result<()> {
    let mut pending = vec![top.to_owned()];
    while let Some(directory) = pending.pop() {
        let Some(entries) = Error::optional(fs::read_dir(&directory).map_err(Error::at(&directory)))? else {
            continue;
        };
        let directories = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(directories.map(|entry| entry.path()));
    }
    Ok(())
}
