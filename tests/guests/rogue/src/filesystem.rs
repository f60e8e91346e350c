//! The actions on mounted directories. One that has nothing to report returns an empty string.

use std::fs::{self, File};

use alcove_guest::{Error, Result};
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{NewTimestamp, PathFlags};

pub fn write(path: &str) -> Result<String> {
    fs::write(path, "touched")?;
    Ok(String::new())
}

pub fn truncate(path: &str) -> Result<String> {
    File::options().write(true).truncate(true).open(path)?;
    Ok(String::new())
}

/// Makes `/rw/linked` a hard link to `path`.
pub fn hard_link(path: &str) -> Result<String> {
    fs::hard_link(path, "/rw/linked")?;
    Ok(String::new())
}

/// Sets both times of `path`, which is relative to the last mount, to the present.
pub fn set_times(path: &str) -> Result<String> {
    let (mount, _guest_path) = preopens::get_directories().pop().unwrap();
    let now = NewTimestamp::Now;
    mount
        .set_times_at(PathFlags::SYMLINK_FOLLOW, path, now, now)
        .map_err(Error::denied)?;
    Ok(String::new())
}

/// Opens a listing of the first mount, empties the mount, and returns how many entries the listing
/// still has.
pub fn list_after_deleting() -> Result<usize> {
    let mounts = preopens::get_directories();
    let (mount, guest_path) = &mounts[0];
    let listing = mount.read_directory().unwrap();

    let mut paths = Vec::new();
    for entry in fs::read_dir(guest_path)? {
        paths.push(entry?.path());
    }
    for path in &paths {
        fs::remove_file(path)?;
    }

    let mut count = 0;
    while listing.read_directory_entry().unwrap().is_some() {
        count += 1;
    }
    Ok(count)
}
