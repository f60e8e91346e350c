//! The file system that SQLite sees. It has one file, which is a snapshot and never changes.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_guest::{Error, Result};
use rsqlite_vfs::{
    AccessMode, DeviceCharacteristics, LockLevel, OpenAccess, OpenOptions, OpenRequest, OpenedFile,
    OsCallback, SQLiteIoMethods, SQLiteVfs, SyncOptions, VfsError, VfsErrorCode, VfsFile,
    VfsResult, VfsStore, register_vfs,
};
use rusqlite::{Connection, OpenFlags};

use crate::database::failure;
use crate::snapshot::Snapshot;

const VFS_NAME: &str = "snapshot";

thread_local! {
    /// The snapshot that is about to be opened. SQLite has no way to pass it on.
    static TO_OPEN: RefCell<Weak<RefCell<Snapshot>>> = const { RefCell::new(Weak::new()) };
}

/// Opens `snapshot` for reading.
pub fn connect(snapshot: &Rc<RefCell<Snapshot>>) -> Result<Connection> {
    static REGISTERED: OnceLock<Result<()>> = OnceLock::new();
    REGISTERED.get_or_init(register).clone()?;

    TO_OPEN.set(Rc::downgrade(snapshot));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    Connection::open_with_flags_and_vfs("database", flags, VFS_NAME).map_err(failure)
}

#[expect(
    unsafe_code,
    reason = "SQLite takes a file system only as a table of C functions"
)]
fn register() -> Result<()> {
    // SAFETY: Every callback is the library's own, this runs once, and the registration is never
    // undone. Dropping its handle leaves it in place.
    let registered = unsafe {
        register_vfs::<Vfs, Vfs>(VFS_NAME, (), /* default_vfs */ false)
    };
    registered.map(drop).map_err(Error::other)
}

struct Vfs;

impl SQLiteIoMethods for Vfs {
    type Store = Self;
}

impl SQLiteVfs<Self> for Vfs {
    type Os = Self;

    fn os((): &()) -> &Self {
        &Self
    }
}

impl VfsStore for Vfs {
    type File = OpenSnapshot;
    type AppData = ();

    /// Only the first file can be opened, so no statement can reach another.
    fn open_file((): &(), _request: OpenRequest<'_>) -> VfsResult<OpenedFile<OpenSnapshot>> {
        let snapshot = TO_OPEN.take().upgrade();
        Ok(OpenedFile {
            file: OpenSnapshot(snapshot.ok_or_else(|| error(VfsErrorCode::CantOpen))?),
            access: OpenAccess::ReadOnly,
        })
    }

    fn close_file((): &(), _: Option<&str>, _: OpenSnapshot, _: OpenOptions) -> VfsResult<()> {
        Ok(())
    }

    fn access((): &(), _name: &str, _mode: AccessMode) -> VfsResult<bool> {
        Ok(false)
    }

    fn full_pathname((): &(), name: &str) -> VfsResult<String> {
        Ok(name.to_owned())
    }

    fn delete_file((): &(), _name: &str, _sync_dir: bool) -> VfsResult<()> {
        Err(error(VfsErrorCode::ReadOnly))
    }
}

impl OsCallback for Vfs {
    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    /// SQLite seeds `random()` from the default file system, which this is not.
    fn random(&self, _buffer: &mut [u8]) -> usize {
        0
    }

    fn epoch_timestamp_in_ms(&self) -> VfsResult<i64> {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
        Ok(since_epoch.unwrap_or_default().as_millis() as i64)
    }
}

struct OpenSnapshot(Rc<RefCell<Snapshot>>);

impl VfsFile for OpenSnapshot {
    /// SQLite then takes no lock, and looks for no journal and no log. The snapshot has seen to those.
    fn device_characteristics(&self) -> DeviceCharacteristics {
        DeviceCharacteristics::IMMUTABLE
    }

    fn read(&mut self, buffer: &mut [u8], offset: u64) -> VfsResult<usize> {
        let mut snapshot = self.0.borrow_mut();
        snapshot.read_at(offset, buffer).map_err(|cause| {
            snapshot.failure.get_or_insert(cause);
            error(VfsErrorCode::IoRead)
        })
    }

    fn size(&self) -> VfsResult<u64> {
        Ok(self.0.borrow().size())
    }

    fn write(&mut self, _data: &[u8], _offset: u64) -> VfsResult<()> {
        Err(error(VfsErrorCode::ReadOnly))
    }

    fn truncate(&mut self, _size: u64) -> VfsResult<()> {
        Err(error(VfsErrorCode::ReadOnly))
    }

    fn sync(&mut self, _options: SyncOptions) -> VfsResult<()> {
        Ok(())
    }

    fn lock(&mut self, _level: LockLevel) -> VfsResult<()> {
        Ok(())
    }

    fn unlock(&mut self, _level: LockLevel) -> VfsResult<()> {
        Ok(())
    }

    fn check_reserved_lock(&self) -> VfsResult<bool> {
        Ok(false)
    }
}

fn error(code: VfsErrorCode) -> VfsError {
    VfsError::new(
        code,
        "a snapshot has one file, which can only be read".into(),
    )
}
