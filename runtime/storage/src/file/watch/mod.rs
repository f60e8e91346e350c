//! The watch on `file:`. Events only say where to look; the disk says what happened.

mod anchor;
mod inode;
mod kernel;
mod tree_watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::kernel::FsEvent;
pub(super) use self::kernel::Watcher;
use self::tree_watch::TreeWatch;
use super::disk::{FsContext, Work};
use alcove_core::resource::{Caller, Change, Feed, Result, Scope};
use alcove_core::sync::Inbox;

/// How often a watch that cannot cover its whole tree says so, and tries again.
const RETRY: Duration = Duration::from_secs(5);

pub(super) struct FileFeed {
    visit: FsContext,
    inbox: Arc<Inbox<FsEvent>>,
    scope: Arc<Scope>,
    /// Away while a blocking thread works on it.
    survey: Option<TreeWatch>,
}

impl FileFeed {
    pub async fn open(visit: FsContext, watcher: Arc<Watcher>, scope: Arc<Scope>) -> Result<Self> {
        let inbox = Arc::new(Inbox::default());
        let start = {
            let view = visit.view.clone();
            let scope = scope.clone();
            let inbox = inbox.clone();
            move || TreeWatch::start(view, watcher, scope, inbox)
        };
        let survey = visit.on_thread(Work::Watch, start).await?;
        Ok(Self {
            visit,
            inbox,
            scope,
            survey: Some(survey),
        })
    }
}

#[async_trait]
impl Feed for FileFeed {
    async fn ready(&mut self) {
        if self.survey.as_ref().is_some_and(TreeWatch::is_complete) {
            self.inbox.ready().await;
        } else {
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn take(&mut self, _reader: &Caller) -> Vec<Change> {
        let alcove_core::sync::Taken {
            items: sightings,
            lost,
        } = self.inbox.take();
        if let Some(mut survey) = self.survey.take() {
            let work = move || Ok((survey.changes(sightings, lost), survey));
            if let Ok((changes, survey)) = self.visit.on_thread(Work::Watch, work).await {
                self.survey = Some(survey);
                return changes;
            }
        }
        vec![Change::rescan(&self.scope.root)]
    }

    fn withhold(&mut self) {
        self.inbox.withhold();
    }
}

impl Drop for FileFeed {
    fn drop(&mut self) {
        // Giving back the kernel's watches blocks.
        if let (Some(survey), Ok(runtime)) =
            (self.survey.take(), tokio::runtime::Handle::try_current())
        {
            let visit = self.visit.clone();
            self.inbox.withhold();
            let release = move || {
                drop(survey);
                Ok(())
            };
            runtime.spawn(async move { visit.on_thread(Work::Watch, release).await });
        }
    }
}
