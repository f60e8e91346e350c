//! Writes over a local file in place, as `cp(1)` does.
//!
//! The file keeps its hard links, its owner and its ACL, and its directory need not be writable.
//! All of the content is gathered first, so a transfer that fails leaves the file as it was.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use tokio::runtime::Handle;

use super::Source;
use super::draft::delay_exit;

/// Makes `source` the content of the regular file at `path`.
pub(crate) async fn overwrite(path: PathBuf, source: Source) -> Result<()> {
    let runtime = Handle::current();
    blocking(move || {
        let file = open_to_write(&path).map_err(Error::at(&path))?;
        let mut spool = create_spool(&path).map_err(Error::at(&path))?;
        source.write_to(&mut spool, &path, &runtime)?;
        copy_over(spool, file).map_err(Error::at(&path))
    })
    .await
}

fn open_to_write(path: &Path) -> io::Result<File> {
    // A link or a pipe may have taken the file's place since it was seen.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    File::options().write(true).custom_flags(flags).open(path)
}

/// Creates a file with no name. It is beside `path` if it can be, since `/tmp` is often memory.
fn create_spool(path: &Path) -> io::Result<File> {
    tempfile::tempfile_in(path.parent().unwrap_or(path)).or_else(|_| tempfile::tempfile())
}

fn copy_over(mut spool: File, mut file: File) -> io::Result<()> {
    let size = spool.stream_position()?;
    spool.rewind()?;

    // A full disk should show before the old content is touched. Not every filesystem can tell.
    if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) =
        fallocate(&file, FallocateFlags::KEEP_SIZE, 0, size)
    {
        return Err(error.into());
    }

    let _delay = delay_exit()?;
    io::copy(&mut spool, &mut file)?;
    file.set_len(size)
}
