//! What `sync --delete` removes, once all the rest has succeeded.
//!
//! After an error the source may have been seen only in part, so no removal begins after one.
//!
//! What a host hides from the caller is neither removed nor a failure. A name that is out of reach
//! in the source stays in the destination, and so does a folder there that holds something hidden.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use alcove_core::resource::{Attributes, Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::report::Step;
use super::{Job, MAX_FOLDER_JOBS, Tree};
use crate::commands::check_depth;
use crate::commands::transfer::entry::EntryKind;
use crate::remote::{DeleteMode, Symlinks};

#[derive(Default)]
pub(super) struct Removals {
    /// The jobs whose way is blocked, each with the kind of what blocks it.
    pub obstacles: Vec<(EntryKind, Job)>,
    pub surplus: Vec<Surplus>,
}

/// Something that only the destination has.
pub(super) struct Surplus {
    pub path: PathBuf,
    pub kind: EntryKind,
}

/// What became of something that was to be removed.
#[derive(PartialEq)]
enum Outcome {
    Removed,
    /// It is or holds something that is excluded or hidden, or there was an error.
    Kept,
}

impl Tree<'_> {
    /// Returns the number of entries that an error has spared.
    pub(super) async fn remove_what_the_source_lacks(&self) -> Result<usize> {
        let Removals { obstacles, surplus } = self.removals.take();

        let mut unblocked = Vec::new();
        for (kind, job) in obstacles {
            let path = job.path();
            if self.remove_or_report(path, kind).await? == Outcome::Removed {
                unblocked.push(job);
            } else {
                let why = self.in_the_way(path, kind);
                self.report.left_out(self.from.join(path), why);
            }
        }
        self.run(unblocked).await?;

        let spared = Cell::new(0);
        let remove = async |surplus: Surplus| {
            if !self.source_lacks(&surplus.path).await? {
                return Ok(());
            }
            let outcome = self.remove_or_report(&surplus.path, surplus.kind).await?;
            if outcome == Outcome::Kept {
                spared.set(spared.get() + 1);
            }
            Result::<()>::Ok(())
        };
        let removing = stream::iter(surplus).map(&remove);
        let removing = removing.buffer_unordered(MAX_FOLDER_JOBS);
        removing.try_collect::<()>().await?;
        Ok(spared.get())
    }

    /// Whether the source is known to lack `path`, which its listing left out.
    async fn source_lacks(&self, path: &Path) -> Result<bool> {
        if !self.from.may_hide() {
            return Ok(true);
        }
        let source = self.from.join(path);
        match source.is_out_of_reach().await {
            Ok(is_out_of_reach) => Ok(!is_out_of_reach),
            Err(error) => {
                self.check_connection(&error).await?;
                self.report
                    .failed(format!("cannot look for {source}: {error}"));
                Ok(false)
            }
        }
    }

    async fn remove_or_report(&self, path: &Path, kind: EntryKind) -> Result<Outcome> {
        match self.remove(path, kind).await {
            Ok(outcome) => Ok(outcome),
            Err(error) => {
                self.check_connection(&error).await?;
                let what = self.to.join(path);
                self.report.failed(format!("cannot remove {what}: {error}"));
                Ok(Outcome::Kept)
            }
        }
    }

    /// Removes an entry, and all that is in it but for what is excluded.
    async fn remove(&self, path: &Path, kind: EntryKind) -> Result<Outcome> {
        let mut mode = DeleteMode::NonRecursive;
        if kind == EntryKind::Directory {
            if !self
                .sync_options()
                .is_some_and(|options| options.has_excludes)
            {
                mode = DeleteMode::Recursive;
            } else if self.empty_folder(path).await? == Outcome::Kept {
                return Ok(Outcome::Kept);
            }
        }

        if self.report.failures() > 0 {
            return Ok(Outcome::Kept);
        }
        match self.delete(path, mode).await {
            Ok(()) => Ok(Outcome::Removed),
            Err(error)
                if kind == EntryKind::Directory && self.may_hold_hidden(path, &error).await =>
            {
                if mode == DeleteMode::Recursive {
                    self.empty_folder(path).await?;
                }
                let folder = self.to.join(path);
                self.report.note(format!(
                    "kept {folder}, which may hold what is out of your reach"
                ));
                Ok(Outcome::Kept)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the delete of a folder was refused although the caller may write there.
    async fn may_hold_hidden(&self, folder: &Path, refusal: &Error) -> bool {
        // Setting no attributes changes nothing, and only asks for the right to write.
        let folder = self.to.join(folder);
        refusal.is(ErrorKind::Denied)
            && folder.may_hide()
            && folder.set_attributes(Attributes::new()).await.is_ok()
    }

    /// Removes what a folder holds, entry by entry.
    async fn empty_folder(&self, folder: &Path) -> Result<Outcome> {
        if self.report.failures() > 0 {
            return Ok(Outcome::Kept);
        }
        check_depth(folder)?;
        let location = self.to.join(folder);

        let mut outcome = Outcome::Removed;
        for entry in location.list(Symlinks::NoFollow).await? {
            let path = folder.join(&entry.name);
            if entry.kind == EntryKind::Misnamed
                || self.is_excluded(&path)
                || Box::pin(self.remove(&path, entry.kind)).await? == Outcome::Kept
            {
                outcome = Outcome::Kept;
            }
        }
        if outcome == Outcome::Kept {
            self.note_unsynced(&location);
        }
        Ok(outcome)
    }

    pub(super) async fn delete(&self, path: &Path, mode: DeleteMode) -> Result<()> {
        if !self.is_dry_run() {
            self.to.join(path).delete(mode).await?;
        }
        self.report.step(Step::Delete, path)
    }
}
