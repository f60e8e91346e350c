//! Keeps an object's time and executable bit in its file, without letting two versions be alike.
//!
//! A version is a file's time, inode and size. A new file often gets the inode of an old one, so a
//! writer that gives the same time twice could make one version of two contents. A given time is
//! therefore kept only to the millisecond, and the nanoseconds below that hold a nonce.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use alcove_core::resource::{Attributes, Condition, Error, from_unix_millis, to_unix_millis};

use super::DirStore;
use super::error::DiskResult;
use super::object_file::{FileStat, ObjectFile};

const NANOS_PER_MILLI: u64 = 1_000_000;

/// It counts, so that a daemon repeats no nonce in a million. It starts anywhere, so that two
/// daemons are unlikely to be in step.
static NEXT_NONCE: LazyLock<AtomicU64> =
    LazyLock::new(|| AtomicU64::new(fastrand::u64(..NANOS_PER_MILLI)));

impl DirStore {
    /// Changes the attributes of the object at `path` if `condition` holds, and returns its new
    /// version. The version changes even if the time does not, so that every watch hears of it.
    pub(super) fn change_attributes(
        &self,
        path: &Path,
        condition: &Condition,
        attributes: Attributes,
    ) -> DiskResult<String> {
        let Some(object) = ObjectFile::open_locked(path)? else {
            return Err(Error::conflict("it is no longer there").into());
        };
        condition.check("it", Some(&object.version()))?;

        let file = &object.file;
        let old_time = file.metadata()?.modified()?;
        let stat = match set_time(file, attributes.modified.unwrap_or(old_time)) {
            Ok(stat) => stat,
            Err(error) => {
                file.set_modified(old_time)?;
                return Err(error);
            }
        };
        if let Some(executable) = attributes.executable {
            file.set_permissions(Permissions::from_mode(file_mode(executable)))?;
        }

        file.sync_all()?;
        Ok(stat.version())
    }
}

/// Returns the mode of an object's file. Only the daemon's own user may use it.
pub(super) fn file_mode(executable: bool) -> u32 {
    if executable { 0o700 } else { 0o600 }
}

/// Gives `file` the millisecond of `time` and a new nonce, and returns what the file is then.
pub(super) fn set_time(file: &File, time: SystemTime) -> DiskResult<FileStat> {
    let cannot_keep = || Error::invalid("the disk of Homes cannot keep that modification time");
    let nonce = Duration::from_nanos(NEXT_NONCE.fetch_add(1, Relaxed) % NANOS_PER_MILLI);
    let stamp = from_unix_millis(to_unix_millis(time))
        .and_then(|millisecond| millisecond.checked_add(nonce))
        .ok_or_else(cannot_keep)?;
    file.set_modified(stamp)?;

    // A filesystem silently rounds or clamps a time, which would lose the nonce too.
    let stat = FileStat::of(file)?;
    if stat.modified() != Some(stamp) {
        return Err(cannot_keep().into());
    }
    Ok(stat)
}
