//! The mounted directory that holds the archives, and the mapping of URIs onto it.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use alcove_guest::{Error, Result, Uri};

/// The guest path at which the operator mounts the archives.
const MOUNT: &str = "/archives";

/// The extensions of the files that are shown as archives. Every other file is hidden.
const ARCHIVE_EXTENSIONS: [&str; 4] = ["zip", "jar", "whl", "epub"];

/// The most links on the way to one file, as on Linux.
const MAX_LINKS: usize = 40;

/// What a URI names.
pub enum Location {
    /// A real directory of the mount.
    Directory(PathBuf),
    /// A path inside an archive, which need not exist. An empty `member_path` is the archive
    /// itself.
    InArchive { file: PathBuf, member_path: String },
}

/// Follows the path of `uri` through the mount's directories, until it ends or enters an archive.
pub fn locate(uri: &Uri) -> Result<Location> {
    let mut real_path = PathBuf::from(MOUNT);
    if !real_path.is_dir() {
        return Err(Error::denied(format!(
            "no directory is mounted at {MOUNT}: grant one under allow.dirs"
        )));
    }

    let path = uri.refuse_query()?.path();
    let mut names = path.split('/').filter(|name| !name.is_empty());
    while let Some(name) = names.next() {
        real_path.push(name);
        match fs::metadata(&real_path) {
            Ok(metadata) if metadata.is_dir() => {}
            Ok(metadata) if metadata.is_file() && has_archive_extension(&real_path) => {
                let remaining: Vec<&str> = names.collect();
                return Ok(Location::InArchive {
                    file: real_path,
                    member_path: remaining.join("/"),
                });
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(error.into());
            }
            _ => {
                return Err(Error::not_found(format!(
                    "{uri}: {name} is neither a directory nor an archive"
                )));
            }
        }
    }
    Ok(Location::Directory(real_path))
}

/// Returns the URI that `location` has by way of no link, if that is not `uri`. The host needs it
/// to keep a link from leading a caller out of their reach.
pub fn canonical_uri(uri: &Uri, location: &Location) -> Result<Option<Uri>> {
    let (path, member_path) = match location {
        Location::Directory(path) => (path, ""),
        Location::InArchive { file, member_path } => (file, member_path.as_str()),
    };
    let real_path = without_links(path)?;
    if real_path == *path {
        return Ok(None);
    }

    let in_mount = real_path.strip_prefix(MOUNT).ok().and_then(Path::to_str);
    let in_mount = in_mount.ok_or_else(|| Error::denied(format!("{uri} leads to no URI")))?;
    Ok(Some(
        Uri::root(uri.scheme()).join(in_mount).join(member_path),
    ))
}

/// Whether `uri` names a link in the mount, wherever that leads.
pub fn is_link(uri: &Uri) -> bool {
    Path::new(MOUNT).join(uri.path()).is_symlink()
}

/// Returns `path`, which is in the mount, with each link replaced by its target.
fn without_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let mut resolved = PathBuf::new();
        let mut components = path.components();
        loop {
            match components.next() {
                None => return Ok(resolved),
                Some(Component::ParentDir) => {
                    resolved.pop();
                }
                Some(component) => resolved.push(component),
            }
            if resolved.is_symlink() {
                break;
            }
        }

        let target = fs::read_link(&resolved)?;
        resolved.pop();
        path = resolved.join(target).join(components.as_path());
    }
    Err(Error::other("there are too many links on the way"))
}

/// Returns the names of the directories and archives in `directory`. A name that is not UTF-8 is
/// left out.
pub fn list(directory: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        // `file_type` does not follow links. A link to a directory is left out, because it could
        // form a cycle.
        let is_shown = entry.file_type()?.is_dir() || is_archive(&entry.path());
        if is_shown && let Ok(name) = entry.file_name().into_string() {
            names.push(name);
        }
    }
    Ok(names)
}

fn is_archive(path: &Path) -> bool {
    has_archive_extension(path) && path.is_file()
}

fn has_archive_extension(path: &Path) -> bool {
    let Some(extension) = path.extension() else {
        return false;
    };
    ARCHIVE_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}
