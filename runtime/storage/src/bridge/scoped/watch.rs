//! A watch on a path of a Home, which reports only what its reader may see.

use std::path::Path;

use alcove_core::resource::{Change, Kind, Result, Uri};
use alcove_core::sync::{Taken, blocking};

use super::{ScopedStore, is_valid_path};
use crate::bridge::changes::{Difference, DifferenceBatch, Extent, Subscription};
use crate::bridge::view::Need;

/// More differences than this are turned into changes on a blocking thread, so that they do not
/// hold up one of the runtime's.
const MAX_INLINE_DIFFERENCES: usize = 256;

/// An open watch on a file or a directory of a Home.
pub struct HomeWatch {
    subscription: Subscription,
    /// The reader's view of the Home when the subscription was made.
    store: ScopedStore,
    path: String,
}

impl ScopedStore {
    /// Opens a watch on `path`, which need not exist yet.
    pub async fn watch(self, path: &str, recursive: bool) -> Result<HomeWatch> {
        self.check(Need::Watch(path))?;

        let extent = Extent {
            root: self.key(path),
            recursive,
        };
        let max_entries = self.homes.limits.entries;
        let subscribed = self.homes.changes.subscribe(extent, max_entries).await;
        let subscription =
            subscribed.map_err(|error| error.context(format_args!("/{path} cannot be watched")))?;

        Ok(HomeWatch {
            subscription,
            store: self,
            path: path.to_owned(),
        })
    }

    /// Turns the differences that are within `extent`, and that the reader may see, into changes
    /// of URIs under `root`.
    fn visible_changes(
        &self,
        taken: &Taken<DifferenceBatch>,
        extent: &Extent,
        root: &Uri,
        max_changes: usize,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        for difference in taken.items.iter().flat_map(|batch| batch.iter()) {
            if !extent.contains(&difference.key) || !self.may_see(difference) {
                continue;
            }
            if changes.len() == max_changes {
                return vec![Change::rescan(root)];
            }
            let relative_path = Path::new(&difference.key[extent.root.len()..]);
            changes.push(Change::new(root.join(relative_path), difference.change));
        }

        if taken.lost {
            changes.push(Change::rescan(root));
        }
        changes
    }

    fn may_see(&self, difference: &Difference) -> bool {
        let path = difference.key.get(self.path_offset()..).unwrap_or_default();
        let need = if difference.kind == Kind::Directory {
            Need::See(path)
        } else {
            Need::Read(path)
        };
        is_valid_path(path) && self.view.allows(need)
    }

    /// Returns whether both are the same folder, with the same parts of it granted.
    fn is_same_view(&self, other: &Self) -> bool {
        let granted = self.view.team.as_ref().map(|team| &team.folders);
        let other_granted = other.view.team.as_ref().map(|team| &team.folders);
        self.files_root == other.files_root && granted == other_granted
    }
}

impl HomeWatch {
    /// Waits until there may be something to take. It is safe to cancel.
    pub async fn ready(&self) {
        self.subscription.ready().await;
    }

    /// Keeps no changes until the next take, which then asks the reader to look again.
    pub fn withhold(&self) {
        self.subscription.withhold();
    }

    /// Returns the changes since the last take, as URIs under `root`.
    ///
    /// `store` is the reader's view of the Home at this moment. If the team's part in it has
    /// changed, if changes were lost, or if there are more than `max_changes`, the root is reported
    /// as updated, so that the reader looks again.
    pub async fn take(
        &mut self,
        store: ScopedStore,
        root: &Uri,
        max_changes: usize,
    ) -> Result<Vec<Change>> {
        store.check(Need::Watch(&self.path))?;

        let extent = self.subscription.extent().clone();
        if !store.is_same_view(&self.store) || self.subscription.should_resubscribe() {
            *self = store.watch(&self.path, extent.recursive).await?;
            return Ok(vec![Change::rescan(root)]);
        }

        let taken = self.subscription.take();
        let count: usize = taken.items.iter().map(|batch| batch.len()).sum();
        if count <= MAX_INLINE_DIFFERENCES {
            return Ok(store.visible_changes(&taken, &extent, root, max_changes));
        }

        let root = root.clone();
        blocking(move || Ok(store.visible_changes(&taken, &extent, &root, max_changes))).await
    }
}
