//! The users file on the disk, which other processes may replace at any time.
//!
//! Every call by a person needs the file as it is at that moment, so the parsed file is cached with
//! the [`FileStamp`] that it had. While the stamp is the same, a look-up costs one `stat` and takes
//! no lock. The stamp is taken before the file is read, so a change during the read is noticed by
//! the next look-up.
//!
//! An edit takes the `writing` mutex and then an advisory lock on `<file>.lock`, which other
//! processes honour too. Under those it reads the file afresh, changes it, and renames
//! `<file>.draft` over it. A reader therefore sees the old file or the new one, and never has to
//! wait for an edit.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use alcove_core::fs::{OwnFiles, keep_owner, read_text, real_path, replace_file};
use alcove_core::resource::{Error, ErrorKind, Reason, Result};
use alcove_core::sync::blocking;
use arc_swap::ArcSwapOption;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::model::UsersFile;
use super::problems::find_problems;
use super::snapshot::UsersSnapshot;

/// File times advance in steps of no more than about this. A file that changed so recently could
/// change again in place and keep its stamp.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// The longest wait for the lock file, so that a stuck process cannot hold up an edit for ever.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause between two tries of the lock file. A blocking lock could not time out.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// The largest file that an edit saves, in bytes. It is well under what [`read_text`] reads back.
const MAX_FILE: usize = 32 << 20;

/// The users file at a path, with a cache of its content.
pub struct Users {
    path: PathBuf,
    /// It is empty before the first read and after an edit.
    cache: ArcSwapOption<CachedRead>,
    /// Held while the cache is refilled. Other callers wait here, where waiting takes no thread.
    reading: Mutex<()>,
    /// Held during an edit, so that this process's other edits wait here and not at the lock file,
    /// where each would take a thread.
    writing: Mutex<()>,
}

/// The outcome of the last read of the file.
struct CachedRead {
    /// It is `None` if the file was missing or could not be examined.
    stamp: Option<FileStamp>,
    /// When to read the file again even though its stamp is the same.
    expires_at: Option<Instant>,
    /// The SHA-256 of the text, if the file could be used.
    digest: Option<[u8; 32]>,
    snapshot: Result<Arc<UsersSnapshot>>,
}

/// The metadata of a file that changes when its content may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileStamp {
    inode: u64,
    size: u64,
    /// The inode's change time, since the Unix epoch.
    changed_at: Duration,
}

impl FileStamp {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            inode: metadata.ino(),
            size: metadata.len(),
            changed_at: Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32),
        })
    }

    /// Whether the file changed within a [`CLOCK_TICK`] of the present.
    pub fn is_recent(self) -> bool {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        now.abs_diff(self.changed_at) < CLOCK_TICK
    }
}

impl Users {
    /// Returns a handle on the file at `path`, which is not read yet and need not exist.
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            path,
            cache: ArcSwapOption::empty(),
            reading: Mutex::default(),
            writing: Mutex::default(),
        })
    }

    /// Adds the file, its lock file and its draft to the daemon's own files.
    pub fn add_own_files(&self, own: &mut OwnFiles) {
        own.add(&self.path);
        own.add(&self.lock_path());
        own.add(&self.draft_path());
    }

    fn lock_path(&self) -> PathBuf {
        real_path(&self.path).with_added_extension("lock")
    }

    fn draft_path(&self) -> PathBuf {
        real_path(&self.path).with_added_extension("draft")
    }

    /// Returns the file as it is at this moment, or fails if it is malformed or unreadable.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<UsersSnapshot>> {
        if let Some(snapshot) = self.cached_snapshot() {
            return snapshot;
        }

        let _guard = self.reading.lock().await;
        // Another caller may have refilled the cache during the wait.
        if let Some(snapshot) = self.cached_snapshot() {
            return snapshot;
        }
        let users = self.clone();
        blocking(move || users.reload()).await
    }

    /// Reads the file afresh, logs each mistake in it, and fails if it has any or cannot be used.
    pub async fn check(&self) -> Result<()> {
        let path = self.path.clone();
        let problems = blocking(move || Ok(read_users_file(&path)?.problems())).await?;
        let Some(first) = problems.first() else {
            return Ok(());
        };
        for problem in &problems {
            tracing::error!("the users file, {problem}");
        }
        let path = self.path.display();
        Err(Error::invalid(format!(
            "the users file {path} has mistakes, the first at {first}"
        )))
    }

    /// Returns the outcome of the last read, unless the file has to be read again.
    fn cached_snapshot(&self) -> Option<Result<Arc<UsersSnapshot>>> {
        let cache = self.cache.load();
        let cached = cache.as_ref()?;

        if let Some(expires_at) = cached.expires_at
            && Instant::now() >= expires_at
        {
            return None;
        }
        if cached.stamp != FileStamp::of(&self.path) {
            return None;
        }
        Some(cached.snapshot.clone())
    }

    /// Reads the file into the cache. It blocks.
    fn reload(&self) -> Result<Arc<UsersSnapshot>> {
        let stamp = FileStamp::of(&self.path);
        let is_recent = stamp.is_some_and(FileStamp::is_recent);
        let read = read_users_file(&self.path);

        // One version of the file can be read many times, and its problems are logged only once.
        let is_new_version = match self.cache.load().as_ref() {
            Some(cached) => cached.stamp != stamp,
            None => true,
        };
        if is_new_version {
            log_problems(&read);
        }

        // A failure of the machine, such as a lack of descriptors, can end with no change to the
        // file.
        let is_transient_failure = matches!(&read, Err(error) if !error.is(ErrorKind::Invalid));
        let digest = read.as_ref().ok().map(Parsed::digest);
        let snapshot = read.map(|parsed| self.snapshot_of(parsed.file, digest));
        let expires_at = if is_recent || is_transient_failure {
            Some(Instant::now() + CLOCK_TICK)
        } else {
            None
        };

        let cached = CachedRead {
            stamp,
            expires_at,
            digest,
            snapshot: snapshot.clone(),
        };
        self.cache.store(Some(Arc::new(cached)));
        snapshot
    }

    /// Returns the cached snapshot if it is of the same text. A new one would count as a change of
    /// everybody's rules, which fails their open searches.
    fn snapshot_of(&self, file: UsersFile, digest: Option<[u8; 32]>) -> Arc<UsersSnapshot> {
        if let Some(cached) = self.cache.load().as_ref()
            && cached.digest == digest
            && let Ok(snapshot) = &cached.snapshot
        {
            return snapshot.clone();
        }
        Arc::new(UsersSnapshot::new(file))
    }

    /// Applies `change` to the file under its lock, and saves the result unless `change` fails.
    pub async fn edit<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut UsersFile) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _guard = self.writing.lock().await;
        let users = self.clone();
        blocking(move || users.edit_blocking(change)).await
    }

    fn edit_blocking<T>(&self, change: impl FnOnce(&mut UsersFile) -> Result<T>) -> Result<T> {
        let lock_file = acquire_lock_file(&self.lock_path())?;
        keep_owner(&lock_file, &self.path);

        let mut file = read_users_file(&self.path)?.file;
        let outcome = change(&mut file)?;

        let mut text = serde_json::to_string_pretty(&file).map_err(Error::from_source)?;
        text.push('\n');
        if text.len() > MAX_FILE {
            let error = Error::invalid("the users file would be larger than 32 MiB");
            return Err(error.with_reason(Reason::TooLarge));
        }

        replace_file(&real_path(&self.path), &self.draft_path(), text.as_bytes())?;
        self.cache.store(None);
        Ok(outcome)
    }
}

/// The content of the file, with the text that it came from.
#[derive(Default)]
struct Parsed {
    file: UsersFile,
    text: String,
}

impl Parsed {
    fn digest(&self) -> [u8; 32] {
        Sha256::digest(&self.text).into()
    }

    fn problems(&self) -> Vec<String> {
        find_problems(&self.file, &self.text)
    }
}

/// Reads, parses and checks the file. A file that does not exist yet has nobody in it.
fn read_users_file(path: &Path) -> Result<Parsed> {
    let Some(text) = Error::optional(read_text(path))? else {
        return Ok(Parsed::default());
    };
    let malformed =
        |cause: String| format!("the users file {} is malformed: {cause}", path.display());

    let file: UsersFile = serde_json::from_str(&text)
        .map_err(|error| Error::invalid(malformed(error.to_string())).with_source(error))?;

    if let Err(error) = file.check_names() {
        let mut cause = error.to_string();
        if let Some(line) = line_of_quoted_name(&text, &cause) {
            cause = format!("{cause}, at line {line}");
        }
        return Err(error.with_message(malformed(cause)));
    }
    Ok(Parsed { file, text })
}

/// Returns the number of the last line of `text` that holds the name which `message` is about.
///
/// Each message of [`UsersFile::check_names`] begins with the name, quoted as the file has it.
fn line_of_quoted_name(text: &str, message: &str) -> Option<usize> {
    let name_and_closing_quote = message.split_inclusive('"').nth(1)?;
    let offset = text.rfind(&format!("\"{name_and_closing_quote}"))?;
    Some(text[..offset].split('\n').count())
}

/// Logs why the file cannot be used, or else each mistake in it.
fn log_problems(read: &Result<Parsed>) {
    match read {
        Ok(parsed) => {
            for problem in parsed.problems() {
                tracing::warn!("the users file, {problem}");
            }
        }
        Err(error) => {
            let cause = error.to_string();
            tracing::error!("no person is admitted until this is mended: {cause:?}");
        }
    }
}

/// Opens and locks the file at `path`. Closing the file releases the lock.
pub(crate) fn acquire_lock_file(path: &Path) -> Result<File> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .map_err(Error::at(path))?;

    let started = Instant::now();
    while let Err(error) = file.try_lock() {
        if started.elapsed() > LOCK_TIMEOUT {
            let message = format!("cannot lock {}: {error}", path.display());
            return Err(match error {
                TryLockError::WouldBlock => Error::busy(message),
                TryLockError::Error(source) => Error::failed(message).with_source(source),
            });
        }
        thread::sleep(LOCK_RETRY_INTERVAL);
    }
    Ok(file)
}
