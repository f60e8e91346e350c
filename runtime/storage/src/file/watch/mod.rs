//! The verb `watch`. The kernel's events only say where to look, and the disk says what happened.
//!
//! All watches share one [`Watcher`], which puts each event into the inbox of every watch that it
//! concerns. When the reader of a [`FileFeed`] takes its changes, the feed's [`TreeWatch`] goes
//! through those events on a blocking thread, and looks at the paths that they name.

mod anchor;
mod event;
mod inode;
mod tree_watch;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Caller, Change, Feed, Result, Scope};
use async_trait::async_trait;
use tokio::runtime::Handle;

use self::event::Listener;
use self::tree_watch::TreeWatch;
pub(super) use self::watcher::Watcher;
use super::disk::{FsContext, WorkKind};
use super::path::Rules;

/// How often a watch that cannot cover its whole tree says so, and tries again.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// The feed of one watch on `file:`.
pub(super) struct FileFeed {
    context: FsContext,
    inbox: Listener,
    scope: Arc<Scope>,
    /// This is `None` while a blocking thread works on it. If it never comes back, the feed only
    /// tells its reader to look again, at each [`RETRY_INTERVAL`].
    tree: Option<TreeWatch>,
}

impl FileFeed {
    pub async fn open(
        context: FsContext,
        watcher: Arc<Watcher>,
        scope: Arc<Scope>,
    ) -> Result<Self> {
        let inbox = Listener::default();
        let start = {
            let view = context.view.clone();
            let scope = scope.clone();
            let inbox = inbox.clone();
            move || TreeWatch::start(view, watcher, scope, inbox)
        };
        let tree = context.on_thread(WorkKind::Watch, start).await?;

        Ok(Self {
            context,
            inbox,
            scope,
            tree: Some(tree),
        })
    }
}

#[async_trait]
impl Feed for FileFeed {
    async fn ready(&mut self) {
        if self.tree.as_ref().is_some_and(TreeWatch::is_complete) {
            self.inbox.ready().await;
        } else {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    async fn take(&mut self, reader: &Caller) -> Vec<Change> {
        let events = self.inbox.take();
        let Some(mut tree) = self.tree.take() else {
            return vec![Change::rescan(&self.scope.root)];
        };

        let rules = Rules::for_watch(reader);
        let work = move || {
            let changes = tree.process(events, rules);
            Ok((changes, tree))
        };
        match self.context.on_thread(WorkKind::Watch, work).await {
            Ok((changes, tree)) => {
                self.tree = Some(tree);
                changes
            }
            Err(_) => vec![Change::rescan(&self.scope.root)],
        }
    }

    fn withhold(&mut self) {
        self.inbox.withhold();
    }
}

impl Drop for FileFeed {
    fn drop(&mut self) {
        let Some(tree) = self.tree.take() else {
            return;
        };
        let Ok(runtime) = Handle::try_current() else {
            return;
        };

        // Giving back the kernel's watches blocks, so it is left to a thread. The inbox keeps
        // nothing in the meantime.
        self.inbox.withhold();
        let context = self.context.clone();
        let release = move || {
            drop(tree);
            Ok(())
        };
        runtime.spawn(async move { context.on_thread(WorkKind::Watch, release).await });
    }
}
