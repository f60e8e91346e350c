//! The watch on `file:`. Events only say where to look; the disk says what happened.

mod anchor;
mod kernel;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::kernel::Sighting;
pub(super) use self::kernel::Watcher;
use self::survey::Survey;
use super::disk::Visit;
use crate::resource::{Caller, Change, Feed, Inbox, Result, Scope, blocking};

/// How often a watch that cannot cover its whole tree says so, and tries again.
const RETRY: Duration = Duration::from_secs(5);

pub(super) struct FileFeed {
    inbox: Arc<Inbox<Sighting>>,
    scope: Arc<Scope>,
    /// Away while a blocking thread works on it.
    survey: Option<Survey>,
}

impl FileFeed {
    /// Blocks while it walks the tree.
    pub fn open(visit: Visit, watcher: Arc<Watcher>, scope: Arc<Scope>) -> Result<Self> {
        let inbox = Arc::new(Inbox::default());
        let survey = Survey::start(visit, watcher, scope.clone(), inbox.clone())?;
        Ok(Self { inbox, scope, survey: Some(survey) })
    }
}

#[async_trait]
impl Feed for FileFeed {
    async fn stirred(&mut self) {
        if self.survey.as_ref().is_some_and(Survey::is_complete) {
            self.inbox.stirred().await;
        } else {
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn take(&mut self, _reader: &Caller) -> Vec<Change> {
        let (sightings, lost) = self.inbox.take();
        if let Some(mut survey) = self.survey.take()
            && let Ok((changes, survey)) = blocking(move || Ok((survey.changes(sightings, lost), survey))).await
        {
            self.survey = Some(survey);
            return changes;
        }
        vec![Change::rescan(&self.scope.root)]
    }
}

impl Drop for FileFeed {
    fn drop(&mut self) {
        // Giving back the kernel's watches blocks.
        if let (Some(survey), Ok(runtime)) = (self.survey.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(survey));
        }
    }
}
