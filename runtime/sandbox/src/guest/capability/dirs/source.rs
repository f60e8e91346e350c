//! A mounted file as a source. It is opened by the very calls that the guest would make of WASI, so
//! it reaches nothing that those do not.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use alcove_core::fs::FileStream;
use alcove_core::resource::{ByteRange, Error, Reason, Result, to_unix_millis};
use alcove_core::sync::blocking;
use alcove_storage::file::is_local;
use rustix::io::Errno;
use wasmtime::component::{Resource, ResourceTableError};
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::FsError;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, ErrorCode, OpenFlags, PathFlags,
};

use super::filesystem::open_at;
use crate::abi::streams::{Details, Opened};
use crate::guest::data::Guest;
use crate::guest::open_streams::Source;

/// The longest path, in bytes. Linux opens none that is longer.
const MAX_PATH: usize = 4096;

/// The bit of a file's mode that lets its owner run it.
const OWNER_EXECUTES: u32 = 0o100;

/// Opens `range` of the file that the guest sees at `path`.
pub(crate) async fn open_file(guest: &mut Guest, path: &str, range: ByteRange) -> Result<Opened> {
    guest.check_room_for_stream()?;
    if path.len() > MAX_PATH {
        return Err(Error::io("the path", Errno::NAMETOOLONG));
    }

    let Descriptor::File(opened) = open_descriptor(guest, path).await? else {
        let error = Error::not_found(format!("{path} is a directory"));
        return Err(error.with_reason(Reason::IsDirectory));
    };
    let path = path.to_owned();
    let (details, source) = blocking(move || read_range(&opened.file, path, range)).await?;
    Ok(Opened {
        details,
        source: guest.add_source(source)?,
    })
}

async fn open_descriptor(guest: &mut Guest, path: &str) -> Result<Descriptor> {
    let mounts = preopens::Host::get_directories(guest).map_err(table_error)?;

    // As in the guest's C library, the innermost mount wins, and the last of two at one path.
    let innermost = mounts
        .iter()
        .filter_map(|(directory, mount)| Some((directory, path_below(mount, path)?)))
        .rev()
        .min_by_key(|(_, below)| below.len());

    let opened = match innermost {
        Some((directory, below)) => {
            let params = (
                Resource::new_borrow(directory.rep()),
                PathFlags::SYMLINK_FOLLOW,
                format!("./{below}"),
                OpenFlags::empty(),
                DescriptorFlags::READ,
            );
            let opened = open_at(guest, params).await;
            opened.map_err(|error| open_error(path, error))
        }
        None => Err(Error::not_found(format!(
            "{path} is in none of the provider's mounts"
        ))),
    };

    for (directory, _) in mounts {
        guest.table.delete(directory).map_err(Error::from_source)?;
    }
    guest.table.delete(opened?).map_err(Error::from_source)
}

/// Returns what follows `mount` in `path`, if the path starts there. Both are taken from the root,
/// with or without a slash in front.
fn path_below<'a>(mount: &str, path: &'a str) -> Option<&'a str> {
    from_root(path)
        .strip_prefix(from_root(mount))
        .ok()?
        .to_str()
}

fn from_root(path: &str) -> &Path {
    let mut components = Path::new(path).components();
    if let Some(Component::RootDir | Component::CurDir) = components.clone().next() {
        components.next();
    }
    components.as_path()
}

fn open_error(path: &str, error: FsError) -> Error {
    let errno = match error.downcast() {
        Ok(ErrorCode::NotPermitted) => {
            return Error::denied(format!(
                "{path} leads out of its mount, or is not a regular file"
            ));
        }
        Ok(ErrorCode::NoEntry) => Errno::NOENT,
        Ok(ErrorCode::NotDirectory) => Errno::NOTDIR,
        Ok(ErrorCode::Access) => Errno::ACCESS,
        Ok(ErrorCode::Loop) => Errno::LOOP,
        Ok(ErrorCode::NameTooLong) => Errno::NAMETOOLONG,
        Ok(code) => return Error::failed(format!("{path} cannot be opened: {}", code.name())),
        Err(trap) => return table_error(trap),
    };
    Error::io(path, errno)
}

/// Keeps the type of a full table's error, by which it ends the instance as it does in WASI.
fn table_error(error: wasmtime::Error) -> Error {
    match error.downcast::<ResourceTableError>() {
        Ok(error) => Error::from_source(error),
        Err(error) => Error::failed(error),
    }
}

/// Returns the details of `file`, and a source that fails if the file changes. This blocks.
fn read_range(file: &File, path: String, range: ByteRange) -> Result<(Details, Source)> {
    let io_error = |error| Error::io(&path, error);
    let file = file.try_clone().map_err(io_error)?;
    let opened = file.metadata().map_err(io_error)?;
    if !opened.is_file() {
        return Err(Error::denied(format!("{path} is not a regular file")));
    }

    let details = Details {
        size: Some(opened.len()),
        modified_ms: opened.modified().ok().map(to_unix_millis),
        etag: Some(etag(&opened)),
        executable: opened.mode() & OWNER_EXECUTES != 0,
    };
    let range = range.within(opened.len());
    let length = Some(range.end - range.start);
    let is_local = is_local(&file);

    let verify = move |file: &File| {
        let now = file.metadata().map_err(|error| Error::io(&path, error))?;
        if !has_same_content(&opened, &now) {
            return Err(Error::conflict(format!("{path} changed while it was read")));
        }
        Ok(())
    };
    let stream = FileStream::new(file, range).local(is_local);
    let body = stream.verified_by(verify).into_stream();
    Ok((details, Source { length, body }))
}

/// The change time is part of it because no program can set that back.
fn etag(file: &Metadata) -> String {
    let (seconds, nanos) = change_time(file);
    format!("{:x}-{:x}-{seconds:x}.{nanos:x}", file.ino(), file.len())
}

/// A file that was replaced or removed has a new change time, but keeps its content for whoever has
/// it open.
fn has_same_content(opened: &Metadata, now: &Metadata) -> bool {
    let was_unlinked = now.nlink() < opened.nlink();
    now.len() == opened.len()
        && now.modified().ok() == opened.modified().ok()
        && (was_unlinked || change_time(now) == change_time(opened))
}

fn change_time(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_below_a_mount_by_whole_names() {
        assert_eq!(path_below("/data", "/data/a/b"), Some("a/b"));
        assert_eq!(path_below("/data/", "data/a"), Some("a"));
        assert_eq!(path_below("/data", "/data"), Some(""));
        assert_eq!(path_below("/data", "/data/../a"), Some("../a"));
        assert_eq!(path_below("/", "/a"), Some("a"));
        assert_eq!(path_below(".", "./a"), Some("a"));
        assert_eq!(path_below("/data", "/database"), None);
    }
}
