//! The list of the daemon's own files, which neither a person nor a plugin may reach.
//!
//! Whoever could read or change the config, the users file or a secret could take the operator's
//! place. The `file:` store and the check of a plugin's mounts both consult this list.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The files and directories that belong to the daemon.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnFiles {
    files: Vec<OwnFile>,
    /// The symbolic links that lead to the files. Whoever replaces one redirects the daemon.
    links: Vec<PathBuf>,
}

/// One file or directory of the daemon's.
#[derive(Clone, Debug, PartialEq, Eq)]
struct OwnFile {
    real_path: PathBuf,
    secrecy: Secrecy,
}

/// Whether a file must be kept from readers as well as from writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Secrecy {
    /// It may hold a secret.
    Secret,
    /// It is only a plugin's code or a certificate, which is no secret.
    Public,
}

impl OwnFiles {
    /// Adds a file or a directory, which need not exist yet.
    pub fn add(&mut self, path: &Path) {
        self.insert(path, Secrecy::Secret);
    }

    /// Adds a file that a read-only mount may show, such as a plugin's code.
    pub fn add_public(&mut self, path: &Path) {
        self.insert(path, Secrecy::Public);
    }

    /// Returns those of these files that `known` lacks.
    pub fn without(&self, known: &Self) -> Self {
        let mut new = self.clone();
        new.files.retain(|file| !known.files.contains(file));
        new.links.retain(|link| !known.links.contains(link));
        new
    }

    pub fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.links.extend(other.links);
    }

    fn insert(&mut self, path: &Path, secrecy: Secrecy) {
        self.files.push(OwnFile {
            real_path: real_path(path),
            secrecy,
        });

        for ancestor in absolute_path(path).ancestors() {
            if ancestor.is_symlink()
                && let Some(parent) = ancestor.parent()
                && let Some(name) = ancestor.file_name()
            {
                // Only the parent is resolved, so that this names the link and not its target.
                self.links.push(real_path(parent).join(name));
            }
        }
    }

    /// Adds the other real paths at which each file can be reached, such as the source of a bind
    /// mount. `aliases_of` returns them for one file.
    pub fn add_aliases(&mut self, aliases_of: impl Fn(&Path) -> Vec<PathBuf>) {
        for file in self.files.clone() {
            for path in aliases_of(&file.real_path) {
                let alias = OwnFile {
                    // Rebuilding a path from its components drops a trailing slash.
                    real_path: path.components().collect(),
                    secrecy: file.secrecy,
                };
                if !self.files.contains(&alias) {
                    self.files.push(alias);
                }
            }
        }
    }

    /// Returns the real path of each file.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| file.real_path.as_path())
    }

    /// Returns the path of each symbolic link that leads to one of the files.
    pub fn links(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(PathBuf::as_path)
    }

    /// Whether the real path `real` is one of the files, or is inside one.
    pub fn covers(&self, real: &Path) -> bool {
        self.paths().any(|own| real.starts_with(own))
    }

    /// Whether an inode is one of the files, or is directly inside one. This finds a hard link,
    /// which a comparison of paths cannot.
    pub fn has_inode(&self, device: u64, inode: u64) -> bool {
        let is_same_file = |path: &Path| {
            fs::metadata(path).is_ok_and(|found| found.dev() == device && found.ino() == inode)
        };

        for own in self.paths() {
            if is_same_file(own) {
                return true;
            }
            let Ok(entries) = fs::read_dir(own) else {
                continue;
            };
            if entries.flatten().any(|entry| is_same_file(&entry.path())) {
                return true;
            }
        }
        false
    }

    /// Returns the files that a plugin's mount must not show.
    ///
    /// A read-only mount may show plugins' code and the links, which need guarding only against
    /// change.
    pub fn closed_to_mount(&self, writable: bool) -> Self {
        if writable {
            return self.clone();
        }

        let is_secret = |file: &&OwnFile| file.secrecy == Secrecy::Secret;
        Self {
            files: self.files.iter().filter(is_secret).cloned().collect(),
            links: Vec::new(),
        }
    }

    /// Returns the first file or link that a mount of the real path `real` would contain or be
    /// inside. `/proc` counts as one, since it shows the daemon's own process.
    pub fn overlapped_by(&self, real: &Path) -> Option<&Path> {
        self.paths()
            .chain(self.links())
            .chain([Path::new("/proc")])
            .find(|own| own.starts_with(real) || real.starts_with(own))
    }
}

/// Returns `path` made absolute, with its symbolic links resolved as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let path = absolute_path(path);
    for ancestor in path.ancestors() {
        if let Ok(mut real) = fs::canonicalize(ancestor)
            && let Ok(remainder) = path.strip_prefix(ancestor)
        {
            real.extend(remainder);
            return real;
        }
    }
    path
}

/// Returns `path` made absolute, or unchanged if that cannot be done.
fn absolute_path(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}
