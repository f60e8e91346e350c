//! Writes one file, within its owner's quota. Every kind of write ends in [`ScopedStore::store`].

use alcove_core::resource::{Attributes, Condition, Error, ErrorKind, Kind, Reason, Result};
use bytes::Bytes;

use super::{Area, Info, ScopedStore};
use crate::bridge::changes::Event;
use crate::bridge::history::End;
use crate::bridge::objects::{NewObject, Prepared};
use crate::bridge::quota::{Amount, QuotaReservation, Room};
use crate::bridge::view::Need;

/// How often a change that names no version is tried while other daemons keep coming first.
pub(super) const MAX_RACES: usize = 32;

/// What a write does about a folder that is missing on its way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parents {
    Make,
    /// It fails as "not found", as a write of a resource must.
    Require,
}

/// A write whose content is complete.
pub(super) struct Write {
    pub size: u64,
    pub attributes: Attributes,
    pub condition: Condition,
    pub parents: Parents,
    pub content: Content,
}

pub(super) enum Content {
    Whole(Bytes),
    /// It has its attributes already. `spare` is the same content, if that is still at hand.
    Prepared {
        object: Box<dyn Prepared>,
        spare: Option<Bytes>,
    },
}

/// A write that the store has accepted.
pub(super) struct Written {
    pub version: String,
    pub object: NewObject,
    /// The content, if it is still at hand to be written again.
    pub data: Option<Bytes>,
}

impl ScopedStore {
    /// Writes the file at `path`, with the folders that it needs, and returns its new version.
    pub async fn write(&self, path: &str, data: Vec<u8>, condition: Condition) -> Result<String> {
        self.check(Need::Write(path))?;
        self.require_version(&condition)?;
        self.put(path, data, condition, Parents::Make).await
    }

    /// Does what [`Self::write`] does, but in a team's folder too it needs no condition.
    pub async fn put(
        &self,
        path: &str,
        data: Vec<u8>,
        condition: Condition,
        parents: Parents,
    ) -> Result<String> {
        self.check(Need::Write(path))?;
        let size = data.len() as u64;
        self.homes
            .limits
            .check_resource(format_args!("/{path}"), size)?;
        self.check_new_parent(path, parents).await?;

        let write = Write {
            size,
            attributes: Attributes::new(),
            condition,
            parents,
            content: Content::Whole(data.into()),
        };
        self.store(path, write, self.empty_room()).await
    }

    /// Makes the content of `write` the file at `path`, and returns its version. `room` is what the
    /// write holds of the quota already.
    pub(super) async fn store(
        &self,
        path: &str,
        mut write: Write,
        mut room: Room,
    ) -> Result<String> {
        let _guard = self.lock_for_change(&[path]).await?;
        let mut races = 0;
        loop {
            let old = self
                .find_replaced(path, &write.condition, write.parents)
                .await?;
            check_condition(path, &write.condition, old.as_ref())?;

            match self
                .replace(path, old.as_ref(), &mut write, &mut room)
                .await
            {
                Ok(written) => return self.conclude_write(path, written, old.as_ref()).await,
                Err(error) if write.condition == Condition::Any && is_lost_race(&error) => {
                    races += 1;
                    if races == MAX_RACES {
                        return Err(too_many_races(path));
                    }
                }
                Err(error) => return Err(error.context(format_args!("/{path}"))),
            }
        }
    }

    /// Makes one attempt to put `write` in the place of `old`.
    async fn replace(
        &self,
        path: &str,
        old: Option<&Info>,
        write: &mut Write,
        room: &mut Room,
    ) -> Result<Written> {
        let backend = &self.homes.backend;
        let key = self.key(path);
        let old_size = old.map(|old| old.size);
        room.grow_to(growth_of(&key, write.size, old_size)).await?;

        // The history must have the very version that is replaced. A bucket's lineage and
        // `conclude_write` must be able to trust that a new file was new.
        let is_kept = self.recorder().is_some();
        let condition = match old {
            Some(old) if is_kept => Condition::Matches(old.version_or_empty().into()),
            None => Condition::Absent,
            Some(_) => write.condition.clone(),
        };
        let object = self.new_object(inherit_attributes(write.attributes, old), old);

        let storing = async {
            let _reservation = room.take_reservation();
            match &mut write.content {
                Content::Whole(data) => {
                    let storing = backend.put_object(&key, data.clone(), object.clone(), condition);
                    Ok((storing.await?, Some(data.clone())))
                }
                Content::Prepared { object, spare } => {
                    Ok((object.commit(condition).await?, spare.clone()))
                }
            }
        };
        let (version, data) = match old.map(|old| self.object_of(old)) {
            Some(old) => self.keep_then(&old, End::Replaced, storing).await?,
            None => storing.await?,
        };
        Ok(Written {
            version,
            object,
            data,
        })
    }

    /// Returns the file that a write to `path` would replace, and refuses a path that cannot be a
    /// file's.
    pub(super) async fn find_replaced(
        &self,
        path: &str,
        condition: &Condition,
        parents: Parents,
    ) -> Result<Option<Info>> {
        let may_be_new = !matches!(condition, Condition::Matches(_)) && !self.always_exists(path);
        let mut around = None;
        if may_be_new {
            let is_at_top = !path.contains('/');
            around = self
                .homes
                .backend
                .surroundings(&self.key(path), is_at_top)
                .await?;
        }

        let found = match &around {
            Some(around) if around.kind.is_none() => None,
            _ => self.find(path).await?,
        };
        match found {
            Some(old) if old.kind == Kind::Directory => {
                // A failed condition is reported first.
                check_condition(path, condition, Some(&old))?;
                Err(is_directory_error(path))
            }
            Some(old) => Ok(Some(old)),
            None if around.is_some_and(|around| around.has_folder) => Ok(None),
            None => {
                self.check_parents(path, parents).await?;
                let checked = self.require_no_file_above(path).await;
                checked.map_err(as_missing_parent)?;
                Ok(None)
            }
        }
    }

    /// Makes sure that a write lasted, reports the change, and returns the file's version.
    ///
    /// The caller must have [locked](Self::lock_for_change) `path`. `old` is what was replaced.
    pub(super) async fn conclude_write(
        &self,
        path: &str,
        mut written: Written,
        old: Option<&Info>,
    ) -> Result<String> {
        // A job removes only what it has seen, so it cannot take a new file for another.
        if old.is_some()
            && !self.homes.backend.deletes_atomically()
            && let Err(error) = self.rewrite_if_lost(path, &mut written).await
        {
            let error = error.after_partial_change("it was written, but may not have lasted");
            return Err(error.context(format_args!("/{path}")));
        }

        let key = self.key(path);
        let version = written.version.clone();
        let keeps_version = old.is_some_and(|old| old.version_or_empty() == version);
        let event = if keeps_version && !written.object.attributes.is_empty() {
            Event::Touched { key, version }
        } else {
            let version = Some(version);
            Event::Stored { key, version }
        };
        self.homes.changes.publish(event);
        self.notify_team(path);
        Ok(written.version)
    }

    /// Makes sure that a write lasted, on a store whose delete can remove a newer version than the
    /// one that it names. If the file has to be written again, `written` gets its new version.
    ///
    /// Another daemon's move may have begun during the write, copied the old content, and then
    /// removed the new content in its place. So this waits for any such job, and then looks.
    async fn rewrite_if_lost(&self, path: &str, written: &mut Written) -> Result<()> {
        let backend = &*self.homes.backend;
        let owner = self.owner.to_string();
        let key = self.key(path);

        loop {
            self.homes.jobs.wait_until_unclaimed(&owner, path).await?;
            if backend.head(&key).await?.is_some() {
                return Ok(());
            }

            let Some(data) = written.data.clone() else {
                return Err(Error::failed(
                    "another daemon moved or deleted it at the same moment; send it again",
                ));
            };
            let object = written.object.clone();
            match backend
                .put_object(&key, data, object, Condition::Absent)
                .await
            {
                Ok(version) => written.version = version,
                Err(error) if error.is(ErrorKind::Exists) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns no room yet in the quota of the files.
    pub(super) fn empty_room(&self) -> Room {
        let quota = self.quota_of(Area::Files);
        self.homes.quotas.room(&self.homes.backend, quota)
    }

    /// Reserves room in the quota for an object. `old_size` is that of the one that it replaces.
    pub(super) async fn reserve_for(
        &self,
        area: Area,
        key: &str,
        size: u64,
        old_size: Option<u64>,
    ) -> Result<QuotaReservation> {
        let backend = &self.homes.backend;
        let growth = growth_of(key, size, old_size);
        let quota = self.quota_of(area);
        self.homes.quotas.reserve(backend, quota, growth).await
    }
}

/// Returns what an object of `size` bytes adds to its quota. `old_size` is the size of the object
/// that it replaces.
pub(super) fn growth_of(key: &str, size: u64, old_size: Option<u64>) -> Amount {
    match old_size {
        Some(old_size) => Amount {
            bytes: size.saturating_sub(old_size),
            names: 0,
        },
        // Each folder on the way to a new object may be new too.
        None => Amount {
            bytes: size,
            names: key.matches('/').count() as u64,
        },
    }
}

/// Returns the attributes of a write over `old`. A program stays one unless the writer says not.
pub(super) fn inherit_attributes(given: Attributes, old: Option<&Info>) -> Attributes {
    if given.executable.is_none() && old.is_some_and(|old| old.executable) {
        return given.executable(true);
    }
    given
}

/// Returns the refusal to treat the directory at `path` as a file.
pub(super) fn is_directory_error(path: &str) -> Error {
    Error::denied(format!("/{path} is a directory")).with_reason(Reason::IsDirectory)
}

/// Turns the refusal of a path that leads through a file into "not found". From a write, "exists"
/// would say that the file itself is there.
fn as_missing_parent(error: Error) -> Error {
    if error.is(ErrorKind::Exists) {
        Error::not_found(error).with_reason(Reason::NotDirectory)
    } else {
        error
    }
}

/// Refuses a write over `old` unless `condition` holds. The store checks again as it commits.
pub(super) fn check_condition(path: &str, condition: &Condition, old: Option<&Info>) -> Result<()> {
    condition.check(format_args!("/{path}"), old.map(Info::version_or_empty))
}

/// Whether the file changed under a call, as opposed to a job being in its way.
pub(super) fn is_lost_race(error: &Error) -> bool {
    let is_refusal = error.is(ErrorKind::Conflict) || error.is(ErrorKind::Exists);
    is_refusal && error.reason() != Some(Reason::Busy)
}

pub(super) fn too_many_races(path: &str) -> Error {
    Error::busy(format!("/{path} keeps being changed by others; try again"))
}
