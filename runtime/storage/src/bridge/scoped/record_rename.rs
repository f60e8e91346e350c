//! Records a store's own rename in the history: an entry for each file first, and its new origin
//! afterwards.

use alcove_core::resource::{Kind, Result};
use parking_lot::Mutex;

use super::ScopedStore;
use super::transfer::{Ends, Transfer};
use crate::bridge::concurrently::{at_once, process_concurrently};
use crate::bridge::history::{End, Kept, Origin, Recorder, has_changed_nothing};
use crate::bridge::jobs::Plan;
use crate::bridge::objects::ObjectInfo;

/// What has been recorded of a rename that is about to be made.
#[derive(Default)]
struct Recorded {
    entries: Vec<Kept>,
    /// Each object under its new key, with the origin that it is to get there.
    arrivals: Vec<(ObjectInfo, Origin)>,
}

impl ScopedStore {
    /// Awaits the store's own rename of a file or a tree, and records it.
    pub(super) async fn record_rename(
        &self,
        transfer: &Transfer,
        ends: &Ends,
        renaming: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let Some(recorder) = self.recorder() else {
            return renaming.await;
        };
        let plan = self.list_ends(ends).await?;
        let paths = [transfer.source.as_str(), &transfer.destination];
        self.admit_move(&recorder, paths, &plan).await?;

        let recorded = Mutex::default();
        let keeping = self.keep_renamed(&recorder, transfer, ends, &plan, &recorded);
        let outcome = match keeping.await {
            Ok(()) => renaming.await,
            failed => failed,
        };
        let Recorded { entries, arrivals } = recorded.into_inner();
        if outcome.as_ref().is_err_and(has_changed_nothing) {
            for kept in entries {
                recorder.discard(&kept).await;
            }
        }
        outcome?;

        let backend = &*self.homes.backend;
        let marking = process_concurrently(&arrivals, at_once(backend), |(object, origin)| async {
            backend.set_origin(object, &origin.to_string()).await
        });
        if let Err(error) = marking.await {
            tracing::warn!("a move was made, but the history cannot undo it: {error}");
        }
        Ok(())
    }

    async fn keep_renamed(
        &self,
        recorder: &Recorder,
        transfer: &Transfer,
        ends: &Ends,
        plan: &Plan,
        recorded: &Mutex<Recorded>,
    ) -> Result<()> {
        // A listing gives no origins, so each object is looked at.
        let backend = &*self.homes.backend;
        for replaced in &plan.existing {
            if let Some(old) = backend.head(&replaced.key).await? {
                let kept = recorder.keep(&old, End::Replaced).await?;
                recorded.lock().entries.push(kept);
            }
        }

        let is_new = ends.source.kind == Kind::Directory || ends.destination.is_none();
        process_concurrently(&plan.sources, at_once(backend), |source| async {
            let Some(old) = backend.head(&source.key).await? else {
                return Ok(());
            };
            let key = self.key(&transfer.destination_of(&old.key[self.path_offset()..]));
            // The time in an origin tells a version from all others, so no two files share one.
            let origin = recorder.origin(is_new);
            let kept = recorder.keep_moved(&old, &key, origin.time).await?;

            let mut recorded = recorded.lock();
            recorded.entries.extend(kept);
            let arrival = ObjectInfo::new(key, old.version);
            recorded.arrivals.push((arrival, origin));
            Ok(())
        })
        .await
    }
}
