//! The local files that hold what programs have written until the host has it.
//!
//! All of a user's mounts share one directory. A file's content is in `<id>`, which its mount keeps
//! locked. While the host lacks some of that, the note `<id>.json` says where it belongs. So a file
//! that has a note and no lock is *kept*: its mount could not save it, or has crashed. It may be
//! half written, so no mount sends it. Each names it until somebody removes it.

use std::cmp::Reverse;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use alcove_core::fs::{FileStream, create_private_directory, read_text};
use alcove_core::resource::{ByteRange, ByteStream, Error, Reason, Result};
use alcove_core::units::Size;
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::output;

const NOTE_VERSION: u32 = 1;
const NOTE_EXTENSION: &str = "json";

/// The least that a kept file counts towards the limit, so that small ones are bounded too.
const MIN_KEPT_BYTES: u64 = 64 * 1024;

/// The most kept files that a new mount names one by one.
const MAX_NAMED: usize = 20;

/// How old a file with no note and no lock must be to be removed. A younger one may be about to be
/// locked by the mount that has just made it.
const MIN_LITTER_AGE: Duration = Duration::from_secs(60);

pub(super) struct Spool {
    directory: PathBuf,
    limit: Size,
    host: String,
    usage: Mutex<Usage>,
    kept_count: AtomicU64,
}

struct Usage {
    open_bytes: u64,
    kept_bytes: u64,
}

/// What a file of the spool holds.
#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    host: String,
    uri: String,
    /// Whether it is to be added to the resource's end. If not, it is the whole content.
    append: bool,
}

struct Kept {
    path: PathBuf,
    size: u64,
    modified: SystemTime,
    /// It is `None` if the note is torn, or is of a later version.
    note: Option<Note>,
}

impl Spool {
    /// Opens the spool, and names the files that it has kept.
    pub fn open(directory: &Path, limit: Size, host: &str) -> Result<Self> {
        create_private_directory(directory)?;

        let kept = find_kept(directory).map_err(Error::at(directory))?;
        for file in kept.iter().take(MAX_NAMED) {
            output::warning(file.describe());
        }
        if kept.len() > MAX_NAMED {
            let more = kept.len() - MAX_NAMED;
            output::warning(format!("{} has {more} more", directory.display()));
        }
        Ok(Self {
            directory: directory.to_owned(),
            limit,
            host: host.to_owned(),
            usage: Mutex::new(Usage {
                open_bytes: 0,
                kept_bytes: kept.iter().map(Kept::weight).sum(),
            }),
            kept_count: AtomicU64::new(0),
        })
    }

    /// Makes an empty file.
    pub fn create(self: &Arc<Self>) -> Result<SpoolFile> {
        let path = self.directory.join(Uuid::new_v4().simple().to_string());
        let file = create_private(&path).map_err(fault)?;
        file.lock().map_err(fault)?;
        Ok(SpoolFile {
            spool: self.clone(),
            path,
            file,
            size: 0,
            note: None,
        })
    }

    /// Returns the number of files that this mount has kept.
    pub fn kept_count(&self) -> u64 {
        self.kept_count.load(Ordering::Relaxed)
    }

    fn reserve(&self, bytes: u64) -> Result<()> {
        let mut usage = self.usage.lock();
        let fits = |usage: &Usage| {
            let used = usage.open_bytes + usage.kept_bytes;
            used.saturating_add(bytes) <= self.limit.0
        };
        // Somebody may have removed kept files since they were counted.
        if !fits(&usage) && usage.kept_bytes > 0 {
            let kept = find_kept(&self.directory).map_err(fault)?;
            usage.kept_bytes = kept.iter().map(Kept::weight).sum();
        }
        if !fits(&usage) {
            let directory = self.directory.display();
            let limit = self.limit;
            let message = format!("the spool {directory} may hold {limit} (--spool-limit)");
            return Err(Error::failed(message).with_reason(Reason::Full));
        }
        usage.open_bytes += bytes;
        Ok(())
    }

    fn release(&self, bytes: u64) {
        self.usage.lock().open_bytes -= bytes;
    }
}

/// A file of the spool. When it is dropped, it is kept if it has a note, and removed if not.
///
/// Its calls block, but only for as long as the kernel's cache of a local disk takes.
pub(super) struct SpoolFile {
    spool: Arc<Spool>,
    path: PathBuf,
    file: File,
    size: u64,
    note: Option<Note>,
}

impl SpoolFile {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn read(&self, range: ByteRange) -> Result<Bytes> {
        let range = range.within(self.size);
        let mut data = vec![0; (range.end - range.start) as usize];
        self.file
            .read_exact_at(&mut data, range.start)
            .map_err(fault)?;
        Ok(data.into())
    }

    pub fn stream(&self) -> Result<ByteStream> {
        let file = self.file.try_clone().map_err(fault)?;
        Ok(FileStream::new(file, 0..self.size)
            .local(true)
            .into_stream())
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        let end = offset.saturating_add(data.len() as u64).max(self.size);
        self.resize_by(end, |file| file.write_all_at(data, offset))
    }

    pub fn set_size(&mut self, size: u64) -> Result<()> {
        // ext4 writes a file out at its close if it has ever been cut to nothing.
        if size == self.size {
            return Ok(());
        }
        self.resize_by(size, |file| file.set_len(size))
    }

    /// Notes that the file holds what `uri` lacks, so that it outlasts a failure.
    pub fn mark_unsaved(&mut self, uri: String, append: bool) -> Result<()> {
        let note = Note {
            version: NOTE_VERSION,
            host: self.spool.host.clone(),
            uri,
            append,
        };
        let text = serde_json::to_vec(&note).map_err(Error::from_source)?;
        fs::write(note_path(&self.path), text).map_err(fault)?;
        self.note = Some(note);
        Ok(())
    }

    pub fn is_marked_unsaved(&self) -> bool {
        self.note.is_some()
    }

    pub fn mark_saved(&mut self) {
        if self.note.take().is_some() {
            // If this fails, the next mount names a file that it need not have.
            let _ = fs::remove_file(note_path(&self.path));
        }
    }

    /// Does `change`, which leaves the file with `size` bytes, within the spool's limit.
    fn resize_by(&mut self, size: u64, change: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        let growth = size.saturating_sub(self.size);
        if growth > 0 {
            self.spool.reserve(growth)?;
        }
        if let Err(error) = change(&self.file) {
            let _ = self.file.set_len(self.size);
            self.spool.release(growth);
            return Err(fault(error));
        }
        self.spool.release(self.size.saturating_sub(size));
        self.size = size;
        Ok(())
    }
}

impl Drop for SpoolFile {
    fn drop(&mut self) {
        self.spool.release(self.size);
        if self.note.is_none() || self.size == 0 {
            self.mark_saved();
            let _ = fs::remove_file(&self.path);
            return;
        }

        let kept = Kept {
            path: self.path.clone(),
            size: self.size,
            modified: SystemTime::now(),
            note: self.note.take(),
        };
        output::warning(kept.describe());
        self.spool.usage.lock().kept_bytes += kept.weight();
        self.spool.kept_count.fetch_add(1, Ordering::Relaxed);
    }
}

impl Kept {
    fn weight(&self) -> u64 {
        self.size.max(MIN_KEPT_BYTES)
    }

    fn describe(&self) -> String {
        let path = self.path.display();
        let size = Size(self.size);
        let Some(Note {
            host, uri, append, ..
        }) = &self.note
        else {
            return format!("unsaved: {path} has {size} of a file whose name is not known");
        };
        let verb = if *append { "appended" } else { "written" };
        let time = Timestamp::try_from(self.modified).unwrap_or_default();
        format!("unsaved: {path} has {size} that were {verb} to {uri} on {host} at {time:.0}")
    }
}

/// Returns the kept files, the latest first. It removes what crashed mounts have left that is of
/// no use.
fn find_kept(directory: &Path) -> io::Result<Vec<Kept>> {
    let mut kept = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry_path = entry?.path();
        let path = entry_path.with_extension("");
        let name = path.file_name().unwrap_or_default();
        if Uuid::try_parse_ascii(name.as_encoded_bytes()).is_err() {
            continue;
        }
        // A file that cannot be examined has just been removed by its mount.
        if entry_path == path {
            kept.extend(examine(path).unwrap_or_default());
        } else if entry_path == note_path(&path) && !path.exists() {
            let _ = fs::remove_file(entry_path);
        }
    }
    kept.sort_by_key(|file| Reverse(file.modified));
    Ok(kept)
}

fn examine(path: PathBuf) -> io::Result<Option<Kept>> {
    let file = File::open(&path)?;
    if file.try_lock_shared().is_err() {
        return Ok(None);
    }
    let metadata = file.metadata()?;
    if !note_path(&path).exists() {
        if metadata.modified()?.elapsed().unwrap_or_default() >= MIN_LITTER_AGE {
            fs::remove_file(&path)?;
        }
        return Ok(None);
    }

    let text = read_text(&note_path(&path)).unwrap_or_default();
    let note = serde_json::from_str(&text).ok();
    Ok(Some(Kept {
        path,
        size: metadata.len(),
        modified: metadata.modified()?,
        note: note.filter(|note: &Note| note.version == NOTE_VERSION),
    }))
}

fn note_path(content: &Path) -> PathBuf {
    content.with_extension(NOTE_EXTENSION)
}

fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create_new(true);
    options.mode(0o600).open(path)
}

/// Returns a fault of the local disk. Its errno, such as `ENOENT`, would mislead a program about
/// its own file, so only a lack of room is passed on.
fn fault(error: io::Error) -> Error {
    let failure = Error::failed(format!("the spool has failed: {error}"));
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            failure.with_reason(Reason::Full)
        }
        _ => failure,
    }
}
