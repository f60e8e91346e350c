//! The file that holds the body of an upload while it arrives.
//!
//! A spool is made in its target's directory, but with no name (`O_TMPFILE`). So no program sees
//! it, it does not keep the directory from being removed, and the kernel frees it after a kill. On
//! a filesystem that has no such files, as NFS, it is a draft from the start.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use alcove_core::resource::{Error, Result};
use rustix::fs::{Mode, fchmod};

use super::writeback::{self, Writeback};
use crate::file::disk::FsContext;
use crate::file::draft::{DraftFile, Drafts, NEW_FILE_MODE};
use crate::file::journal::Journal;
use crate::file::path::{IfExists, Location, View};

/// The mode of what is bound for a file that exists, since that file may be private.
const PRIVATE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);

/// What an upload is expected to do, by what was at its path when it began.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Create,
    Overwrite,
}

pub(super) struct Spool {
    file: File,
    /// This is `None` if the file has no name.
    draft: Option<DraftFile>,
    /// The location beside which the spool was made.
    origin: Location,
    /// Whether that is in the daemon's own scratch directory, and not in the target's.
    is_in_scratch: bool,
    purpose: Purpose,
    size: u64,
    writeback: Writeback,
}

impl Spool {
    /// Makes an empty spool for the file at `path`.
    pub fn create(context: &FsContext, path: &Path, purpose: Purpose) -> Result<Self> {
        let journal = &context.disk.journal;
        let beside_target = Self::create_beside(journal, context.view.locate(path)?, purpose);
        if beside_target.is_ok() || purpose == Purpose::Create {
            return beside_target;
        }

        // A file may be writable although its directory is not.
        let scratch = journal.scratch_directory().map_err(Error::at(path))?;
        let mut origin = View::unguarded().locate(&scratch.join("upload"))?;
        if context.view.rules.is_some() {
            // Errors name this path, and the scratch directory is out of the caller's reach.
            origin.path = path.to_owned();
        }
        Ok(Self {
            is_in_scratch: true,
            ..Self::create_beside(journal, origin, purpose)?
        })
    }

    fn create_beside(journal: &Journal, origin: Location, purpose: Purpose) -> Result<Self> {
        let mode = match purpose {
            Purpose::Create => NEW_FILE_MODE,
            Purpose::Overwrite => PRIVATE_MODE,
        };
        let (file, draft) = match origin.dir.create_unnamed_file(mode) {
            Ok(file) => (file, None),
            Err(_) => {
                let draft = DraftFile::create(journal, &origin, mode)?;
                let file = draft.file.try_clone().map_err(Error::at(&origin.path))?;
                (file, Some(draft))
            }
        };

        Ok(Self {
            file,
            draft,
            origin,
            is_in_scratch: false,
            purpose,
            size: 0,
            writeback: Writeback::default(),
        })
    }

    pub fn append(&mut self, data: &[u8]) -> Result<()> {
        self.file
            .write_all(data)
            .map_err(Error::at(&self.origin.path))?;
        self.size += data.len() as u64;

        // A spool that is only copied from need never reach the disk.
        if self.purpose == Purpose::Create {
            self.writeback.advance(&self.file, self.size);
        }
        Ok(())
    }

    /// Returns the content as a draft that can become the new file `target`.
    pub fn to_new_file(&self, journal: &Journal, target: &Location) -> Result<DraftFile> {
        // A file gets its mode, its group and its ACL from how and where it is created.
        let is_made_for_target =
            self.purpose == Purpose::Create && self.origin.dir.stat.id == target.dir.stat.id;
        if is_made_for_target && let Some(draft) = self.name_beside(journal, target) {
            return Ok(draft);
        }
        self.copy_beside(journal, target, NEW_FILE_MODE)
    }

    /// Returns the content as a draft from which `target` can be overwritten. It needs a name so
    /// that the next start can finish the overwrite after a kill.
    pub fn to_source(&self, journal: &Journal, target: &Location) -> Result<DraftFile> {
        if self.purpose == Purpose::Create {
            // A filesystem that refuses this has no modes, and so no private files either.
            let _ = fchmod(&self.file, PRIVATE_MODE);
        }

        let neighbour = if self.is_in_scratch {
            &self.origin
        } else {
            target
        };
        match self.name_beside(journal, neighbour) {
            Some(draft) => Ok(draft),
            None => self.copy_beside(journal, neighbour, PRIVATE_MODE),
        }
    }

    /// Makes the spool itself a draft. Returns `None` where that cannot be done, as on another
    /// filesystem.
    fn name_beside(&self, journal: &Journal, neighbour: &Location) -> Option<DraftFile> {
        let file = self.file.try_clone().ok()?;
        let mut drafts = Drafts::new(journal);
        let location = drafts.add_beside(neighbour);

        match &self.draft {
            Some(draft) => draft.location.rename(&location, IfExists::Fail).ok()?,
            None => location.link_to(&file).ok()?,
        }
        Some(DraftFile {
            drafts,
            location,
            file,
        })
    }

    fn copy_beside(
        &self,
        journal: &Journal,
        neighbour: &Location,
        mode: Mode,
    ) -> Result<DraftFile> {
        let draft = DraftFile::create(journal, neighbour, mode)?;
        writeback::copy(&self.file, &draft.file).map_err(Error::at(&neighbour.path))?;
        Ok(draft)
    }
}
