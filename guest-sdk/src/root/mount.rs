//! A root that is a mounted directory. In each function, `top` is the path of that directory.

use std::collections::BTreeSet;
use std::fs::{self, FileType};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use super::leads_out_error;
use crate::abi::HAS_HOST;
use crate::{Entry, Error, Kind, Metadata, Result};

/// The most links on the way to one file, as on Linux.
const MAX_LINKS: usize = 40;

/// The error number of WASI, or else of Linux, for too many links. It has no stable `ErrorKind`.
const ELOOP: i32 = if cfg!(target_os = "wasi") { 32 } else { 40 };

/// The paths at which the guest sees its mounts. They do not change for an instance.
static MOUNTS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    if !HAS_HOST {
        return Vec::new();
    }
    let mounts = wasip2::filesystem::preopens::get_directories().into_iter();
    mounts.map(|(_, path)| Path::new("/").join(path)).collect()
});

pub fn require(top: &str) -> Result<()> {
    let is_mounted = MOUNTS.iter().any(|mount| mount.starts_with(top));
    if !is_mounted && !Path::new(top).is_dir() {
        return Err(Error::denied(format!(
            "no directory is mounted at {top}: grant one under allow.dirs"
        )));
    }
    Ok(())
}

pub fn metadata(top: &str, path: &str, follow_links: bool) -> Result<Metadata> {
    let full_path = Path::new(top).join(path);
    if mounts_below(&full_path).next().is_some() {
        return Ok(Metadata::directory());
    }
    let found = if follow_links {
        fs::metadata(full_path)
    } else {
        fs::symlink_metadata(full_path)
    };
    metadata_of(&found.map_err(lookup_error)?, path)
}

/// Opens a file. Fails as "not found" if there is none, or for a directory.
pub fn open(top: &str, path: &str) -> Result<(fs::File, Metadata)> {
    let file = fs::File::open(Path::new(top).join(path)).map_err(lookup_error)?;
    let metadata = metadata_of(&file.metadata()?, path)?;
    if metadata.kind != Kind::File {
        return Err(Error::not_found(format!("{path} is a directory")));
    }
    Ok((file, metadata))
}

/// Returns the names in `directory` that lead to a mount.
fn mounts_below(directory: &Path) -> impl Iterator<Item = &'static str> {
    MOUNTS.iter().filter_map(move |mount| {
        let first_name = mount.strip_prefix(directory).ok()?.iter().next()?;
        first_name.to_str()
    })
}

fn lookup_error(error: io::Error) -> Error {
    // Nothing can be at a name that is too long, or at the end of a loop of links.
    if error.kind() == io::ErrorKind::InvalidFilename || error.raw_os_error() == Some(ELOOP) {
        return Error::not_found(error);
    }
    error.into()
}

fn metadata_of(facts: &fs::Metadata, path: &str) -> Result<Metadata> {
    let mut metadata = match kind_of(facts.file_type()) {
        Some(Kind::Directory) => return Ok(Metadata::directory()),
        Some(kind) => Metadata {
            kind,
            ..Metadata::file(facts.len())
        },
        None => return Err(Error::not_found(format!("{path} is not a regular file"))),
    };
    metadata.modified = facts.modified().ok();

    // This tells a file from another that has been put in its place, and no writer can set it back.
    let created = nanos_of(facts.created().ok());
    let modified = nanos_of(metadata.modified);
    let size = facts.len();
    Ok(metadata.with_etag(format!("\"{size:x}-{modified:x}-{created:x}\"")))
}

pub fn list(top: &str, path: &str) -> Result<Vec<Entry>> {
    let directory = Path::new(top).join(path);
    let mounted: BTreeSet<_> = mounts_below(&directory).collect();
    let mut entries: Vec<_> = mounted.iter().copied().map(Entry::directory).collect();

    let listing = match fs::read_dir(&directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !mounted.is_empty() => {
            return Ok(entries);
        }
        listing => listing?,
    };
    for entry in listing {
        let entry = entry?;
        if let Some(kind) = kind_of(entry.file_type()?)
            && let Ok(name) = entry.file_name().into_string()
            && !mounted.contains(name.as_str())
        {
            entries.push(Entry::new(name, kind));
        }
    }
    Ok(entries)
}

pub fn canonical_path(top: &str, path: &str) -> Result<String> {
    let mut resolved = PathBuf::new();
    let mut remaining = PathBuf::from(path);
    let mut links = 0;

    loop {
        let mut components = remaining.components();
        match components.next() {
            None => break,
            Some(Component::CurDir) => {}
            Some(Component::Normal(name)) => resolved.push(name),
            Some(Component::ParentDir) if resolved.pop() => {}
            Some(_) => return Err(leads_out_error(path)),
        }
        remaining = components.as_path().to_owned();

        let full_path = Path::new(top).join(&resolved);
        if !resolved.as_os_str().is_empty() && full_path.is_symlink() {
            links += 1;
            if links > MAX_LINKS {
                return Err(Error::other(format!("{path} leads through too many links")));
            }
            remaining = fs::read_link(full_path)?.join(remaining);
            resolved.pop();
        }
    }

    let text = resolved.into_os_string().into_string();
    text.map_err(|_| Error::denied(format!("{path} leads to a name that is not UTF-8")))
}

/// Returns `None` for a special file, such as a pipe.
fn kind_of(file_type: FileType) -> Option<Kind> {
    if file_type.is_dir() {
        Some(Kind::Directory)
    } else if file_type.is_symlink() {
        Some(Kind::Symlink)
    } else {
        file_type.is_file().then_some(Kind::File)
    }
}

fn nanos_of(time: Option<SystemTime>) -> u128 {
    let since_epoch = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since_epoch.unwrap_or_default().as_nanos()
}
