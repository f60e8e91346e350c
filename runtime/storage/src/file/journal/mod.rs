//! A record of work in progress, by which the next start tidies up after a kill.
//!
//! A call that could be cut off half way first creates an entry, which is a file in the journal's
//! directory, and takes an `flock` on it. It writes each record before it does what the record
//! describes, and it removes the entry when it is done. The kernel releases the lock of a process
//! that dies, so an entry that nobody has locked belongs to a dead call. That holds even where two
//! daemons share a data directory.
//!
//! Entries are not synced: they cover the death of the daemon, and not that of the machine. If an
//! entry cannot be written, its call goes on without one.
//!
//! The format is frozen, and `docs/development.md` gives it.

mod extent;
mod rewrite;

use std::env;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use alcove_core::resource::{Error, ErrorKind, Result, Uri};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(super) use self::extent::Extent;
pub(super) use self::rewrite::NewBytes;
use self::rewrite::Rewrite;
use super::draft::remove_draft_at;

/// The extension of an entry in this format. Any other file is left alone.
const EXTENSION: &str = "v1";

/// The extension that an entry gets if it cannot be recovered, so that it is not tried again.
const KEPT_EXTENSION: &str = "kept";

/// The directory of entries.
pub(super) struct Journal {
    /// This is `None` in a host with no data directory, which records nothing.
    directory: Option<PathBuf>,
}

/// One line of an entry, as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Record {
    /// The URI of a draft, which is to be removed.
    Draft(String),
    /// A change in place, which is to be finished. It is the last record of its entry, and the
    /// bytes after its line belong to it. It may read from a draft of the same entry.
    Rewrite(Rewrite),
}

/// The records of one call, which are removed when this is dropped. The default records nothing.
#[derive(Default)]
pub(super) struct JournalEntry {
    locked: Option<LockedFile>,
}

/// The file of an entry. Its lock lasts until it is closed.
struct LockedFile {
    file: File,
    path: PathBuf,
    /// The length of the records of drafts, with which the file begins.
    drafts_length: u64,
}

impl Journal {
    /// Opens the journal, after tidying up behind every dead call. This blocks.
    pub fn open(directory: Option<PathBuf>) -> Self {
        if let Some(directory) = &directory {
            recover_all(directory);
        }
        Self { directory }
    }

    /// Returns a directory for a draft that cannot be made beside its target.
    pub fn scratch_directory(&self) -> io::Result<PathBuf> {
        match &self.directory {
            Some(directory) => {
                create_directory(directory)?;
                path::absolute(directory)
            }
            None => path::absolute(env::temp_dir()),
        }
    }

    /// Creates an entry for one call.
    pub fn begin(&self) -> JournalEntry {
        let Some(directory) = &self.directory else {
            return JournalEntry::default();
        };

        match LockedFile::create(directory) {
            Ok(locked) => JournalEntry {
                locked: Some(locked),
            },
            Err(error) => {
                warn_unprotected(&error);
                JournalEntry::default()
            }
        }
    }
}

impl LockedFile {
    /// Creates and locks a new file in `directory`, which is made if it is missing.
    fn create(directory: &Path) -> io::Result<Self> {
        let path = directory.join(format!("{}.{EXTENSION}", Uuid::new_v4().simple()));
        let file = match File::create_new(&path) {
            Ok(file) => file,
            Err(_) => {
                create_directory(directory)?;
                File::create_new(&path)?
            }
        };

        file.lock()?;
        Ok(Self {
            file,
            path,
            drafts_length: 0,
        })
    }

    /// Writes `record` as one line, and then whatever `write_body` writes.
    fn append(
        &mut self,
        record: &Record,
        write_body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        if let Record::Draft(_) = record {
            self.drafts_length += line.len() as u64;
        }

        let mut writer = BufWriter::new(&self.file);
        writer.write_all(&line)?;
        write_body(&mut writer)?;
        writer.flush()
    }
}

/// Makes the journal's directory if it is missing.
fn create_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)
}

impl JournalEntry {
    /// Records that a draft is about to be made at `path`.
    pub fn record_draft(&mut self, path: &Path) {
        let uri = Uri::of_file(path).to_string();
        self.append(&Record::Draft(uri), |_| Ok(()));
    }

    /// Takes back the record of a rewrite that has ended, and keeps those of the drafts. This must
    /// precede the removal of a draft that the rewrite reads from.
    pub fn withdraw_rewrite(&mut self) {
        if let Some(locked) = &self.locked
            && let Err(error) = locked.file.set_len(locked.drafts_length)
        {
            warn_unprotected(&error);
            *self = Self::default();
        }
    }

    /// Unlocks the entry without removing it, so that the next start acts on it.
    pub fn leave_for_next_start(&mut self) {
        self.locked = None;
    }

    /// Appends a record. If that fails, the whole entry is removed and records nothing more.
    fn append(
        &mut self,
        record: &Record,
        write_body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) {
        let Some(locked) = &mut self.locked else {
            return;
        };
        if let Err(error) = locked.append(record, write_body) {
            warn_unprotected(&error);
            *self = Self::default();
        }
    }
}

impl Drop for JournalEntry {
    fn drop(&mut self) {
        // The file is removed while it is still locked, so it never looks like a dead call's.
        if let Some(locked) = &self.locked {
            let _ = fs::remove_file(&locked.path);
        }
    }
}

/// Logs that an entry could not be written. The call does not fail for that, since a full data
/// directory should not stop the writes to every other disk.
fn warn_unprotected(error: &io::Error) {
    tracing::warn!(
        %error,
        "the journal cannot be written, so a kill now could leave a change half made"
    );
}

/// Recovers each entry in `directory`.
fn recover_all(directory: &Path) {
    let Ok(files) = fs::read_dir(directory) else {
        return;
    };

    for file in files.flatten() {
        let path = file.path();
        if path.extension() != Some(OsStr::new(EXTENSION)) {
            continue;
        }
        if let Err(error) = recover(&path) {
            keep_unrecovered(&path, &error);
        }
    }
}

/// Keeps an entry that could not be recovered, either for the next start or for the operator.
fn keep_unrecovered(path: &Path, error: &Error) {
    // A file that is missing may be on a volume that is not mounted yet.
    if error.is(ErrorKind::NotFound) {
        tracing::warn!(
            %error,
            entry = %path.display(),
            "a change that was cut off will be tried again at the next start"
        );
        return;
    }

    let kept_path = path.with_extension(KEPT_EXTENSION);
    tracing::warn!(
        %error,
        entry = %kept_path.display(),
        "a change that was cut off is left as it is"
    );
    let _ = fs::rename(path, kept_path);
}

/// Acts on the records of the entry at `path` and removes it, if its call is dead.
fn recover(path: &Path) -> Result<()> {
    let Some(file) = Error::optional(File::open(path).map_err(Error::at(path)))? else {
        return Ok(());
    };
    // Another daemon with the same data directory is at work on it, or has just finished.
    if file.try_lock().is_err() || !path.exists() {
        return Ok(());
    }

    let mut reader = BufReader::new(&file);
    let mut drafts = Vec::new();
    let mut drafts_length = 0;
    loop {
        let mut line = Vec::new();
        reader
            .read_until(b'\n', &mut line)
            .map_err(Error::at(path))?;
        // A call does nothing before its record is complete, so part of a line can be ignored.
        if !line.ends_with(b"\n") {
            break;
        }

        match parse_record(&line)? {
            Record::Draft(uri) => {
                drafts.push(Uri::parse(&uri)?);
                drafts_length += line.len() as u64;
            }
            Record::Rewrite(rewrite) => {
                rewrite.finish(&file, drafts_length + line.len() as u64)?;
                // After another kill, the rewrite must not look for a draft that has gone.
                let writable = File::options().write(true).open(path);
                let _ = writable.and_then(|file| file.set_len(drafts_length));
                break;
            }
        }
    }

    for draft in drafts {
        remove_draft_at(draft.as_path())?;
    }
    fs::remove_file(path).map_err(Error::at(path))
}

fn parse_record(line: &[u8]) -> Result<Record> {
    serde_json::from_slice(line).map_err(|error| Error::invalid(&error).with_source(error))
}
