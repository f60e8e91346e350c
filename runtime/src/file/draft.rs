//! New files and trees are made under another name, and get their own only when they are whole.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{AtFlags, Mode, fchmod, unlinkat};

use super::journal::{Entry, Journal};
use super::path::{Name, View};
use super::tree::{for_each_directory, remove_tree};
use crate::resource::{Error, Result};

const PREFIX: &str = ".alcove-";

/// The drafts of this process all begin with this.
static OUR_PREFIX: LazyLock<String> = LazyLock::new(|| format!("{PREFIX}{:016x}", fastrand::u64(..)));

/// Whether it is a draft of this process, which listings and watches leave out. One that a dead
/// process has left is shown, so that it can be removed.
pub(super) fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(OUR_PREFIX.as_bytes())
}

/// The drafts of one call. They are removed when this is dropped, or else at the next start.
pub(super) struct Drafts {
    paths: Vec<PathBuf>,
    entry: Entry,
}

impl Drafts {
    pub fn new(journal: &Journal) -> Self {
        Self { paths: Vec::new(), entry: journal.begin() }
    }

    /// A free name beside `target`.
    pub fn beside(&mut self, target: &Name) -> Name {
        let draft = target.stand_in(format!("{}{:016x}", *OUR_PREFIX, fastrand::u64(..)).into());
        let path = draft.dir.path.join(&draft.name);
        self.entry.note_draft(&path);
        self.paths.push(path);
        draft
    }

    /// Says that every draft has been renamed.
    pub fn all_published(mut self) {
        self.paths.clear();
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for path in &self.paths {
            if let Err(error) = remove(path) {
                tracing::warn!(%error, "a draft could not be removed");
            }
        }
    }
}

/// Removes the draft at `path`, if it is still there.
pub(super) fn remove(path: &Path) -> Result<()> {
    if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
        return Err(Error::invalid(format!("{} is not a draft", path.display())));
    }
    let Some(draft) = Error::optional(View::default().aim(path))? else { return Ok(()) };
    match draft.look()? {
        None => Ok(()),
        Some(found) if found.kind.is_dir() => {
            // The copy of a read-only directory has to be made writable again.
            for_each_directory(&draft, |name, dir| fchmod(dir, Mode::RWXU).map_err(|error| name.error(error)))?;
            remove_tree(&draft)
        }
        Some(_) => unlinkat(&*draft.dir, &draft.name, AtFlags::empty()).map_err(|error| draft.error(error)),
    }
}
