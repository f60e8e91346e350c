//! The refusals that several calls share.

use alcove_core::access::Reach;
use alcove_core::resource::{Condition, Error, Kind, Reason, Result};

use super::{Parents, ScopedStore, check_path, not_a_directory};
use crate::bridge::objects::ancestors;
use crate::bridge::view::Need;

impl ScopedStore {
    /// Refuses a malformed path, and whatever is not in the caller's view.
    pub(super) fn check(&self, need: Need) -> Result<()> {
        if let Some(path) = need.path() {
            check_path(path)?;
        }
        self.view.check(need)
    }

    /// Refuses an unconditional change of a team's file, which could undo another member's work.
    pub(super) fn require_version(&self, condition: &Condition) -> Result<()> {
        if self.view.team.is_some() && *condition == Condition::Any {
            return Err(Error::invalid(
                "a team's file is changed only from the version that was read",
            ));
        }
        Ok(())
    }

    /// Refuses a path that leads through a file. A bucket would keep a file and a folder of one
    /// name side by side, and list only one of them.
    pub(super) async fn require_no_file_above(&self, path: &str) -> Result<()> {
        for folder in ancestors(path).rev() {
            if self.has_marker_on_disk(folder).await? {
                break;
            }
            if self.homes.backend.head(&self.key(folder)).await?.is_some() {
                return Err(self.file_in_the_way(folder));
            }
        }
        Ok(())
    }

    /// Returns the refusal of a path that leads through the file at `path`.
    fn file_in_the_way(&self, path: &str) -> Error {
        match &self.view.rules {
            Some(rules) if !rules.may_describe(path) => rules.refusal(),
            _ => Error::exists(format!("/{path} is a file")).with_reason(Reason::NotDirectory),
        }
    }

    /// Returns what the write of a resource at `path` does about a missing parent, for a store that
    /// was opened to look. A folder on the way down is shown as a directory, so it is made.
    pub fn parents_of_resource(&self, path: &str) -> Parents {
        match ancestors(path).next_back() {
            Some(parent) if self.view.reach(parent) == Reach::WayDown => Parents::Make,
            _ => Parents::Require,
        }
    }

    /// Refuses a write at `path` if it requires a parent that is not there.
    pub(super) async fn check_parents(&self, path: &str, parents: Parents) -> Result<()> {
        if parents == Parents::Require
            && let Some(parent) = ancestors(path).next_back()
            && self.find_existing(parent).await?.kind != Kind::Directory
        {
            return Err(not_a_directory(parent));
        }
        Ok(())
    }

    /// Refuses a change at `path` that would make a folder which a policy forbids.
    pub(super) async fn check_new_parent(&self, path: &str, parents: Parents) -> Result<()> {
        if parents == Parents::Make
            && let Some(rules) = &self.view.rules
            && let Some(parent) = ancestors(path).next_back()
            && !rules.may_make_parent(parent)
            && self.find(parent).await?.is_none()
        {
            return Err(rules.refusal());
        }
        Ok(())
    }
}
