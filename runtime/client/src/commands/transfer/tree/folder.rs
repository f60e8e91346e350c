//! The job of one folder: to make it, and to decide what each of its entries needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use alcove_core::resource::{ErrorKind, Result};
use futures_util::future::try_join;

use super::file::FileJob;
use super::removal::Surplus;
use super::report::Step;
use super::{Job, Mode, Target, Tree};
use crate::commands::check_depth;
use crate::commands::transfer::entry::{Entry, EntryKind};
use crate::commands::transfer::location::Location;
use crate::local::{is_draft_name, remove_abandoned_draft};
use crate::remote::{DeleteMode, Symlinks};

pub(super) struct FolderJob {
    pub path: PathBuf,
    target: Target,
}

impl FolderJob {
    pub fn top(target: Target) -> Job {
        let path = PathBuf::new();
        Job::Folder(Self { path, target })
    }

    fn is_top(&self) -> bool {
        self.path.as_os_str().is_empty()
    }
}

impl Tree<'_> {
    /// Returns the jobs of the folder's entries.
    pub(super) async fn copy_folder(&self, folder: &FolderJob) -> Result<Vec<Job>> {
        let path = &folder.path;
        let from = self.from.join(path);
        let to = self.to.join(path);

        let (sources, targets) = if let Mode::Copy(_) = self.mode {
            // The survey has reported a folder that it could not list.
            let Some(sources) = self.surveyed.borrow_mut().remove(path) else {
                return Ok(Vec::new());
            };
            (sources, Vec::new())
        } else if folder.target == Target::Directory {
            try_join(self.list_source(&from, path), to.list(Symlinks::NoFollow)).await?
        } else {
            (self.list_source(&from, path).await?, Vec::new())
        };

        if folder.target != Target::Directory {
            match self.make_folder(folder, &from, &to).await {
                // A scheme without mkdir makes the parents that a write needs, or fails that write.
                Err(error) if error.is(ErrorKind::Unsupported) => {
                    if sources.is_empty() && self.sync_options().is_some() && !folder.is_top() {
                        return Err(error);
                    }
                }
                result => result?,
            }
        }
        self.note_unsynced(&to);
        Ok(self.plan_entries(path, sources, targets))
    }

    async fn list_source(&self, from: &Location<'_>, path: &Path) -> Result<Vec<Entry>> {
        check_depth(path)?;
        if let Some(options) = self.sync_options()
            && !path.as_os_str().is_empty()
            && options.filter.prunes(path)
        {
            return Ok(Vec::new());
        }
        from.list(Symlinks::NoFollow).await
    }

    async fn make_folder(
        &self,
        folder: &FolderJob,
        from: &Location<'_>,
        to: &Location<'_>,
    ) -> Result<()> {
        if folder.target == Target::File {
            self.delete(&folder.path, DeleteMode::NonRecursive).await?;
        }
        if !self.is_dry_run() {
            to.mkdir(from, self.symlinks()).await?;
        }
        self.report.step(Step::Mkdir, &folder.path)
    }

    /// Pairs the entries of the two sides by their names.
    fn plan_entries(&self, folder: &Path, sources: Vec<Entry>, targets: Vec<Entry>) -> Vec<Job> {
        let mut targets: BTreeMap<_, _> = targets
            .into_iter()
            .filter(|target| target.kind != EntryKind::Misnamed)
            .map(|target| (target.name.clone(), target))
            .collect();

        let mut jobs = Vec::new();
        let mut previous_name = None;
        for source in sources {
            if source.kind == EntryKind::Misnamed {
                let name = source.name.display();
                let what = format!("\"{name}\" in {}", self.from.join(folder));
                self.report.left_out(what, "no file can have that name");
                continue;
            }

            let path = folder.join(&source.name);
            let target = targets.remove(&source.name);
            let is_repeated = previous_name.as_ref() == Some(&source.name);
            previous_name = Some(source.name.clone());
            if self.is_excluded(&path) || self.is_draft(&self.from, &source) {
                continue;
            }
            if is_repeated {
                let why = "its name is listed twice";
                self.report.left_out(self.from.join(&path), why);
                continue;
            }
            jobs.extend(self.plan_entry(path, source, target));
        }

        for target in targets.into_values() {
            self.plan_surplus(folder.join(&target.name), &target);
        }
        jobs
    }

    /// Returns the job that one entry needs now, if it needs any.
    fn plan_entry(&self, path: PathBuf, source: Entry, target: Option<Entry>) -> Option<Job> {
        use EntryKind::{Directory, File, Link};

        let folder = |path, target| Some(Job::Folder(FolderJob { path, target }));
        let target_kind = target.as_ref().map(|target| target.kind);
        match (source.kind, target_kind) {
            (File, None | Some(File)) => self.plan_file(path, source, target),
            (Directory, None) => folder(path, Target::Absent),
            (Directory, Some(Directory)) => folder(path, Target::Directory),
            (Directory, Some(File)) => folder(path, Target::File),
            (File, Some(Directory)) if !self.deletes() => self.plan_file(path, source, target),
            (File | Directory, Some(kind)) => {
                if self.deletes() {
                    let job = self.plan_entry(path, source, None)?;
                    self.removals.borrow_mut().obstacles.push((kind, job));
                } else {
                    self.report
                        .left_out(self.from.join(&path), self.in_the_way(&path, kind));
                }
                None
            }
            (Link, _) => {
                self.report.left_out(self.from.join(&path), "it is a link");
                None
            }
            _ => {
                let why = "it is not a regular file";
                self.report.left_out(self.from.join(&path), why);
                None
            }
        }
    }

    fn plan_file(&self, path: PathBuf, source: Entry, target: Option<Entry>) -> Option<Job> {
        let Some(job) = FileJob::plan(path, source, target, self.sets_attributes) else {
            self.report.unchanged();
            return None;
        };
        self.report.expect_bytes(job.bytes_to_read());
        Some(Job::File(job))
    }

    /// Deals with an entry that only the destination has.
    fn plan_surplus(&self, path: PathBuf, target: &Entry) {
        if self.is_draft(&self.to, target) {
            if let Some(top) = self.to.local_path()
                && !self.is_dry_run()
            {
                remove_abandoned_draft(&top.join(path));
            }
        } else if self.deletes() && !self.is_excluded(&path) {
            let kind = target.kind;
            let surplus = Surplus { path, kind };
            self.removals.borrow_mut().surplus.push(surplus);
        }
    }

    /// Returns why nothing can be copied to `path`, where the destination has a `kind`.
    pub(super) fn in_the_way(&self, path: &Path, kind: EntryKind) -> String {
        let what = match kind {
            EntryKind::Directory => "a directory that is not empty",
            EntryKind::Link => "a link",
            _ => "a special file",
        };
        let remedy = if self.deletes() {
            ""
        } else {
            ", which only --delete removes"
        };
        format!(
            "{} is in the way, and is {what}{remedy}",
            self.to.join(path)
        )
    }

    fn deletes(&self) -> bool {
        self.sync_options().is_some_and(|options| options.delete)
    }

    pub(super) fn is_excluded(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        let options = self.sync_options();
        options.is_some_and(|options| options.filter.excludes(path))
    }

    /// Whether a sync has met one of this program's own drafts on `side`.
    fn is_draft(&self, side: &Location, entry: &Entry) -> bool {
        self.sync_options().is_some()
            && side.local_path().is_some()
            && entry.kind == EntryKind::File
            && is_draft_name(&entry.name)
    }
}
