//! Notes of work in progress, by which the next start tidies up after a kill.
//!
//! A call that could be cut off half way writes a file in the journal's directory first, holds a
//! lock on it, and removes it when it is done. So a file that nobody has locked is a dead call's.
//! The notes are not synced: they cover the death of the daemon, and not that of the machine.
//! `docs/development.md` gives the format.

mod rewrite;

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::rewrite::Rewrite;
pub(super) use self::rewrite::{Extent, NewBytes};
use alcove_core::resource::{Error, ErrorKind, Result, Uri};

/// It ends the name of an entry in this format. Any other file is left alone.
const EXTENSION: &str = "v1";

pub(super) struct Journal {
    /// It is missing in a host with no data directory.
    directory: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Note {
    /// The URI of a draft, which is to be removed.
    Draft(String),
    /// A change in place, which is to be finished. The rest of the entry belongs to it.
    Rewrite(Rewrite),
}

/// One call's notes, which are removed when this is dropped.
#[derive(Default)]
pub(super) struct Entry(Option<(File, PathBuf)>);

impl Journal {
    /// Tidies up after dead calls first. It blocks.
    pub fn open(directory: Option<PathBuf>) -> Self {
        let files = directory
            .iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|file| file.path());
        for path in files.filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == EXTENSION)
        }) {
            match recover(&path) {
                Ok(()) => {}
                // Its volume may not be mounted yet.
                Err(error) if error.is(ErrorKind::NotFound) => {
                    let entry = path.display();
                    tracing::warn!(%error, %entry, "a change that was cut off will be tried again at the next start");
                }
                Err(error) => {
                    let kept = path.with_extension("kept");
                    tracing::warn!(%error, entry = %kept.display(), "a change that was cut off is left as it is");
                    let _ = fs::rename(&path, kept);
                }
            }
        }
        Self { directory }
    }

    pub fn begin(&self) -> Entry {
        let Some(directory) = &self.directory else {
            return Entry::default();
        };
        let path = directory.join(format!("{}.{EXTENSION}", uuid::Uuid::new_v4().simple()));
        let create = || {
            let file = File::create_new(&path).or_else(|_| {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(directory)?;
                File::create_new(&path)
            })?;
            file.lock()?;
            Ok(file)
        };
        Entry(
            create()
                .inspect_err(warn_unprotected)
                .ok()
                .map(|file| (file, path)),
        )
    }
}

/// A full data directory should not stop the writes to every other disk.
fn warn_unprotected(error: &io::Error) {
    tracing::warn!(%error, "the journal cannot be written, so a kill now could leave a change half made");
}

impl Entry {
    pub fn note_draft(&mut self, draft: &Path) {
        self.append(&Note::Draft(Uri::of_file(draft).to_string()), |_| Ok(()));
    }

    pub fn leave_for_next_start(&mut self) {
        self.0 = None;
    }

    /// Writes the note as one line, and then whatever `body` writes.
    fn append(&mut self, note: &Note, body: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let Some((file, _)) = &self.0 else { return };
        let write = || {
            let mut writer = BufWriter::new(file);
            serde_json::to_writer(&mut writer, note)?;
            writer.write_all(b"\n")?;
            body(&mut writer)?;
            writer.flush()
        };
        if let Err(error) = write() {
            warn_unprotected(&error);
            *self = Self::default();
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}

fn recover(path: &Path) -> Result<()> {
    let Some(file) = Error::optional(File::open(path).map_err(Error::at(path)))? else {
        return Ok(());
    };
    // Another daemon with the same data directory is at work on it, or has just finished.
    if file.try_lock().is_err() || !path.exists() {
        return Ok(());
    }
    let mut reader = BufReader::new(&file);
    loop {
        let mut line = Vec::new();
        reader
            .read_until(b'\n', &mut line)
            .map_err(Error::at(path))?;
        // Nothing is done before its note is whole.
        if !line.ends_with(b"\n") {
            break;
        }
        match serde_json::from_slice(&line).map_err(Error::invalid)? {
            Note::Draft(uri) => super::draft::remove(Uri::parse(&uri)?.as_path())?,
            Note::Rewrite(rewrite) => {
                rewrite.finish(&file, line.len() as u64)?;
                break;
            }
        }
    }
    fs::remove_file(path).map_err(Error::at(path))
}
