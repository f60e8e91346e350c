use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The daemon's own files, which neither a person nor a plugin may reach.
#[derive(Clone, Debug, Default)]
pub struct OwnFiles {
    /// Real paths, each with whether it is only a plugin's code, which is no secret.
    paths: Vec<(PathBuf, bool)>,
    /// The links that lead to them: whoever replaces one redirects the daemon.
    links: Vec<PathBuf>,
}

/// `path` with its links resolved as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|ancestor| {
        let mut real = fs::canonicalize(ancestor).ok()?;
        real.extend(path.strip_prefix(ancestor).ok()?);
        Some(real)
    });
    resolved.unwrap_or(path)
}

impl OwnFiles {
    pub fn add(&mut self, path: &Path) {
        self.insert(path, false);
    }

    pub fn add_plugin(&mut self, path: &Path) {
        self.insert(path, true);
    }

    fn insert(&mut self, path: &Path, is_plugin: bool) {
        self.paths.push((real_path(path), is_plugin));
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        for link in path.ancestors().filter(|ancestor| ancestor.is_symlink()) {
            if let (Some(parent), Some(name)) = (link.parent(), link.file_name()) {
                self.links.push(real_path(parent).join(name));
            }
        }
    }

    /// Adds the real paths that `others` gives for each of them.
    pub fn add_other_paths(&mut self, others: impl Fn(&Path) -> Vec<PathBuf>) {
        for (path, is_plugin) in self.paths.clone() {
            for other in others(&path) {
                let other = (other.components().collect(), is_plugin);
                if !self.paths.contains(&other) {
                    self.paths.push(other);
                }
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(|(path, _)| path.as_path())
    }

    pub fn links(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(PathBuf::as_path)
    }

    /// Whether the real path is one of them, or inside one.
    pub fn covers(&self, real: &Path) -> bool {
        self.paths().any(|own| real.starts_with(own))
    }

    /// Whether this inode is one of them, or directly inside one.
    pub fn has_inode(&self, device: u64, inode: u64) -> bool {
        let same = |own: &Path| {
            fs::metadata(own).is_ok_and(|own| own.dev() == device && own.ino() == inode)
        };
        let among_children = |own: &Path| {
            fs::read_dir(own)
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| same(&entry.path()))
        };
        self.paths().any(|own| same(own) || among_children(own))
    }

    /// Those that a plugin's mount must not show. One that it cannot write may show code and links.
    pub fn closed_to_mount(&self, writable: bool) -> Self {
        Self {
            paths: self
                .paths
                .iter()
                .filter(|(_, is_plugin)| writable || !is_plugin)
                .cloned()
                .collect(),
            links: if writable {
                self.links.clone()
            } else {
                Vec::new()
            },
        }
    }

    /// The first of them that a mount of the real path would overlap.
    pub fn overlapped_by(&self, real: &Path) -> Option<&Path> {
        let mut all = self.paths().chain(self.links()).chain([Path::new("/proc")]);
        all.find(|own| own.starts_with(real) || real.starts_with(own))
    }
}
