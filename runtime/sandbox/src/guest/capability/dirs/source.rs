//! A mounted file as a source. It is opened by the very calls that the guest would make of WASI, so
//! it reaches nothing that those do not.

use std::path::{Component, Path, PathBuf};

use alcove_core::resource::{ByteRange, Download, Error, Reason, Result, to_unix_millis};
use alcove_core::sync::blocking;
use alcove_storage::file::download_opened;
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
    let name = PathBuf::from(path);
    let Download { metadata, body } = blocking(move || {
        let file = opened.file.try_clone().map_err(Error::at(&name))?;
        download_opened(file, &name, range)
    })
    .await?;

    let within = metadata.size.map(|size| range.within(size));
    let length = within.map(|within| within.end - within.start);
    Ok(Opened {
        details: Details {
            size: metadata.size,
            modified_ms: metadata.modified.map(to_unix_millis),
            etag: metadata.etag,
            executable: metadata.executable,
        },
        source: guest.add_source(Source { length, body })?,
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
