//! A watch on a path of a Home, as one reader may see it.

use std::path::Path;

use super::{ScopedStore, is_path};
use crate::bridge::changes::{Difference, Extent, Subscription};
use crate::bridge::team::Need;
use alcove_core::resource::{Change, Kind, Result, Uri};
use alcove_core::sync::blocking;

/// More differences than this are turned into changes off the runtime.
const FEW: usize = 256;

pub struct HomeWatch {
    subscription: Subscription,
    /// What the reader could reach at the last take.
    reach: ScopedStore,
    path: String,
}

impl ScopedStore {
    pub async fn watch(self, path: &str, recursive: bool) -> Result<HomeWatch> {
        self.allow(Need::See(path))?;
        let extent = Extent {
            root: self.key(path),
            recursive,
        };
        let subscribed = self
            .homes
            .changes
            .subscribe(extent, self.homes.limits.entries)
            .await;
        let subscription =
            subscribed.map_err(|error| error.context(format_args!("/{path} cannot be watched")))?;
        Ok(HomeWatch {
            subscription,
            reach: self,
            path: path.to_owned(),
        })
    }

    fn may_see(&self, difference: &Difference) -> bool {
        let path = difference
            .key
            .get(self.files.len() + 1..)
            .unwrap_or_default();
        let need = if difference.kind == Kind::Directory {
            Need::See(path)
        } else {
            Need::Read(path)
        };
        is_path(path) && self.allow(need).is_ok()
    }

    /// Whether both are the same folder, with the same parts of it granted.
    fn is_same_view(&self, other: &Self) -> bool {
        let folders = |reach: &'_ Self| reach.team.as_ref().map(|team| team.folders.clone());
        self.files == other.files && folders(self) == folders(other)
    }
}

impl HomeWatch {
    /// Waits until there may be something to take. It is safe to cancel.
    pub async fn ready(&self) {
        self.subscription.ready().await;
    }

    pub fn withhold(&self) {
        self.subscription.withhold();
    }

    /// The changes since the last take, under `root`. `reach` is the reader's at this moment. More
    /// than `most` changes, like any that were lost, are reported as the root updated.
    pub async fn take(
        &mut self,
        reach: ScopedStore,
        root: &Uri,
        most: usize,
    ) -> Result<Vec<Change>> {
        let extent = self.subscription.extent().clone();
        if !reach.is_same_view(&self.reach) || self.subscription.should_move() {
            *self = reach.watch(&self.path, extent.recursive).await?;
            return Ok(vec![Change::rescan(root)]);
        }
        let alcove_core::sync::Taken {
            items: batches,
            lost,
        } = self.subscription.take();
        let count: usize = batches.iter().map(|batch| batch.len()).sum();
        let root = root.clone();
        let translate = move || {
            let differences = batches.iter().flat_map(|batch| batch.iter());
            let visible =
                differences.filter(|found| extent.contains(&found.key) && reach.may_see(found));
            let change = |found: &Difference| {
                Change::new(
                    root.join(Path::new(&found.key[extent.root.len()..])),
                    found.change,
                )
            };
            let mut changes: Vec<_> = visible.take(most.saturating_add(1)).map(change).collect();
            if changes.len() > most {
                return Ok(vec![Change::rescan(&root)]);
            }
            changes.extend(lost.then(|| Change::rescan(&root)));
            Ok(changes)
        };
        if count <= FEW {
            translate()
        } else {
            blocking(translate).await
        }
    }
}
