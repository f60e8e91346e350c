//! The mapping of URIs onto the directories and archives of the root.

use alcove_guest::root::Root;
use alcove_guest::tree::join;
use alcove_guest::{Error, ErrorKind, Kind, Metadata, Result, Uri};

/// The extensions of the files that are shown as archives. Every other file is hidden.
const EXTENSIONS: [(&str, Format); 10] = [
    (".zip", Format::Zip),
    (".jar", Format::Zip),
    (".whl", Format::Zip),
    (".epub", Format::Zip),
    (".tar", Format::Tar),
    (".tar.gz", Format::Tar),
    (".tgz", Format::Tar),
    (".tar.zst", Format::Tar),
    (".tzst", Format::Tar),
    (".crate", Format::Tar),
];

#[derive(Clone, Copy)]
pub enum Format {
    Zip,
    /// The file's first bytes tell whether it is compressed, and how.
    Tar,
}

/// What a URI names.
pub enum Location {
    /// A real directory, by its path in the root.
    Directory(String),
    /// A path inside an archive, which need not exist. An empty `member_path` is the archive
    /// itself.
    InArchive {
        file: ArchiveFile,
        member_path: String,
    },
}

impl Location {
    /// Returns the path in the root of the directory, or of the archive's file.
    pub fn path(&self) -> &str {
        match self {
            Self::Directory(path) => path,
            Self::InArchive { file, .. } => &file.path,
        }
    }
}

/// The file of an archive, as the call under way has found it.
#[derive(Clone)]
pub struct ArchiveFile {
    pub path: String,
    pub format: Format,
    pub metadata: Box<Metadata>,
}

impl ArchiveFile {
    /// Returns whether the two are certainly one version of one file.
    pub fn is_same(&self, other: &Self) -> bool {
        let has_version = self.metadata.etag.is_some() || self.metadata.modified.is_some();
        has_version && self.path == other.path && self.metadata == other.metadata
    }
}

/// Follows the path of `uri` through the root's directories, until it ends or enters an archive.
///
/// It asks the root afresh each time, so nothing that is cached can serve a caller who has lost
/// access to the archive.
pub fn locate(root: &Root, uri: &Uri) -> Result<Location> {
    let path = uri.refuse_query()?.path();
    let ends = path.match_indices('/').map(|(end, _)| end);

    for end in ends.chain([path.len()]) {
        let (walked, rest) = path.split_at(end);
        let format = format_of(walked);
        // Any other name can only be a directory, which the next look-up will find out.
        if format.is_none() && !rest.is_empty() {
            continue;
        }

        match Error::optional(root.metadata(walked, /* follow_links */ true))? {
            Some(metadata) if metadata.kind == Kind::Directory => {}
            Some(metadata) if let Some(format) = format => {
                let file = ArchiveFile {
                    path: walked.to_owned(),
                    format,
                    metadata: Box::new(metadata),
                };
                let member_path = rest.trim_start_matches('/').to_owned();
                return Ok(Location::InArchive { file, member_path });
            }
            _ => {
                return Err(Error::not_found(format!(
                    "{uri}: /{walked} is neither a directory nor an archive"
                )));
            }
        }
    }
    Ok(Location::Directory(path))
}

/// Returns the metadata of a link if `uri` names one in the root, wherever that leads.
pub fn link_metadata(root: &Root, uri: &Uri) -> Option<Metadata> {
    let found = root.metadata(&uri.path(), /* follow_links */ false).ok()?;
    let mut metadata = Metadata::directory();
    metadata.kind = Kind::Symlink;
    (found.kind == Kind::Symlink).then_some(metadata)
}

/// Returns the names of the directories and archives in `directory`.
pub fn list(root: &Root, directory: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in root.list(directory)? {
        let is_shown = match entry.kind {
            Kind::Directory => true,
            _ if format_of(&entry.name).is_none() => false,
            // A link to a directory is left out, because it could form a cycle.
            Kind::Symlink => leads_to_file(root, &join(directory, &entry.name))?,
            _ => true,
        };
        if is_shown {
            names.push(entry.name);
        }
    }
    Ok(names)
}

fn leads_to_file(root: &Root, path: &str) -> Result<bool> {
    match root.metadata(path, /* follow_links */ true) {
        Ok(target) => Ok(target.kind == Kind::File),
        Err(error) if error.kind() == ErrorKind::TryLater => Err(error),
        Err(_) => Ok(false),
    }
}

fn format_of(path: &str) -> Option<Format> {
    let name = path.rsplit('/').next()?.to_ascii_lowercase();
    let has = |extension: &str| {
        name.strip_suffix(extension)
            .is_some_and(|stem| !stem.is_empty())
    };
    let (_, format) = EXTENSIONS
        .into_iter()
        .find(|(extension, _)| has(extension))?;
    Some(format)
}
