//! One Home or team folder as a tree of files, over a flat store.

mod index;
mod rearrange;
mod transfer;
mod watch;

use std::collections::HashSet;

use bytes::Bytes;

pub(super) use self::rearrange::keep_parent;
pub use self::watch::HomeWatch;
use super::changes::Event;
use super::objects::{Object, Stored, add_ancestors, ancestors, check_length, join};
use super::quota::{Amount, Cap};
use super::team::{Need, team_allows};
use super::{Homes, Owner, TeamFolder};
use alcove_core::resource::{Condition, Error, ErrorKind, Kind, Result, Uri};
use alcove_core::sync::{TreeGuard, blocking};
use alcove_core::units::Size;

/// An empty object of this name keeps its directory.
pub(super) const MARKER: &str = ".alcove-dir";

/// The folder of the store that holds an owner's files.
pub(super) fn files_of(owner: &str) -> String {
    format!("{owner}/home")
}

pub struct Info {
    pub path: String,
    pub kind: Kind,
    pub size: u64,
    pub version: Option<String>,
    pub modified_ns: Option<u64>,
}

impl Info {
    fn directory(path: &str) -> Self {
        Self {
            path: path.to_owned(),
            kind: Kind::Directory,
            size: 0,
            version: None,
            modified_ns: None,
        }
    }

    fn file(path: &str, object: &Stored) -> Self {
        Self {
            path: path.to_owned(),
            kind: Kind::File,
            size: object.size,
            version: object.version.clone(),
            modified_ns: object.modified_ns,
        }
    }
}

/// What one call may reach. Every method begins with [`ScopedStore::allow`].
#[derive(Clone)]
pub struct ScopedStore {
    homes: Homes,
    team: Option<TeamFolder>,
    /// The folders of the store that hold the files and the index.
    files: String,
    index: String,
    quota: Size,
    owner: Owner,
    /// Whose turn its jobs take.
    asker: Owner,
}

fn missing(path: &str) -> Error {
    Error::not_found(format!("/{path} is not there"))
}

fn is_path(path: &str) -> bool {
    path.is_empty()
        || path.split('/').all(|name| {
            Uri::is_name(name.as_bytes()) && name != MARKER && !name.contains(char::is_control)
        })
}

impl ScopedStore {
    pub(super) fn new(
        homes: Homes,
        asker: &Owner,
        owner: &Owner,
        quota: Size,
        team: Option<TeamFolder>,
    ) -> Self {
        Self {
            homes,
            team,
            files: files_of(&owner.to_string()),
            index: format!("{owner}/index"),
            quota,
            owner: owner.clone(),
            asker: asker.clone(),
        }
    }

    fn allow(&self, need: Need) -> Result<()> {
        if let Need::See(path) | Need::Read(path) | Need::Write(path) = need
            && !check_length(path).map(|()| is_path(path))?
        {
            return Err(Error::invalid(format!(
                "{path:?} is not a path: a name is empty, . or .., {MARKER}, or holds a control character"
            )));
        }
        if self
            .team
            .as_ref()
            .is_none_or(|team| team_allows(team, need))
        {
            Ok(())
        } else {
            need.refuse()
        }
    }

    fn key(&self, path: &str) -> String {
        join(&self.files, path)
    }

    /// A Home's quota covers its index too; a team's index has its own.
    fn cap(&self, of_index: bool) -> Cap {
        let (folder, limit, key) = match self.owner {
            Owner::Team(_) if of_index => (
                self.index.clone(),
                self.homes.limits.team_index,
                "limits.team_index",
            ),
            Owner::Team(_) => (self.files.clone(), self.quota, "limits.team_folder"),
            Owner::Provider(_) => (self.owner.to_string(), self.quota, "limits.home"),
            Owner::Person(_) | Owner::Operator => {
                (self.owner.to_string(), self.quota, "limits.person_home")
            }
        };
        Cap { folder, limit, key }
    }

    fn require_version(&self, condition: &Condition) -> Result<()> {
        if self.team.is_some() && *condition == Condition::Any {
            return Err(Error::invalid(
                "a team's file is changed only from the version that was read",
            ));
        }
        Ok(())
    }

    fn changed(&self, path: &str) {
        self.team
            .iter()
            .for_each(|team| self.homes.team_changed(&team.id, path));
    }

    /// Every change that is no job holds this, so that it neither disturbs a job nor races another change.
    async fn enter(&self, paths: &[&str]) -> Result<TreeGuard> {
        self.homes.jobs.enter(&self.owner.to_string(), paths).await
    }

    pub async fn read(&self, path: &str) -> Result<Object> {
        self.allow(Need::Read(path))?;
        self.homes
            .objects
            .get(&self.key(path), self.homes.limits.resource.0)
            .await?
            .ok_or_else(|| missing(path))
    }

    pub async fn stat(&self, path: &str) -> Result<Info> {
        self.allow(Need::See(path))?;
        if self.allow(Need::Read(path)).is_err() {
            return Ok(Info::directory(path));
        }
        self.look(path).await?.ok_or_else(|| missing(path))
    }

    /// The top is always there, and so is each folder that a member is granted.
    async fn look(&self, path: &str) -> Result<Option<Info>> {
        if !path.is_empty()
            && let Some(object) = self.homes.objects.head(&self.key(path)).await?
        {
            return Ok(Some(Info::file(path, &object)));
        }
        Ok((self.is_given(path) || self.has_children(path).await?).then(|| Info::directory(path)))
    }

    fn granted_folders(&self) -> impl Iterator<Item = &str> {
        self.team
            .iter()
            .flat_map(|team| team.folders.reads.iter().chain(&team.folders.writes))
            .map(String::as_str)
            .filter(|folder| *folder != ".")
    }

    fn is_given(&self, path: &str) -> bool {
        path.is_empty()
            || self
                .granted_folders()
                .any(|granted| super::team::holds(path, granted))
    }

    async fn has_children(&self, path: &str) -> Result<bool> {
        Ok(self
            .homes
            .objects
            .list(&self.key(path), true, 1)
            .await?
            .len()
            > 0)
    }

    /// A bucket would keep a file and a folder of one name side by side, and list only one.
    async fn require_no_file_above(&self, path: &str) -> Result<()> {
        for folder in ancestors(path) {
            if self.homes.objects.head(&self.key(folder)).await?.is_some() {
                return Err(Error::exists(format!("/{folder} is a file")));
            }
        }
        Ok(())
    }

    pub async fn write(&self, path: &str, data: Vec<u8>, condition: Condition) -> Result<String> {
        self.allow(Need::Write(path))?;
        self.require_version(&condition)?;
        let _guard = self.enter(&[path]).await?;
        let old = match self.look(path).await? {
            Some(old) if old.kind == Kind::Directory => {
                condition.check(format_args!("/{path}"), Some(""))?;
                return Err(Error::denied(format!("/{path} is a directory")));
            }
            Some(old) => Some(old.size),
            None => self
                .require_no_file_above(path)
                .await
                .map(|()| None)
                .map_err(|error| {
                    if error.is(ErrorKind::Exists) {
                        Error::not_found(error)
                    } else {
                        error
                    }
                })?,
        };
        self.store_file(path, data.into(), condition, old).await
    }

    /// The caller has [entered](Self::enter) `path`. `old` is the size of what it replaces.
    async fn store_file(
        &self,
        path: &str,
        data: Bytes,
        condition: Condition,
        old: Option<u64>,
    ) -> Result<String> {
        let key = self.key(path);
        let in_context = |error: Error| error.context(format_args!("/{path}"));
        let may_be_undone = !self.homes.objects.deletes_atomically();
        let spare = may_be_undone.then(|| data.clone());
        let mut version = self
            .store(&key, data, condition, old, false)
            .await
            .map_err(in_context)?;
        if let Some(data) = spare {
            version = self
                .store_again_if_lost(path, data)
                .await
                .map_err(in_context)?
                .unwrap_or(version);
        }
        self.homes.changes.publish(Event::Stored {
            key,
            version: Some(version.clone()),
        });
        self.changed(path);
        Ok(version)
    }

    /// Another daemon's move may have begun during the write, copied the old content, and then removed
    /// the new one in its place. Gives the new version if the file had to be written again.
    async fn store_again_if_lost(&self, path: &str, data: Bytes) -> Result<Option<String>> {
        let key = self.key(path);
        let mut version = None;
        loop {
            let unconfirmed = |error: Error| {
                error.after_partial_change("it was written, but may not have lasted")
            };
            self.homes
                .jobs
                .outlast(&self.owner.to_string(), path)
                .await
                .map_err(unconfirmed)?;
            if self
                .homes
                .objects
                .head(&key)
                .await
                .map_err(unconfirmed)?
                .is_some()
            {
                return Ok(version);
            }
            match self
                .homes
                .objects
                .put(&key, data.clone(), Condition::Absent)
                .await
            {
                Err(error) if error.is(ErrorKind::Exists) => {}
                stored => version = Some(stored.map_err(unconfirmed)?),
            }
        }
    }

    /// `old` is the size of what it replaces.
    async fn store(
        &self,
        key: &str,
        data: Bytes,
        condition: Condition,
        old: Option<u64>,
        of_index: bool,
    ) -> Result<String> {
        self.homes.limits.check_resource("it", data.len() as u64)?;
        // Each folder on the way may be new too.
        let names = if old.is_none() {
            key.matches('/').count() as u64
        } else {
            0
        };
        let growth = Amount {
            bytes: (data.len() as u64).saturating_sub(old.unwrap_or(0)),
            names,
        };
        let _room = self
            .homes
            .quotas
            .reserve(&self.homes.objects, &self.cap(of_index), growth)
            .await?;
        self.homes.objects.put(key, data, condition).await
    }

    /// Sorted, with the directories that files only imply.
    pub async fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Info>> {
        self.allow(Need::See(folder))?;
        let limit = self.homes.limits.entries;
        let mut found = self
            .homes
            .objects
            .list(&self.key(folder), recursive, limit.saturating_add(2))
            .await?;
        let too_many = Error::failed(format!(
            "/{folder} has more than {limit} entries (limits.entries)"
        ));
        if found.len() > limit.saturating_add(1) {
            return Err(too_many);
        }
        if found.len() == 0 && !self.is_given(folder) {
            return Err(Error::not_found(format!("/{folder} is not a directory")));
        }
        found.folders.extend(
            self.granted_folders()
                .filter(|granted| super::team::holds(folder, granted))
                .map(|granted| self.key(granted)),
        );
        let (team, top, start) = (
            self.team.clone(),
            self.files.len() + 1,
            if folder.is_empty() {
                0
            } else {
                folder.len() + 1
            },
        );
        blocking(move || {
            let allows = |need| team.as_ref().is_none_or(|team| team_allows(team, need));
            let listed = |path: &str| {
                path.len() > start && (recursive || !path[start..].contains('/')) && is_path(path)
            };
            let files = found
                .objects
                .iter()
                .filter_map(|object| Some((object.key.get(top..)?, object)));
            let folders = found.folders.iter().filter_map(|key| key.get(top..));
            let mut folders: HashSet<&str> = folders.collect();
            for path in folders
                .clone()
                .into_iter()
                .chain(files.clone().map(|(path, _)| path))
            {
                add_ancestors(&mut folders, path);
                if folders.len() > limit.saturating_add(start) {
                    return Err(too_many);
                }
            }
            let mut entries: Vec<_> = folders
                .into_iter()
                .filter(|path| listed(path) && allows(Need::See(path)))
                .map(Info::directory)
                .collect();
            entries.extend(
                files
                    .filter(|(path, _)| listed(path) && allows(Need::Read(path)))
                    .map(|(path, object)| Info::file(path, object)),
            );
            entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            Ok(entries)
        })
        .await
    }
}
