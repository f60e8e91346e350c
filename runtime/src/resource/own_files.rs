use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The daemon's own files, which neither a person nor a plugin may reach.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnFiles {
    /// Real paths, each with whether it is only a plugin's code, which is no secret.
    paths: Vec<(PathBuf, bool)>,
    /// The links that lead to them: whoever replaces one redirects the daemon.
    links: Vec<PathBuf>,
}

/// `path` with its links resolved as far as it exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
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

    /// Whether the real path is one of them, or inside one.
    pub fn covers(&self, real: &Path) -> bool {
        // Both are in one form, so bytes can be compared, which is far quicker than components.
        let bytes = real.as_os_str().as_encoded_bytes();
        let inside = |own: &PathBuf| {
            let rest = bytes.strip_prefix(own.as_os_str().as_encoded_bytes());
            rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
        };
        self.paths.iter().any(|(own, _)| inside(own)) || (bytes.starts_with(b"/proc/") && is_own_process(real))
    }

    /// Whether moving or removing the real path would take one of them along.
    pub fn held_by(&self, real: &Path) -> bool {
        let mut all = self.paths.iter().map(|(own, _)| own).chain(&self.links);
        Path::new("/proc").starts_with(real) || all.any(|own| own.starts_with(real))
    }

    /// Whether `file` is one of them under another name.
    pub fn has_hard_link(&self, file: &fs::Metadata) -> bool {
        let same = |own: &Path| fs::metadata(own).is_ok_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()));
        let among_children =
            |own: &Path| fs::read_dir(own).into_iter().flatten().flatten().any(|entry| same(&entry.path()));
        file.is_file() && file.nlink() > 1 && self.paths.iter().any(|(own, _)| same(own) || among_children(own))
    }

    /// The first of them that a mount of the real path would overlap.
    pub fn overlapped_by(&self, real: &Path, writable: bool) -> Option<&Path> {
        let guarded = self.paths.iter().filter(|(_, is_plugin)| writable || !is_plugin);
        let links = self.links.iter().filter(|_| writable);
        let all = guarded.map(|(own, _)| own).chain(links).map(PathBuf::as_path);
        all.chain([Path::new("/proc")]).find(|own| own.starts_with(real) || real.starts_with(own))
    }
}

/// Each of a process's threads has a directory under `/proc` that shows the same memory.
fn is_own_process(real: &Path) -> bool {
    real.iter().nth(2).is_some_and(|id| Path::new("/proc/self/task").join(id).exists())
}
