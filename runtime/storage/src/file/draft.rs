//! Drafts, which keep a half-made file or tree from being seen.
//!
//! A new file or tree is made under a temporary name beside its target, and is published by a
//! rename once it is complete. The temporary name goes into the journal before anything is created
//! under it. So a draft that is never published is removed either by its own call, or after a kill
//! by the next start.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use alcove_core::resource::{Attributes, Error, Result};
use rustix::fs::{AtFlags, Mode, fchmod};

use super::attributes::apply_and_sync;
use super::journal::{Journal, JournalEntry};
use super::path::{IfExists, Location, View};
use super::tree::{for_each_directory, remove_tree};

/// The mode of a new file, before the umask is applied.
pub(super) const NEW_FILE_MODE: Mode = Mode::from_raw_mode(0o666);

/// The name of every draft begins with this.
const PREFIX: &str = ".alcove-";

/// The hexadecimal digits after that. Half are the process's, and half the draft's own.
const NAME_DIGITS: usize = 32;

/// The name of every draft of this process begins with this.
static PROCESS_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("{PREFIX}{:016x}", fastrand::u64(..)));

/// The most drafts for which one call keeps a directory open. A copy that merges two trees can
/// have a draft in each of thousands of directories.
const MAX_OPEN_DRAFTS: usize = 8;

/// Returns whether `name` is a draft of this process, which listings and watches leave out. A
/// draft that a dead process has left is shown, so that it can be removed.
pub(super) fn is_draft(name: &OsStr) -> bool {
    has_prefix(name, &PROCESS_PREFIX)
}

/// Returns whether `name` has the form of a draft's, whichever process made it.
pub(super) fn is_draft_of_any_process(name: &OsStr) -> bool {
    let digits = name.as_encoded_bytes().strip_prefix(PREFIX.as_bytes());
    digits.is_some_and(|digits| {
        digits.len() == NAME_DIGITS && digits.iter().all(u8::is_ascii_hexdigit)
    })
}

fn has_prefix(name: &OsStr, prefix: &str) -> bool {
    name.as_encoded_bytes().starts_with(prefix.as_bytes())
}

/// The drafts of one call. They are removed when this is dropped, or else at the next start.
pub(super) struct Drafts {
    /// The first few are kept by their open directories, so they are found even after a rename.
    by_location: Vec<Location>,
    by_path: Vec<PathBuf>,
    journal_entry: JournalEntry,
}

impl Drafts {
    pub fn new(journal: &Journal) -> Self {
        Self {
            by_location: Vec::new(),
            by_path: Vec::new(),
            journal_entry: journal.begin(),
        }
    }

    /// Picks and records an unused name beside `target`. The caller creates the draft there.
    pub fn add_beside(&mut self, target: &Location) -> Location {
        let name = format!("{}{:016x}", *PROCESS_PREFIX, fastrand::u64(..));
        let draft = target.substitute(name.into());

        let path = draft.actual_path();
        self.journal_entry.record_draft(&path);
        if self.by_location.len() < MAX_OPEN_DRAFTS {
            self.by_location.push(draft.clone());
        } else {
            self.by_path.push(path);
        }
        draft
    }

    /// Returns the entry that records the drafts, for a rewrite that reads from one of them.
    pub fn journal_entry(&mut self) -> &mut JournalEntry {
        &mut self.journal_entry
    }

    /// Says that every draft has been renamed, so that none is left to remove.
    pub fn mark_published(mut self) {
        self.by_location.clear();
        self.by_path.clear();
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for draft in &self.by_location {
            if let Err(error) = remove_draft(draft) {
                defer_removal(&mut self.journal_entry, &error);
            }
        }
        for path in &self.by_path {
            if let Err(error) = remove_draft_at(path) {
                defer_removal(&mut self.journal_entry, &error);
            }
        }
    }
}

/// A call's only draft, which is an open file.
pub(super) struct DraftFile {
    pub drafts: Drafts,
    pub location: Location,
    pub file: File,
}

impl DraftFile {
    /// Creates an empty draft beside `target`.
    pub fn create(journal: &Journal, target: &Location, mode: Mode) -> Result<Self> {
        let mut drafts = Drafts::new(journal);
        let location = drafts.add_beside(target);
        let file = location.create_file(mode)?;
        Ok(Self {
            drafts,
            location,
            file,
        })
    }

    /// Makes the draft the file `target`, durably. Fails if anything is there.
    pub fn publish(self, target: &Location, attributes: Attributes) -> Result<File> {
        apply_and_sync(&self.file, attributes).map_err(Error::at(&target.path))?;
        self.location
            .rename(target, IfExists::Fail)
            .map_err(Error::at(&target.path))?;
        self.drafts.mark_published();
        target.dir.sync()?;
        Ok(self.file)
    }
}

fn defer_removal(journal_entry: &mut JournalEntry, error: &Error) {
    tracing::warn!(
        %error,
        "a draft could not be removed, and will be tried again at the next start"
    );
    journal_entry.leave_for_next_start();
}

/// Removes the draft at `path`, of this process or a dead one, if it is still there.
pub(super) fn remove_draft_at(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default();
    if !has_prefix(name, PREFIX) {
        return Err(Error::invalid(format!("{} is not a draft", path.display())));
    }

    // A draft's name may be longer than its target's, and must not make its tree count as too
    // deep. So the depth is measured with a name of one character in its place.
    let short_path = path.with_file_name("-");
    let Some(location) = Error::optional(View::unguarded().locate(&short_path))? else {
        return Ok(());
    };

    let draft = location.substitute(name.to_owned());
    remove_draft(&draft).map_err(|error| error.context(path.display()))
}

fn remove_draft(draft: &Location) -> Result<()> {
    let Some(stat) = draft.try_stat()? else {
        return Ok(());
    };
    if !stat.kind.is_dir() {
        return draft
            .unlink(AtFlags::empty())
            .map_err(Error::at(&draft.path));
    }

    // The copy of a read-only directory has to be made writable before it can be emptied.
    for_each_directory(draft, |location, directory| {
        fchmod(directory, Mode::RWXU).map_err(Error::at(&location.path))
    })?;
    remove_tree(draft, None)
}
