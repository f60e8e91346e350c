//! New files and trees are made under another name, and get their own only when they are whole.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{AtFlags, Mode, fchmod, unlinkat};

use super::journal::{Entry, Journal};
use super::path::{Name, View};
use super::tree::{for_each_directory, remove_tree};
use alcove_core::resource::{Error, Result};

const PREFIX: &str = ".alcove-";

/// A copy that merges can have a draft in each of thousands of directories.
const MAX_OPEN: usize = 8;

/// The drafts of this process all begin with this.
static OUR_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("{PREFIX}{:016x}", fastrand::u64(..)));

/// Whether it is a draft of this process, which listings and watches leave out. One that a dead
/// process has left is shown, so that it can be removed.
pub(super) fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(OUR_PREFIX.as_bytes())
}

/// The drafts of one call. They are removed when this is dropped, or else at the next start.
pub(super) struct Drafts {
    /// The first few are kept by their open directories, which a rename does not lead astray.
    open: Vec<Name>,
    others: Vec<PathBuf>,
    entry: Entry,
}

impl Drafts {
    pub fn new(journal: &Journal) -> Self {
        Self {
            open: Vec::new(),
            others: Vec::new(),
            entry: journal.begin(),
        }
    }

    /// A free name beside `target`.
    pub fn beside(&mut self, target: &Name) -> Name {
        let draft = target.stand_in(format!("{}{:016x}", *OUR_PREFIX, fastrand::u64(..)).into());
        let path = draft.dir.path.join(&draft.name);
        self.entry.note_draft(&path);
        if self.open.len() < MAX_OPEN {
            self.open.push(draft.clone());
        } else {
            self.others.push(path);
        }
        draft
    }

    /// Says that every draft has been renamed.
    pub fn all_published(mut self) {
        self.open.clear();
        self.others.clear();
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        let outcomes = self
            .open
            .iter()
            .map(remove_draft)
            .chain(self.others.iter().map(|path| remove(path)));
        for error in outcomes.filter_map(Result::err) {
            tracing::warn!(%error, "a draft could not be removed, and will be tried again at the next start");
            self.entry.leave_for_next_start();
        }
    }
}

/// Removes the draft at `path`, if it is still there.
pub(super) fn remove(path: &Path) -> Result<()> {
    if !path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    {
        return Err(Error::invalid(format!("{} is not a draft", path.display())));
    }
    // A draft's name may be longer than the one that it stood in for, and must not make its tree too deep.
    let Some(short) = Error::optional(View::default().aim(&path.with_file_name("-")))? else {
        return Ok(());
    };
    remove_draft(&short.stand_in(path.file_name().unwrap_or_default().to_owned()))
        .map_err(|error| error.context(path.display()))
}

fn remove_draft(draft: &Name) -> Result<()> {
    match draft.look()? {
        None => Ok(()),
        Some(found) if found.kind.is_dir() => {
            // The copy of a read-only directory has to be made writable again.
            for_each_directory(draft, |name, dir| {
                fchmod(dir, Mode::RWXU).map_err(|error| name.error(error))
            })?;
            remove_tree(draft)
        }
        Some(_) => {
            unlinkat(&*draft.dir, &draft.name, AtFlags::empty()).map_err(|error| draft.error(error))
        }
    }
}
