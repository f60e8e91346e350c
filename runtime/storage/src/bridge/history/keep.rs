//! Makes the entries for one author's changes in one Home.

use std::sync::Arc;

use alcove_core::resource::{Condition, Error, ErrorKind, Reason, Result};
use alcove_core::units::Size;

use super::entry::{MAX_NAME_BYTES, folder_of};
use super::look_up::Destination;
use super::{Author, End, Entry, History, Moment, Origin, Standing, root_of};
use crate::bridge::copying::duplicate;
use crate::bridge::objects::{NewObject, ObjectInfo, join};
use crate::bridge::quota::Amount;
use crate::bridge::scoped::files_root;

/// Records the changes of one author in the Home of one owner.
#[derive(Clone)]
pub(in crate::bridge) struct Recorder {
    history: Arc<History>,
    owner: String,
    pub author: Author,
}

/// An entry whose change is still to be made.
pub(in crate::bridge) struct Kept {
    key: String,
}

impl History {
    /// Returns `None` if the changes in the Home of `owner` are not recorded.
    ///
    /// A provider's own Home has no history, since no URI leads there to restore it.
    pub fn recorder(
        self: &Arc<Self>,
        owner: &str,
        author: impl FnOnce() -> Author,
    ) -> Option<Recorder> {
        if self.retention().is_none() || owner.starts_with("provider-") {
            return None;
        }
        Some(Recorder {
            history: self.clone(),
            owner: owner.to_owned(),
            author: author(),
        })
    }
}

impl NewObject {
    /// Returns this with its origin, if there is a `recorder`. It `is_new` if it replaces nothing.
    pub fn recorded_by(mut self, recorder: Option<&Recorder>, is_new: bool) -> Self {
        let origin = recorder.map(|recorder| recorder.origin(is_new));
        self.origin = origin.map(|origin| origin.to_string());
        self
    }
}

impl Recorder {
    /// Returns the origin of a version that is written now.
    pub fn origin(&self, is_new: bool) -> Origin {
        Origin {
            author: self.author.clone(),
            time: Moment::now(),
            is_new,
        }
    }

    /// Takes room for entries, or refuses. It comes before those entries are made.
    pub async fn admit(&self, amount: Amount, cap: Size, standing: Standing) -> Result<()> {
        let account = self.history.account(&self.owner);
        let claim = standing.claim(&self.author, amount, cap);
        account.admit(&self.history, &self.owner, claim).await
    }

    /// Whether the path of the object at `key` leaves room for the name of any entry.
    pub fn can_keep(&self, key: &str) -> bool {
        let folder = folder_of(&root_of(&self.owner), self.path_of(key));
        let longest_key = join(&folder, &"x".repeat(MAX_NAME_BYTES));
        self.history.backend.has_room_for_key(&longest_key)
    }

    /// Keeps the version `old`, as [`Backend::head`](crate::bridge::objects::Backend::head) gave
    /// it. It is a conflict if the object is at another by now.
    pub async fn keep(&self, old: &ObjectInfo, end: End) -> Result<Kept> {
        let key = self.new_key(old, end);
        match duplicate(&*self.history.backend, old, &key).await {
            Ok(()) => Ok(Kept { key }),
            Err(error) => Err(self.cannot_keep(error)),
        }
    }

    /// Records that the version `old` is moved to the object `key`, where its origin is of `time`.
    ///
    /// It returns `None` if the entry's name is too long. A move is the way out for such a file.
    pub async fn keep_moved(
        &self,
        old: &ObjectInfo,
        key: &str,
        time: Moment,
    ) -> Result<Option<Kept>> {
        let path = self.path_of(key).to_owned();
        let json = serde_json::to_vec(&Destination { path, time }).map_err(Error::from_source)?;

        let key = self.new_key(old, End::Moved);
        let backend = &self.history.backend;
        match backend.put(&key, json.into(), Condition::Any).await {
            Ok(_) => Ok(Some(Kept { key })),
            Err(error) if error.reason() == Some(Reason::NameTooLong) => Ok(None),
            Err(error) => Err(self.cannot_keep(error)),
        }
    }

    /// Keeps `old`, and then awaits the change that ends it, which must depend on its version.
    pub async fn keep_then<T>(
        &self,
        old: &ObjectInfo,
        end: End,
        change: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let kept = self.keep(old, end).await?;
        let outcome = change.await;
        if outcome.as_ref().is_err_and(has_changed_nothing) {
            self.discard(&kept).await;
        }
        outcome
    }

    /// Removes the entry of a change that was not made.
    pub async fn discard(&self, kept: &Kept) {
        if let Err(error) = self.history.backend.delete(&kept.key, None).await {
            tracing::debug!("the history keeps a version that is still current: {error}");
        }
        self.history.account(&self.owner).note_freed();
    }

    fn new_key(&self, old: &ObjectInfo, end: End) -> String {
        let root = root_of(&self.owner);
        let path = self.path_of(&old.key);
        Entry::new_key(&root, path, end, &self.author, Origin::of(old))
    }

    fn path_of<'a>(&self, key: &'a str) -> &'a str {
        &key[files_root(&self.owner).len() + 1..]
    }

    fn cannot_keep(&self, error: Error) -> Error {
        self.history.account(&self.owner).note_freed();
        match error.reason() {
            _ if error.is(ErrorKind::Conflict) => error,
            Some(Reason::NameTooLong) => error.with_message(
                "the path is too long for the history to keep the file; move it to a shorter one",
            ),
            _ => error.context("its present version cannot be kept in the history"),
        }
    }
}

/// Whether a change that failed with `error` has certainly not landed.
pub(in crate::bridge) fn has_changed_nothing(error: &Error) -> bool {
    !error.is(ErrorKind::Failed) || error.reason() == Some(Reason::Full)
}
