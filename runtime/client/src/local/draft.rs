//! Writes a local file so that it appears whole or not at all.
//!
//! The content goes into a draft beside the file, which is then renamed. Its writer holds a lock on
//! it, so a draft without one was left by a program that was killed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use alcove_core::fs::keep_owner;
use alcove_core::fs::mode::PERMISSION_BITS;
use alcove_core::resource::{Attributes, Error, Result};
use alcove_core::sync::blocking;
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use super::{Source, not_regular_error, open_regular, with_executable};
use crate::remote::{IfExists, Symlinks};

const DRAFT_PREFIX: &str = ".alcovectl-";
const DRAFT_SUFFIX: &str = ".part";

/// The number of random characters in a draft's name.
const DRAFT_NAME_LENGTH: usize = 16;

/// The mode, before the umask, of a file whose source has no mode that is known.
const DEFAULT_FILE_MODE: u32 = 0o666;

/// The mode of a draft that has yet to be given that of the file which it replaces.
const PRIVATE_MODE: u32 = 0o600;

/// A shell reports a program that a signal ended as this plus the signal's number.
const SIGNAL_EXIT_BASE: i32 = 128;

/// The drafts that are being written, or `None` once the program is ending and may begin no more.
static DRAFTS: Mutex<Option<BTreeSet<PathBuf>>> = Mutex::new(Some(BTreeSet::new()));

/// It is held to read during each step that must not stop half way. It is taken before [`DRAFTS`].
static EXIT: RwLock<()> = RwLock::new(());

fn drafts() -> MutexGuard<'static, Option<BTreeSet<PathBuf>>> {
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A regular file to create or replace. One that is replaced keeps its permissions and its owner.
pub(crate) struct NewFile {
    pub path: PathBuf,
    pub if_exists: IfExists,
    pub attributes: Attributes,
}

impl NewFile {
    /// Writes the file. Its content is then durable, but its name is not until the directory is
    /// synced.
    pub async fn write(self, source: Source) -> Result<()> {
        // One thread does it all, so that a small file costs one hop and not five.
        let runtime = Handle::current();
        blocking(move || self.write_blocking(source, &runtime)).await
    }

    fn write_blocking(self, source: Source, runtime: &Handle) -> Result<()> {
        let path = &self.path;
        let replaced = self.replaced_file()?;
        let mut draft = self
            .create_draft(replaced.as_ref(), source.mode)
            .map_err(Error::at(path))?;

        source.write_to(draft.file.as_file_mut(), path, runtime)?;
        self.publish(draft).map_err(Error::at(path))
    }

    /// Returns the file that is there. Like the host's `file:`, this refuses a link.
    fn replaced_file(&self) -> Result<Option<Metadata>> {
        match self.path.symlink_metadata() {
            Ok(existing) if existing.is_file() => Ok(Some(existing)),
            Ok(existing) => {
                let path = self.path.display();
                let message = format!("{path} is in the way, and is not a regular file");
                Err(not_regular_error(message, &existing))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io(self.path.display(), error)),
        }
    }

    fn create_draft(
        &self,
        replaced: Option<&Metadata>,
        source_mode: Option<u32>,
    ) -> io::Result<Draft> {
        let executable = self.attributes.executable;
        let Some(replaced) = replaced else {
            let mode = source_mode.unwrap_or(DEFAULT_FILE_MODE);
            return Draft::create(&self.path, with_executable(mode, executable));
        };

        let draft = Draft::create(&self.path, PRIVATE_MODE)?;
        let file = draft.file.as_file();
        keep_owner(file, &self.path);
        let mode = with_executable(replaced.mode() & PERMISSION_BITS, executable);
        // A filesystem that has no modes, such as FAT, refuses any change of one.
        if file.metadata()?.mode() & PERMISSION_BITS != mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(draft)
    }

    fn publish(&self, draft: Draft) -> io::Result<()> {
        if let Some(modified) = self.attributes.modified {
            draft.file.as_file().set_modified(modified)?;
        }
        draft.file.as_file().sync_all()?;
        match self.if_exists {
            IfExists::Replace => draft.file.persist(&self.path)?,
            IfExists::Fail => draft.file.persist_noclobber(&self.path)?,
        };
        Ok(())
    }
}

/// A file that is removed when it is dropped, or when the program is interrupted.
struct Draft {
    file: NamedTempFile,
    _registration: Registration,
}

impl Draft {
    fn create(beside: &Path, mode: u32) -> io::Result<Self> {
        let mut drafts = drafts();
        let drafts = drafts.as_mut().ok_or(io::ErrorKind::Interrupted)?;

        let mut options = File::options();
        options.write(true).create_new(true).mode(mode);
        let file = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .rand_bytes(DRAFT_NAME_LENGTH)
            .suffix(DRAFT_SUFFIX)
            .make_in(beside.parent().unwrap_or(beside), |path| options.open(path))?;

        // Where there are no locks, nobody can take this for abandoned either.
        let _ = file.as_file().try_lock();
        drafts.insert(file.path().to_owned());
        Ok(Self {
            _registration: Registration(file.path().to_owned()),
            file,
        })
    }
}

/// A draft's entry in [`DRAFTS`].
struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(drafts) = drafts().as_mut() {
            drafts.remove(&self.0);
        }
    }
}

/// Removes the drafts that are still being written when it is dropped, or at SIGINT or SIGTERM.
pub(crate) struct DraftCleanup(());

impl DraftCleanup {
    pub fn install() -> Result<Self> {
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let mut signals = signal(kind).map_err(Error::from_source)?;
            tokio::spawn(async move {
                if signals.recv().await.is_some() {
                    prepare_exit();
                    std::process::exit(SIGNAL_EXIT_BASE + kind.as_raw_value());
                }
            });
        }
        Ok(Self(()))
    }
}

impl Drop for DraftCleanup {
    fn drop(&mut self) {
        prepare_exit();
    }
}

/// Removes the drafts, and waits for the steps that [delay the exit](delay_exit).
fn prepare_exit() {
    for path in drafts().take().unwrap_or_default() {
        let _ = fs::remove_file(path);
    }
    drop(EXIT.write());
}

/// Keeps the program from ending until the guard is dropped. Fails if it is ending already.
pub(super) fn delay_exit() -> io::Result<RwLockReadGuard<'static, ()>> {
    let guard = EXIT.read().unwrap_or_else(PoisonError::into_inner);
    drafts().as_ref().ok_or(io::ErrorKind::Interrupted)?;
    Ok(guard)
}

/// Whether `name` is one that this program gives to its drafts.
pub(crate) fn is_draft_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let random = name
        .strip_prefix(DRAFT_PREFIX.as_bytes())
        .and_then(|rest| rest.strip_suffix(DRAFT_SUFFIX.as_bytes()));
    random.is_some_and(|random| {
        random.len() == DRAFT_NAME_LENGTH && random.iter().all(u8::is_ascii_alphanumeric)
    })
}

/// Removes a draft unless a program is still writing it. One that stays does no harm, so a failure
/// is ignored.
pub(crate) fn remove_abandoned_draft(path: &Path) {
    if let Ok((file, _)) = open_regular(path, Symlinks::NoFollow)
        && file.try_lock_shared().is_ok()
    {
        let _ = fs::remove_file(path);
    }
}
