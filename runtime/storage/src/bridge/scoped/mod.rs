//! One Home or team folder as a tree of files, over a flat store of objects.
//!
//! A *path* is what a caller names. It starts at the top of the Home, which is the empty path, and
//! has no slash at either end. A *key* names an object in the store: the file at `a/b` has the key
//! `<owner>/home/a/b`. The store has no directories, so a directory exists for as long as any
//! object lies below it, and an empty one is kept by a [`MARKER`].
//!
//! This file has the look-ups that all calls share. The submodules add the calls.

mod attributes;
mod checks;
mod cursor;
mod delete;
mod directory;
pub(super) mod fuzz;
mod history;
mod index;
mod list;
mod members;
mod page;
mod plan;
mod record_rename;
mod recording;
mod restore;
mod stream;
mod transfer;
mod watch;
mod write;

use std::sync::Arc;

use alcove_core::access::{Reach, TokenScope};
use alcove_core::resource::{
    Caller, Error, ErrorKind, Kind, Operation, Result, Scan, Uri, confine_scan,
};
use alcove_core::sync::TreeGuard;
use alcove_core::units::Size;

pub(super) use self::directory::{MARKER, folder_kept_by, keep_parent, objects_and_markers};
pub(super) use self::history::{Selection, Version};
pub use self::page::InfoPage;
pub(super) use self::restore::{Restore, Restored, Target};
pub use self::stream::OpenFile;
pub use self::watch::HomeWatch;
pub use self::write::Parents;
use super::jobs::{Action, Plan, Record};
use super::objects::{Depth, Object, ObjectInfo, check_length, join};
use super::path_rules::PathRules;
use super::quota::{MAX_NAMES, Quota};
use super::team::contains_path;
use super::view::{Need, View};
use super::{Homes, Owner};

/// One Home or team folder, as far as one caller may use it.
///
/// Every public method first checks its paths, and that they are in the caller's view.
#[derive(Clone)]
pub struct ScopedStore {
    homes: Homes,
    view: View,
    /// The key of the folder that holds the files.
    files_root: String,
    /// The key of the folder that holds the index.
    index_root: String,
    quota: Size,
    owner: Owner,
    /// Whoever makes the call. Jobs and renames count against their permits, not the owner's.
    requester: Owner,
    /// Whether the top may be deleted, with the index.
    is_clearable: bool,
    /// The token that the requester came with, which the history names.
    token: Option<Arc<TokenScope>>,
    /// Whether a token or a provider's grant cuts the requester's access down.
    is_narrowed: bool,
    /// Whether its changes are those of a restore.
    is_restoring: bool,
}

/// What is known of a file or a directory.
pub struct Info {
    pub path: String,
    pub kind: Kind,
    pub size: u64,
    /// A directory has no version, and some buckets give none in a listing.
    pub version: Option<String>,
    /// The modification time, in Unix nanoseconds.
    pub modified_ns: Option<u64>,
    /// Whether it is a file that is marked as a program.
    pub executable: bool,
    origin: Option<String>,
}

impl Info {
    fn directory(path: &str) -> Self {
        Self {
            path: path.to_owned(),
            kind: Kind::Directory,
            size: 0,
            version: None,
            modified_ns: None,
            executable: false,
            origin: None,
        }
    }

    fn file(path: &str, object: &ObjectInfo) -> Self {
        Self {
            path: path.to_owned(),
            kind: Kind::File,
            size: object.size,
            version: object.version.clone(),
            modified_ns: object.modified_ns,
            executable: object.executable,
            origin: object.origin.clone(),
        }
    }

    /// Returns the version to check a condition against. A directory counts as the empty version.
    fn version_or_empty(&self) -> &str {
        self.version.as_deref().unwrap_or_default()
    }
}

/// The two parts of an owner's folder in the store.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    Files,
    Index,
}

impl ScopedStore {
    pub(super) fn new(
        homes: Homes,
        requester: &Owner,
        owner: &Owner,
        quota: Size,
        view: View,
    ) -> Self {
        Self {
            homes,
            view,
            files_root: files_root(&owner.to_string()),
            index_root: format!("{owner}/index"),
            quota,
            owner: owner.clone(),
            requester: requester.clone(),
            is_clearable: false,
            token: None,
            is_narrowed: false,
            is_restoring: false,
        }
    }

    /// Returns this store bound by a caller's rules too.
    pub(super) fn within(mut self, rules: Option<PathRules>) -> Self {
        self.view.rules = rules.map(Arc::new);
        self
    }

    /// Returns this store for a requester who came as `caller`.
    pub(super) fn through(mut self, caller: &Caller) -> Self {
        self.token = caller.token().cloned();
        self.is_narrowed = caller.is_narrowed();
        self
    }

    /// Returns this store for the operator, who may delete all of it.
    pub(super) fn for_clearing_by_operator(mut self) -> Self {
        self.requester = Owner::Operator;
        self.is_clearable = true;
        self
    }

    /// Returns the content and the version of the file at `path`.
    pub async fn read(&self, path: &str) -> Result<Object> {
        self.check(Need::Read(path))?;

        let max_size = self.homes.limits.resource.0;
        let object = self.homes.backend.get(&self.key(path), max_size).await?;
        object.ok_or_else(|| not_found(path))
    }

    /// Runs `scan` in `folder`, if that is on a plain disk, and returns the bytes that it read.
    pub async fn scan(&self, folder: &str, scan: Scan) -> Result<usize> {
        self.check(Need::Read(folder))?;

        let view = self.view.may_hide_below(folder).then(|| self.view.clone());
        let top = folder.to_owned();
        let scan = confine_scan(scan, move |operation, path| match &view {
            _ if !is_valid_path(path) => Reach::None,
            Some(view) if operation == Operation::Get => view.reach(&join(&top, path)),
            _ => Reach::Allowed,
        });
        self.homes.backend.scan(&self.key(folder), scan).await
    }

    /// Returns what is at `path`.
    pub async fn stat(&self, path: &str) -> Result<Info> {
        self.check(Need::See(path))?;

        // What is on the way down is a directory, whatever the store has there.
        if self.view.reach(path) == Reach::WayDown {
            return Ok(Info::directory(path));
        }
        self.find_existing(path).await
    }

    /// Returns how many objects are listed where some may be hidden. Only those in reach count
    /// against `limits.entries`, or its refusal would tell how many are not.
    fn max_scanned(&self) -> usize {
        self.homes.limits.entries.max(MAX_NAMES as usize)
    }

    fn key(&self, path: &str) -> String {
        join(&self.files_root, path)
    }

    /// Returns the object that `file` is.
    fn object_of(&self, file: &Info) -> ObjectInfo {
        ObjectInfo {
            key: self.key(&file.path),
            size: file.size,
            version: file.version.clone(),
            modified_ns: file.modified_ns,
            executable: file.executable,
            origin: file.origin.clone(),
        }
    }

    /// Returns where the path begins in the key of a file.
    fn path_offset(&self) -> usize {
        self.files_root.len() + 1
    }

    /// Returns the quota that `area` counts against. A Home's quota covers its index too, whereas
    /// a team's index has its own.
    fn quota_of(&self, area: Area) -> Quota {
        match self.owner {
            Owner::Team(_) if area == Area::Index => Quota {
                folder: self.index_root.clone(),
                limit: self.homes.limits.team_index,
                key: "limits.team_index",
            },
            Owner::Team(_) => Quota {
                folder: self.files_root.clone(),
                limit: self.quota,
                key: "limits.team_folder",
            },
            Owner::Provider(_) => Quota {
                folder: self.owner.to_string(),
                limit: self.quota,
                key: "limits.home",
            },
            Owner::Person(_) | Owner::Operator => Quota {
                folder: self.owner.to_string(),
                limit: self.quota,
                key: "limits.person_home",
            },
        }
    }

    /// Tells the quota that `area` may have shrunk, so that it counts again before it refuses.
    fn note_freed(&self, area: Area) {
        self.homes.quotas.note_freed(&self.quota_of(area));
    }

    /// Reports a change at `path` to the source of the teams, if this is a team's folder.
    fn notify_team(&self, path: &str) {
        if let Some(team) = &self.view.team {
            self.homes.team_changed(&team.id, path);
        }
    }

    /// Returns the file or the directory at `path`, if there is one.
    async fn find(&self, path: &str) -> Result<Option<Info>> {
        if !path.is_empty()
            && let Some(object) = self.homes.backend.head(&self.key(path)).await?
        {
            return Ok(Some(Info::file(path, &object)));
        }
        if self.always_exists(path) || self.has_children(path).await? {
            return Ok(Some(Info::directory(path)));
        }
        Ok(None)
    }

    async fn find_existing(&self, path: &str) -> Result<Info> {
        self.find(path).await?.ok_or_else(|| not_found(path))
    }

    /// Returns whether `path` is a directory even with nothing in it. The top is one, and so is
    /// each folder that a member is granted, with its ancestors.
    fn always_exists(&self, path: &str) -> bool {
        path.is_empty()
            || self
                .view
                .granted_folders()
                .any(|granted| contains_path(path, granted))
    }

    /// Returns whether the store is a disk, and `path` has a marker there. That one look-up shows
    /// that `path` and all above it are directories, and costs far less than a listing.
    async fn has_marker_on_disk(&self, path: &str) -> Result<bool> {
        let backend = &self.homes.backend;
        if backend.directory().is_none() {
            return Ok(false);
        }
        match backend.head(&self.key(&join(path, MARKER))).await {
            Ok(marker) => Ok(marker.is_some()),
            // The key of the marker can be too long where that of a file is not.
            Err(error) if error.is(ErrorKind::Invalid) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn has_children(&self, path: &str) -> Result<bool> {
        if self.has_marker_on_disk(path).await? {
            return Ok(true);
        }
        let backend = &self.homes.backend;
        let key = self.key(path);
        let listing = backend.list(&key, Depth::Recursive, 1).await?;
        Ok(listing.len() > 0)
    }

    /// Locks `paths` for a short change. Every change of a file that is not a job holds the guard,
    /// so that it neither disturbs a job nor races another change in this daemon.
    async fn lock_for_change(&self, paths: &[&str]) -> Result<TreeGuard> {
        let owner = self.owner.to_string();
        self.homes.jobs.lock_for_change(&owner, paths).await
    }

    /// Returns the record of a job that has not begun.
    fn new_record(&self, action: Action, source: &str, destination: &str) -> Record {
        let mut record = Record::new(action, source, destination, self.homes.limits.resource.0);
        record.author = self.recorder().map(|recorder| recorder.author.to_string());
        record
    }

    /// Runs a job to its end. `plan` is awaited only once the trees are claimed, so that what it
    /// finds stays true.
    async fn run_job(
        &self,
        record: Record,
        plan: impl Future<Output = Result<Plan>>,
    ) -> Result<()> {
        let jobs = &self.homes.jobs;
        let _permit = jobs.job_permit(&self.requester.to_string()).await?;
        let job = jobs.claim(&self.owner.to_string(), record.clone()).await?;

        let admitting = async {
            let plan = plan.await?;
            self.admit_job(&record, &plan).await?;
            Ok(plan)
        };
        let plan = match admitting.await {
            Ok(plan) => plan,
            Err(refusal) => {
                job.withdraw().await;
                return Err(refusal);
            }
        };
        let outcome = job.run(plan).await;

        // A job that failed may still have changed some files.
        self.note_freed(Area::Files);
        if record.action != Action::Delete {
            self.notify_team(&record.destination);
        }
        if record.action != Action::Copy {
            self.notify_team(&record.source);
        }
        outcome
    }
}

/// Returns the key of the folder that holds an owner's files.
pub(super) fn files_root(owner: &str) -> String {
    format!("{owner}/home")
}

fn check_path(path: &str) -> Result<()> {
    check_length(path)?;
    if !is_valid_path(path) {
        return Err(Error::invalid(format!(
            "{path:?} is not a path: a name is empty, . or .., {MARKER}, \
             or holds a control character"
        )));
    }
    Ok(())
}

pub(super) fn is_valid_path(path: &str) -> bool {
    path.is_empty() || path.split('/').all(is_valid_name)
}

fn is_valid_name(name: &str) -> bool {
    Uri::is_name(name.as_bytes()) && name != MARKER && !name.contains(char::is_control)
}

fn not_a_directory(path: &str) -> Error {
    Error::not_found(format!("/{path} is not a directory"))
}

/// Returns the refusal of a listing that found nothing. It does not show whether a file is there.
fn no_directory(path: &str) -> Error {
    Error::not_found(format!("there is no directory /{path}"))
}

fn not_found(path: &str) -> Error {
    Error::not_found(format!("/{path} is not there"))
}
