//! Makes the changes that a restore has planned.

use alcove_core::resource::{
    ByteRange, Condition, Error, ErrorKind, Reason, Result, have_same_bytes,
};
use parking_lot::Mutex;

use super::{Plan, Restore, Restored};
use crate::bridge::concurrently::{LargeCopies, at_once, process_concurrently};
use crate::bridge::copying::{MAX_COPY_ATTEMPTS, has_changed, source_changed};
use crate::bridge::history::{Entry, Moment};
use crate::bridge::objects::ObjectInfo;
use crate::bridge::scoped::{Parents, folder_kept_by};

/// What became of one path.
enum Outcome {
    Written,
    Removed,
    /// Its version has been purged.
    Missing,
    /// It is a folder, or a file that was as it should be.
    Uncounted,
}

/// What a restore has done so far.
struct Progress {
    restored: Restored,
    refused: usize,
    first_refusal: Option<Error>,
}

impl Progress {
    /// Counts what became of a path, and returns only a failure that others would meet too. No
    /// writer must be able to stop a restore with one file that cannot be changed.
    fn count(&mut self, outcome: Result<Outcome>) -> Result<()> {
        match outcome {
            Ok(Outcome::Written) => self.restored.written += 1,
            Ok(Outcome::Removed) => self.restored.removed += 1,
            Ok(Outcome::Missing) => self.restored.missing += 1,
            Ok(Outcome::Uncounted) => {}
            Err(error) if is_fault(&error) => return Err(error),
            Err(refusal) => {
                self.refused += 1;
                self.first_refusal.get_or_insert(refusal);
            }
        }
        Ok(())
    }
}

fn is_fault(error: &Error) -> bool {
    error.is(ErrorKind::Failed) && error.reason() != Some(Reason::OverQuota)
}

impl Restore {
    pub(super) async fn apply(&self, top: &str, plan: Plan) -> Result<Restored> {
        let began = Moment::now();
        let missing = plan
            .missing
            .iter()
            .filter(|it| folder_kept_by(it).is_none());
        let progress = Mutex::new(Progress {
            restored: Restored {
                written: 0,
                removed: 0,
                missing: missing.count(),
                began,
            },
            refused: 0,
            first_refusal: None,
        });
        let outcome = self.change_all(top, &plan, &progress).await;

        let progress = progress.into_inner();
        let (error, state) = match (outcome, progress.first_refusal) {
            (Ok(()), None) => return Ok(progress.restored),
            (Err(error), _) => (error, "the restore stopped part way; send it again".into()),
            (Ok(()), Some(refusal)) => {
                let count = progress.refused;
                let state =
                    format!("{count} of its paths failed, and the rest was restored; mend it");
                (refusal, state)
            }
        };
        if plan.writes.len() + plan.removals.len() == 1 {
            return Err(error);
        }
        let began = began.timestamp();
        Err(error.after_partial_change(format_args!("{state}, or undo it by a restore to {began}")))
    }

    /// The removals come first, since they make room and clear the names that are needed.
    async fn change_all(&self, top: &str, plan: &Plan, progress: &Mutex<Progress>) -> Result<()> {
        let concurrency = at_once(&*self.reader.homes.backend);
        if !plan.removals.is_empty() {
            self.reader.keep_parent(top).await;
        }
        process_concurrently(&plan.removals, concurrency, |path| async {
            let outcome = self.remove(path).await;
            progress.lock().count(outcome)
        })
        .await?;

        let large_copies = LargeCopies::default();
        process_concurrently(&plan.writes, concurrency, |entry| async {
            let outcome = match folder_kept_by(entry.path()) {
                Some(folder) => self.make_folder(folder, entry.path()).await,
                None => self.write(entry, &large_copies).await,
            };
            progress.lock().count(outcome)
        })
        .await
    }

    async fn remove(&self, path: &str) -> Result<Outcome> {
        let remover = self.remover.as_ref().map_err(Clone::clone)?;
        let _guard = remover.lock_for_change(&[path]).await?;
        let key = remover.key(path);
        remover.delete_object(path, &key, &Condition::Any).await?;
        Ok(folder_kept_by(path).map_or(Outcome::Removed, |_| Outcome::Uncounted))
    }

    async fn make_folder(&self, folder: &str, marker: &str) -> Result<Outcome> {
        let writer = self.writer.as_ref().map_err(Clone::clone)?;
        writer.check_new_parent(marker, Parents::Make).await?;
        writer.mkdir(folder).await?;
        Ok(Outcome::Uncounted)
    }

    /// Makes the version of `entry` the current one.
    async fn write(&self, entry: &Entry, large_copies: &LargeCopies) -> Result<Outcome> {
        let writer = self.writer.as_ref().map_err(Clone::clone)?;
        let path = entry.path();
        writer.check_new_parent(path, Parents::Make).await?;

        for _ in 0..MAX_COPY_ATTEMPTS {
            let Some(source) = Error::optional(self.reader.content_of(entry).await)? else {
                return Ok(Outcome::Missing);
            };
            let _permit = large_copies.permit_for(source.size).await;
            if self.is_restored_already(path, &source).await? {
                return Ok(Outcome::Uncounted);
            }

            // A version that was moved may be a current file, which this very restore replaces.
            let storing = writer.store_copy(&source, path, source.attributes(), Condition::Any);
            match storing.await {
                Err(_) if has_changed(&*writer.homes.backend, &source).await => {}
                outcome => return outcome.map(|()| Outcome::Written),
            }
        }
        Err(source_changed())
    }

    /// Whether the file at `path` is a copy of `source`. A restore that is sent again would
    /// otherwise fill the history with what the first one wrote.
    async fn is_restored_already(&self, path: &str, source: &ObjectInfo) -> Result<bool> {
        let backend = &self.reader.homes.backend;
        let key = self.reader.key(path);
        // A disk keeps a given time to the millisecond.
        let outline = |it: &ObjectInfo| {
            let modified_ms = it.modified_ns.map(|nanos| nanos / 1_000_000);
            (it.size, it.executable, modified_ms)
        };
        if backend.head(&key).await?.as_ref().map(outline) != Some(outline(source)) {
            return Ok(false);
        }

        let current = backend.open(&key, ByteRange::ALL).await?;
        let old = backend.open(&source.key, ByteRange::ALL).await?;
        match current.zip(old) {
            Some((current, old)) if old.info.version == source.version => {
                have_same_bytes(current.body, old.body).await
            }
            _ => Ok(false),
        }
    }
}
