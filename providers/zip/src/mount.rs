//! The mounted directory that holds the archives, and the mapping of URIs onto it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use alcove_guest::{Error, Result, Uri};

/// The guest path at which the operator mounts the archives.
const MOUNT: &str = "/archives";

/// The extensions of the files that are shown as archives. Every other file is hidden.
const ARCHIVE_EXTENSIONS: [&str; 4] = ["zip", "jar", "whl", "epub"];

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
