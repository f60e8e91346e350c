//! The download of a file that somebody else has opened, as the sandbox does in a guest's mount.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use alcove_core::fs::FileStream;
use alcove_core::resource::{ByteRange, Download, Error, ErrorKind, Result};

use super::overtaken;
use super::snapshot::Snapshot;
use crate::file::cached::is_local;
use crate::file::resolve::metadata;
use crate::file::version::stat_after_tick;

/// Returns `range` of `file`, with the etag that `file:` gives it. The body fails if the file is
/// overwritten meanwhile. `name` is only for messages. This blocks.
pub fn download_opened(file: File, name: &Path, range: ByteRange) -> Result<Download> {
    let stat = stat_after_tick(&file, name)?;
    if !stat.kind.is_file() {
        let name = name.display();
        return Err(Error::denied(format!("{name} is not a regular file")));
    }

    // A snapshot looks its path up, and `name` may lead anywhere on this machine.
    let path = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let owned_name = name.to_owned();
    let with_name = move |error: Error| match error.kind() {
        ErrorKind::Conflict => overtaken(&owned_name),
        _ => error.context(owned_name.display()),
    };
    let snapshot = Snapshot::take(&file, &path, stat).map_err(&with_name)?;

    let is_local = is_local(&file);
    let body = FileStream::new(file, range.within(stat.size))
        .local(is_local)
        .verified_by(move |file| snapshot.verify(file).map_err(&with_name))
        .into_stream();
    Ok(Download {
        metadata: metadata(name, &stat),
        body,
    })
}
